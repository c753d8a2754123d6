package install

import (
	"context"
	"errors"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxGivenTokens = 500
	maxWatchPause  = 250 * time.Millisecond
	never          = time.Duration(math.MaxInt64)
)

type joining = musterv1.WatchJoinTokensResponse_Installation

// joiningOf returns a machine's installation if that needs a join token from a cluster, and otherwise nil.
func (v *View) joiningOf(id, cluster string) *joining {
	e := v.entryOf(id)
	if e == nil || !e.Active() || e.Cluster != cluster {
		return nil
	}
	p := v.progressOf(e)
	if !p.isOpen() || !p.JoinExpiry.After(v.now) {
		return nil
	}
	return &joining{Id: p.ID, InstanceId: e.ID, InstanceName: e.Name, ExpireTime: timestamppb.New(p.JoinExpiry), HasToken: p.Join != nil}
}

// WatchJoinTokens sends all the installations that need a join token from a cluster, and again whenever those change.
func (s *Service) WatchJoinTokens(ctx context.Context, caller auth.Caller, req *musterv1.WatchJoinTokensRequest,
	send func(*musterv1.WatchJoinTokensResponse) error,
) error {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return err
	}
	w := &joinWatch{Service: s, caller: caller, cluster: cluster, send: send, candidates: map[string]bool{}}
	for {
		if err := w.followUntilDeadline(ctx); !errors.Is(err, errDeadline) {
			return err
		}
	}
}

// A joinWatch is one call of WatchJoinTokens.
type joinWatch struct {
	*Service
	caller  auth.Caller
	cluster string
	send    func(*musterv1.WatchJoinTokensResponse) error
	sent    *musterv1.WatchJoinTokensResponse
	// candidates are the machines that can need a token. Many things can end that, so each commit has them looked at again.
	candidates map[string]bool
	// alarm rings at the first deadline of a listed installation, since no commit says that one has run out of time.
	alarm *time.Timer
}

var errDeadline = errors.New("an installation has reached its deadline")

func (w *joinWatch) followUntilDeadline(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w.alarm = time.AfterFunc(never, func() { cancel(errDeadline) })
	defer w.alarm.Stop()

	start := func(snapshot *ledger.Snapshot) error {
		for id, i := range installations.In(snapshot).Scan {
			if !i.JoinExpiry.IsZero() {
				w.candidates[id] = true
			}
		}
		return w.sendIfChanged(snapshot)
	}
	return w.ledger.Follow(ctx, start, func(step ledger.Step) error {
		for _, op := range step.Ops {
			if op.Bucket == inventory.Installations {
				w.candidates[op.Key] = true
			}
		}
		if len(w.candidates) == 0 || step.After != w.ledger.Latest() { // a later step follows at once
			return nil
		}
		began := time.Now()
		err := w.sendIfChanged(step.After)
		// While thousands of machines wait, this takes at most a tenth of a core from the other requests.
		time.Sleep(min(9*time.Since(began), maxWatchPause))
		return err
	})
}

func (w *joinWatch) sendIfChanged(snapshot *ledger.Snapshot) error {
	v := NewView(snapshot, w.caller, w.now())
	list := new(musterv1.WatchJoinTokensResponse)
	untilDeadline := never
	for _, id := range slices.Sorted(maps.Keys(w.candidates)) {
		stored := storedOf(snapshot, id)
		if !stored.JoinExpiry.After(v.now) {
			delete(w.candidates, id)
		} else if j := v.joiningOf(id, w.cluster); j != nil {
			list.Installations = append(list.Installations, j)
			if !stored.Deadline.IsZero() {
				untilDeadline = min(untilDeadline, stored.Deadline.Sub(v.now)+time.Millisecond)
			}
		}
	}
	w.alarm.Reset(untilDeadline)
	if proto.Equal(list, w.sent) {
		return nil
	}
	w.sent = list
	return w.send(list)
}

var (
	bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	caCertHash     = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	endpoint       = regexp.MustCompile(`^[\w.:\[\]-]{1,260}:\d{1,5}$`)
)

// GiveJoinTokens stores the tokens that a shim has made.
func (s *Service) GiveJoinTokens(ctx context.Context, caller auth.Caller, req *musterv1.GiveJoinTokensRequest) (*musterv1.GiveJoinTokensResponse, error) {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	if err := checkJoinTokens(req); err != nil {
		return nil, err
	}
	for rest := req.Tokens; len(rest) > 0 && err == nil; {
		count := len(rest)
		for !s.fitsOneCommit(count) {
			count /= 2
		}
		tokens := rest[:count]
		rest = rest[count:]
		_, err = changelog.Apply(ctx, s.ledger, caller, false, func(tx *changelog.Tx) (any, error) {
			v := NewView(tx.Snapshot, caller, s.now())
			for _, t := range tokens {
				if j := v.joiningOf(t.InstanceId, cluster); j != nil && j.Id == t.InstallationId {
					i := storedOf(tx.Snapshot, j.InstanceId)
					i.Join = &render.Join{Token: t.Token, Endpoint: req.Endpoint, CACertHash: req.CaCertHash}
					i.JoinCluster, i.Refusal = cluster, ""
					put(tx, j.InstanceId, i)
				}
			}
			return nil, nil
		})
	}
	return new(musterv1.GiveJoinTokensResponse), err
}

// checkJoinTokens is strict, because templates print these values without quotes.
func checkJoinTokens(req *musterv1.GiveJoinTokensRequest) error {
	var c record.Checker
	if _, _, err := net.SplitHostPort(req.Endpoint); err != nil || !endpoint.MatchString(req.Endpoint) {
		c.Add("endpoint", "%s is not HOST:PORT", refusal.Quote(req.Endpoint))
	}
	if !caCertHash.MatchString(req.CaCertHash) {
		c.Add("caCertHash", "%s is not sha256: and 64 hexadecimal digits", refusal.Quote(req.CaCertHash))
	}
	if c.Within("tokens", len(req.Tokens), maxGivenTokens) {
		for i, t := range req.Tokens {
			if !bootstrapToken.MatchString(t.GetToken()) {
				c.Add(record.Item("tokens", i)+".token", "is not a Kubernetes bootstrap token")
			}
		}
	}
	return c.Err(refusal.Invalid)
}
