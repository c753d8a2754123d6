// Package jointoken is the controller that makes a Kubernetes bootstrap token for each machine that is being installed,
// and deletes it when the daemon no longer lists that installation.
//
// It never reads a Secret, because that right would cover every Secret in kube-system. So it remembers its tokens in a
// ConfigMap, without their secret halves. Each step is noted there before the next one: the token's id before its Secret
// is created, and the Secret's UID before the daemon is given the token. A successor can therefore delete whatever a
// leader has left half done. Each token also expires.
//
// It does not wait for the controller manager to sign cluster-info with a new token, since kubeadm join waits for that.
package jointoken

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

const (
	// queueKey is the only name in the queue: one sync handles all tokens.
	queueKey = "join-tokens"
	// batchDelay lets one sync handle many changes, since each sync writes the whole ConfigMap.
	batchDelay  = 250 * time.Millisecond
	syncTimeout = 5 * time.Minute
	// maxTokensPerCall is the most tokens that the daemon takes in one call.
	maxTokensPerCall = 500
)

type installation = musterv1.WatchJoinTokensResponse_Installation

// A Controller makes and deletes join tokens.
type Controller struct {
	*controller.Env
	settings cloudconfig.JoinTokens
	queue    controller.Queue
	list     atomic.Pointer[musterv1.WatchJoinTokensResponse] // the daemon's latest; nothing is synced before the first

	// There is only one worker, so these need no lock.
	tokens map[string]*token // by installation; nil until the ConfigMap has been read
	saved  string            // what the ConfigMap holds
	events controller.PostedEvents
}

// New returns a controller for settings that have passed their Check.
func New(env *controller.Env, settings cloudconfig.JoinTokens) *Controller {
	c := &Controller{Env: env, settings: settings, queue: controller.NewQueue("muster_join_tokens")}
	c.queue.Timeout = syncTimeout
	return c
}

// Run follows the daemon until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.queue.Work(ctx, 1, c.syncAndReport)
	controller.KeepWatching(ctx, "Cannot follow the installations; their join tokens stay until they expire", c.watch)
}

func (c *Controller) watch(ctx context.Context, _ func()) error {
	stream, err := c.Daemon.WatchJoinTokens(ctx, &musterv1.WatchJoinTokensRequest{Cluster: c.Planner.Cluster})
	if err != nil {
		return err
	}
	for {
		list, err := stream.Recv()
		if err != nil {
			return err
		}
		c.list.Store(list)
		c.queue.AddAfter(queueKey, batchDelay)
	}
}

// syncAndReport puts a problem in an Event on the namespace kube-system.
func (c *Controller) syncAndReport(ctx context.Context, _ string) error {
	err := c.sync(ctx, c.list.Load().Installations)
	c.queue.AddAfter(queueKey, controller.RecheckInterval)

	var notices []nodeplan.Notice
	if err != nil && status.Code(err) != codes.Unavailable { // the watch logs that the daemon is down
		notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonJoinTokensFailed, Message: err.Error()})
	}
	namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
	return cmp.Or(err, c.EnsureEvents(ctx, namespace, &c.events, notices...))
}

// sync does all that it can, and returns the first problem.
func (c *Controller) sync(ctx context.Context, list []*installation) error {
	if err := c.loadTokens(ctx); err != nil {
		return err
	}
	active := map[string]*installation{}
	for _, in := range list {
		if in.ExpireTime.AsTime().After(time.Now()) {
			active[in.Id] = in
		}
	}
	deleteErr := c.deleteUnneeded(ctx, active)
	cluster, err := c.readCluster(ctx)
	if err != nil {
		return cmp.Or(err, c.saveTokens(ctx))
	}
	createErr := c.createMissing(ctx, active)
	if err := c.saveTokens(ctx); err != nil {
		return err
	}
	return cmp.Or(createErr, deleteErr, c.giveTokens(ctx, cluster, active))
}

// giveTokens sends the daemon the tokens that it may not have yet.
func (c *Controller) giveTokens(ctx context.Context, cluster clusterInfo, active map[string]*installation) error {
	var tokens []*musterv1.GiveJoinTokensRequest_Token
	for id, in := range active {
		if t := c.tokens[id]; t != nil && t.secret != "" && (!t.isGiven || !in.HasToken) {
			tokens = append(tokens, &musterv1.GiveJoinTokensRequest_Token{
				InstallationId: id, InstanceId: in.InstanceId, Token: t.ID + "." + t.secret,
			})
		}
	}
	for chunk := range slices.Chunk(tokens, maxTokensPerCall) {
		call, cancel := context.WithTimeout(ctx, controller.CallTimeout)
		_, err := c.Daemon.GiveJoinTokens(call, &musterv1.GiveJoinTokensRequest{
			Cluster: c.Planner.Cluster, Endpoint: cluster.endpoint, CaCertHash: cluster.caHash, Tokens: chunk,
		})
		cancel()
		if err != nil {
			return fmt.Errorf("cannot give the daemon its join tokens: %w", err)
		}
		for _, given := range chunk {
			c.tokens[given.InstallationId].isGiven = true
		}
	}
	return nil
}
