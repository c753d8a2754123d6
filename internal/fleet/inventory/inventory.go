// Package inventory holds every rule about machines' records: what is valid,
// what must be unique, how a record changes state, and which machine a Node is.
//
// It takes and returns the API's own messages. Returned records are shared with
// every other reader, and must not be changed.
package inventory

import (
	"context"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Schema is what the ledger must be opened with.
var Schema = ledger.Schema{Bucket: instancesBucket, New: func() ledger.Table { return newIndex() }}

// An Inventory is safe for concurrent use.
type Inventory struct {
	ledger *ledger.Ledger
}

// New returns the inventory in a ledger that was opened with Schema.
func New(l *ledger.Ledger) *Inventory { return &Inventory{ledger: l} }

func indexOf(s *ledger.Snapshot) *index { return s.Table(instancesBucket).(*index) }

func (inv *Inventory) read(ctx context.Context) (*index, error) {
	snapshot, err := inv.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return indexOf(snapshot), nil
}

// Get returns one record.
func (inv *Inventory) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetInstanceRequest) (*musterv1.Instance, error) {
	ix, err := inv.read(ctx)
	if err != nil {
		return nil, err
	}
	r, err := ix.lookup(caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return r.Instance, nil
}

// Count returns the number of records in each state.
func Count(s *ledger.Snapshot) map[musterv1.Instance_State]int {
	counts := indexOf(s).counts
	return map[musterv1.Instance_State]int{pending: counts[pending], active: counts[active], retired: counts[retired]}
}

// lookup finds the record that a ref means: an id, else a live record's name,
// else the name of exactly one retired record.
func (ix *index) lookup(caller auth.Caller, ref string) (*record, error) {
	live := func(r *record) bool { return r.live() && caller.Sees(r.Cluster) }
	if r := ix.first(byID, fold(ref), visibleTo(caller)); r != nil {
		return r, nil
	}
	name := foldName(ref)
	if r := ix.first(byName, name, live); r != nil {
		return r, nil
	}
	switch named := ix.collect(byName, name, visibleTo(caller)); len(named) {
	case 1:
		return named[0], nil
	case 0:
		if r := ix.first(byAlias, name, live); r != nil {
			return nil, refusal.New(refusal.NotFound, "%s is only an alias of %s; use that name", name, r.Name)
		}
		return nil, refusal.New(refusal.NotFound, "no instance has the id or name %s; list the instances to see what there is", refusal.Quote(ref))
	default:
		return nil, refusal.New(refusal.WrongState, "several retired instances are named %s; use an id: %s",
			name, enumerate(named, func(r *record) string { return r.Id }))
	}
}

// fold puts an id or a cluster into the form in which it is compared.
func fold(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// foldName does the same for a DNS name.
func foldName(s string) string { return strings.TrimSuffix(fold(s), ".") }

// enumerate names a few records for a message.
func enumerate(records []*record, name func(*record) string) string {
	const most = 5
	var names []string
	for _, r := range records[:min(len(records), most)] {
		names = append(names, name(r))
	}
	if len(records) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}
