package install

import (
	"context"
	"maps"
	"net"
	"regexp"
	"slices"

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

const maxGivenTokens = 500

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
// It does not send when one only runs out of time, since its token then ends by itself.
func (s *Service) WatchJoinTokens(ctx context.Context, caller auth.Caller, req *musterv1.WatchJoinTokensRequest,
	send func(*musterv1.WatchJoinTokensResponse) error,
) error {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return err
	}
	// Only these can need a token. They are looked at again after every commit, because many things can end them.
	candidates := map[string]bool{}
	var sent *musterv1.WatchJoinTokensResponse
	sendIfChanged := func(snapshot *ledger.Snapshot) error {
		v, list := NewView(snapshot, caller, s.now()), new(musterv1.WatchJoinTokensResponse)
		for _, id := range slices.Sorted(maps.Keys(candidates)) {
			if j := v.joiningOf(id, cluster); j != nil {
				list.Installations = append(list.Installations, j)
			} else if !storedOf(snapshot, id).JoinExpiry.After(v.now) {
				delete(candidates, id)
			}
		}
		if proto.Equal(list, sent) {
			return nil
		}
		sent = list
		return send(list)
	}
	start := func(snapshot *ledger.Snapshot) error {
		for id, i := range installations.In(snapshot).Scan {
			if !i.JoinExpiry.IsZero() {
				candidates[id] = true
			}
		}
		return sendIfChanged(snapshot)
	}
	return s.ledger.Follow(ctx, start, func(step ledger.Step) error {
		for _, op := range step.Ops {
			if op.Bucket == inventory.Installations {
				candidates[op.Key] = true
			}
		}
		if len(candidates) == 0 || step.After != s.ledger.Latest() { // a later step follows at once
			return nil
		}
		return sendIfChanged(step.After)
	})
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
					i.Join, i.Refusal = &render.Join{Token: t.Token, Endpoint: req.Endpoint, CACertHash: req.CaCertHash}, ""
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
