package loadbalancer

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// A connection is the state of the watch on the daemon. During a resync, both fields are empty.
type connection struct {
	// claimedVersion is the version of the pools for which the daemon has been sent every address in use.
	claimedVersion string
	// err is why the daemon cannot be followed.
	err error
}

// followDaemon watches until that fails. If the cause is new, the Services that wait for an address are told.
func (c *Controller) followDaemon(ctx context.Context, _ func()) error {
	err := c.watch(ctx)
	if ctx.Err() != nil {
		return err
	}
	previous := c.connection.Swap(&connection{err: err})
	if status.Code(previous.err) != status.Code(err) {
		c.queueAll()
	}
	return err
}

// watch returns only with an error. It goes on reading during a resync, because the daemon reports each claim back.
func (c *Controller) watch(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	versions := make(chan *musterv1.WatchAddressesResponse, 1)
	group.Go(func() error { return c.receive(ctx, versions) })
	group.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case version := <-versions:
				if err := c.resync(ctx, version); err != nil {
					return err
				}
			}
		}
	})
	return group.Wait()
}

// receive puts each message that has a poolsVersion into versions, in place of any that is still unread.
// Other messages queue Services.
func (c *Controller) receive(ctx context.Context, versions chan *musterv1.WatchAddressesResponse) error {
	anySize := grpc.MaxCallRecvMsgSize(math.MaxInt32) // a message may name every Service
	stream, err := c.Daemon.WatchAddresses(ctx, &musterv1.WatchAddressesRequest{Cluster: c.Planner.Cluster}, anySize)
	if err != nil {
		return err
	}
	for {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		if message.PoolsVersion != "" {
			select {
			case <-versions:
			default:
			}
			versions <- message
			continue
		}
		c.queue.AddAll(message.Services)
		if message.RetryWaiting {
			c.queueWaiting()
		}
	}
}

// resync claims every address in use, and only then tells the daemon so and lets the workers ask for new ones.
// In that order, a daemon that has forgotten an address cannot hand it out again. The workers release the addresses
// of Services that are gone.
func (c *Controller) resync(ctx context.Context, version *musterv1.WatchAddressesResponse) error {
	c.connection.Store(&connection{})
	var claims errgroup.Group // a claim that fails does not stop the others
	claims.SetLimit(workers)
	for _, service := range c.loadBalancers() {
		claims.Go(func() error { return c.claim(ctx, serviceplan.Key(service)) })
	}
	if err := claims.Wait(); err != nil {
		return err
	}
	if err := c.sendClaim(ctx, nil, version.PoolsVersion); err != nil {
		return err
	}

	klog.InfoS("The daemon knows every address in use")
	c.connection.Store(&connection{claimedVersion: version.PoolsVersion})
	c.queue.AddAll(slices.DeleteFunc(version.Services, func(key string) bool { return !c.factsOf(key, c.cached(key)).Gone }))
	c.queueAll()
	c.updatePoolMetrics(ctx)
	return nil
}

// claim has the daemon record the addresses in a Service's status, if it has any.
func (c *Controller) claim(ctx context.Context, key string) error {
	defer c.lock(key)()
	service := c.cached(key)
	if service == nil || len(serviceplan.Addresses(service)) == 0 {
		return nil
	}
	return c.sendClaim(ctx, serviceplan.Claim(service), "")
}

// sendClaim claims one Service's addresses. With a claimedVersion and no facts, it says that all have been claimed.
func (c *Controller) sendClaim(ctx context.Context, facts *musterv1.ServiceFacts, claimedVersion string) error {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	_, err := c.Daemon.AssignAddresses(ctx, &musterv1.AssignAddressesRequest{
		Cluster: c.Planner.Cluster, ClusterUid: c.clusterUID, ClaimedVersion: claimedVersion, Service: facts,
	})
	return err
}

// queueAll also queues the Services that were deleted while nothing could be synced.
func (c *Controller) queueAll() {
	for _, service := range c.loadBalancers() {
		c.queue.Add(serviceplan.Key(service))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.states {
		c.queue.Add(key)
	}
}
