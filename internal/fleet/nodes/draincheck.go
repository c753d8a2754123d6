package nodes

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// How long a request waits for the shim. A preview waits only for the first report after a cordon.
	checkPatience, previewPatience = 15 * time.Second, 5 * time.Second
	// checkLife outlasts the request that has made the check.
	checkLife = time.Minute
)

// A drainCheck asks a shim to look at a Node's pods now, since a report can be minutes old. It is stored, because the
// shim may be connected to another replica. A Node's next check takes its place.
type drainCheck struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Etag is that of the machine's record. An answer from before a maintenance was ended says nothing about the next one.
	Etag string `json:"etag"`
}

var drainChecks = ledger.NewJSONMap[drainCheck]("drain-checks")

func (c drainCheck) isFresh(now time.Time) bool { return now.Sub(c.Time).Abs() <= checkLife }

func (v *View) isChecked(in *musterv1.Instance, n *musterv1.Node) bool {
	c := drainChecks.Get(v.snapshot, keyOfNode(n))
	return c.isFresh(v.now) && c.Etag == in.Etag && c.ID == n.Drain.GetCheck()
}

// AwaitDrained gets the proof that WhyMayHaveWork needs. It waits for as long as the shim may still change that answer,
// but for some seconds at most. It gives no verdict: ask WhyMayHaveWork afterwards, with a new snapshot.
func AwaitDrained(ctx context.Context, l *ledger.Ledger, now func() time.Time, in *musterv1.Instance, proof Proof) error {
	view := func() *View { return NewView(l.Latest(), auth.Caller{}, now()) }
	if checks := view().newChecks(in); proof == FreshCheck && len(checks) > 0 {
		err := l.Write(ctx, func(*ledger.Snapshot) ([]store.Op, error) { return checks, nil })
		if err != nil {
			return err
		}
	}
	giveUp := time.After(checkPatience)
	if proof == LastReport {
		giveUp = time.After(previewPatience)
	}
	for {
		if _, mayPass := view().judgeWork(in, proof); !mayPass {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-giveUp:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (v *View) newChecks(in *musterv1.Instance) (ops []store.Op) {
	for _, n := range v.NodesOf(in) {
		if in.Maintenance != nil && n.Ready && v.mayDrain(n.Cluster) {
			ops = append(ops, drainChecks.Put(keyOfNode(n), drainCheck{rand.Text(), v.now, in.Etag}))
		}
	}
	return ops
}

// WatchDrainChecks sends all the checks of a cluster, and again whenever one is made or removed.
func (s *Service) WatchDrainChecks(ctx context.Context, caller auth.Caller, req *musterv1.WatchDrainChecksRequest,
	send func(*musterv1.WatchDrainChecksResponse) error,
) error {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return err
	}
	prefix := keyOf(cluster, "")
	sendAll := func(snapshot *ledger.Snapshot) error {
		checks := map[string]string{}
		for key, c := range drainChecks.In(snapshot).Scan {
			if node, isOwn := strings.CutPrefix(key, prefix); isOwn {
				checks[node] = c.ID
			}
		}
		return send(&musterv1.WatchDrainChecksResponse{Checks: checks})
	}
	isOwnCheck := func(op store.Op) bool { return op.Bucket == drainChecks.Bucket && strings.HasPrefix(op.Key, prefix) }
	return s.ledger.Follow(ctx, sendAll, func(step ledger.Step) error {
		if !slices.ContainsFunc(step.Ops, isOwnCheck) {
			return nil
		}
		return sendAll(step.After)
	})
}

// shownDrain returns a Node's drain as the API gives it.
func (v *View) shownDrain(n *musterv1.Node) *musterv1.DrainStatus {
	if n.Drain == nil || v.silent(n.Cluster) {
		return nil
	}
	out := n.Drain.CloneVT()
	out.Check = ""
	return out
}
