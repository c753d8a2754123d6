// Package inventory keeps the machines' records. It holds the rules that compare
// records with each other, such as what must be unique.
// Every write of a record is an Edit, which package edit has judged, and which is stamped and added to the history here.
//
// It takes and returns the API's own messages. Returned records are shared with
// every other reader, and must not be changed.
package inventory

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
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

// IndexOf returns the records of a snapshot.
func IndexOf(s *ledger.Snapshot) *Index { return s.Table(instancesBucket).(*Index) }

// Read returns the records, with every write that finished before the call.
func (inv *Inventory) Read(ctx context.Context) (*Index, error) {
	snapshot, err := inv.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return IndexOf(snapshot), nil
}

// Lookup reads a snapshot, and finds the record that a ref means in it.
func Lookup(ctx context.Context, l *ledger.Ledger, caller auth.Caller, ref string) (*ledger.Snapshot, *Record, error) {
	snapshot, err := l.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	r, err := IndexOf(snapshot).Lookup(caller, ref)
	return snapshot, r, err
}

// Get returns one record.
func (inv *Inventory) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetInstanceRequest) (*musterv1.Instance, error) {
	_, r, err := Lookup(ctx, inv.ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return r.Instance, nil
}
