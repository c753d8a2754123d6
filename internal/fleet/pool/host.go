package pool

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// Any replica of the daemon may send a command, and each knows only which machine it runs on itself. So a replica that
// runs on a member keeps a mark on that member for the others.

const (
	markInterval, markLife = 15 * time.Second, 5 * time.Minute
	runsDaemon             = "muster's daemon runs on it; move the daemon, or take the machine out of the pool"
)

// KeepHostMarked calls MarkHost until ctx ends.
func (s Service) KeepHostMarked(ctx context.Context) {
	for {
		_ = s.MarkHost(ctx) // the ledger logs a store that fails, and a mark outlasts many attempts
		select {
		case <-ctx.Done():
			return
		case <-time.After(markInterval):
		}
	}
}

// MarkHost marks the member on which this replica runs. If there is none, it writes nothing.
func (s Service) MarkHost(ctx context.Context) error {
	for id, row := range memberStates.In(s.Ledger.Latest()).Scan {
		if !isSameBoot(s.BootID, row.GetNode().GetBootId()) {
			continue
		}
		err := s.Ledger.Write(ctx, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
			m := newMember(nil, memberStates.Get(snapshot, id))
			if m.row == nil { // it has just left its pool
				return nil, nil
			}
			m.edit().DaemonTime = timestamppb.New(s.Now())
			op, err := memberStates.Put(id, m.row)
			return []store.Op{op}, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isSameBoot(a, b string) bool { return a != "" && a == b }

func (g *group) whyMarked(m *member) string {
	if g.now.Sub(m.row.GetDaemonTime().AsTime()) < markLife {
		return runsDaemon
	}
	return ""
}
