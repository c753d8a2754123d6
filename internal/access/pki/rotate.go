package pki

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Authorities lists and rotates the CAs in a ledger that was opened with Schema and the change log.
type Authorities struct{ Ledger *ledger.Ledger }

// List returns the CAs, newest first.
func (a Authorities) List(ctx context.Context) (all []*musterv1.Authority, _ error) {
	s, err := a.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	t := tableOf(s)
	for _, ca := range t.newestFirst() {
		all = append(all, t.describe(ca))
	}
	return all, nil
}

// Add makes the next CA.
func (a Authorities) Add(ctx context.Context, caller auth.Caller, req *musterv1.AddAuthorityRequest) (*musterv1.Authority, error) {
	ca, err := newCA(time.Now())
	if err != nil {
		return nil, err
	}
	return changelog.Apply(ctx, a.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Authority, error) {
		switch t := tableOf(tx.Snapshot); {
		case t.current == nil:
			return nil, refusal.New(refusal.WrongState, "there is no CA to rotate; a daemon makes one when it starts without --dev")
		case t.next != nil:
			return nil, refusal.New(refusal.WrongState, "the CA %[1]s has been added already; "+
				"go on with muster ca promote, or give it up with muster ca drop %[1]s", t.next.name())
		case t.previous != nil:
			return nil, refusal.New(refusal.WrongState, "the last rotation is not finished; "+
				"first drop the previous CA, %s, with muster ca drop", t.previous.name())
		case req.ValidateOnly: // show no certificate, which someone might give to clients
			return &musterv1.Authority{State: musterv1.Authority_NEXT}, nil
		}
		tx.Write(store.Op{Bucket: bucket, Key: nextKey, Value: ca.stored})
		logChange(tx, "added", ca)
		return table{next: ca}.describe(ca), nil
	})
}

// Promote makes the next CA the current one, and the current one the previous one.
func (a Authorities) Promote(ctx context.Context, caller auth.Caller, req *musterv1.PromoteAuthorityRequest) (*musterv1.Authority, error) {
	return changelog.Apply(ctx, a.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Authority, error) {
		t := tableOf(tx.Snapshot)
		switch {
		case t.previous != nil:
			return nil, refusal.New(refusal.WrongState,
				"the CA %s has been promoted already; finish with muster ca drop", t.current.name())
		case t.next == nil:
			return nil, refusal.New(refusal.WrongState, "there is no CA to promote; make one with muster ca add")
		}
		tx.Write(
			store.Op{Bucket: bucket, Key: previousKey, Value: t.current.stored},
			store.Op{Bucket: bucket, Key: currentKey, Value: t.next.stored},
			store.Op{Bucket: bucket, Key: nextKey},
		)
		logChange(tx, "promoted", t.next)
		return table{current: t.next}.describe(t.next), nil
	})
}

// Drop deletes the previous CA. It deletes the next one only if the request names it, because clients may already
// have been given that one.
func (a Authorities) Drop(ctx context.Context, caller auth.Caller, req *musterv1.DropAuthorityRequest) (*musterv1.Authority, error) {
	name := strings.ToLower(strings.TrimSpace(req.Name))
	return changelog.Apply(ctx, a.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Authority, error) {
		t := tableOf(tx.Snapshot)
		if err := t.checkDrop(name); err != nil {
			return nil, err
		}
		key := previousKey
		if t.next != nil {
			key = nextKey
		}
		tx.Write(store.Op{Bucket: bucket, Key: key})
		logChange(tx, "dropped", t.other())
		return t.describe(t.other()), nil
	})
}

func (t table) checkDrop(name string) error {
	switch {
	case t.other() == nil:
		return refusal.New(refusal.WrongState, "there is no second CA to drop; begin a rotation with muster ca add")
	case name == "" && t.next != nil:
		return refusal.New(refusal.WrongState, "the CA %[1]s has not been promoted; "+
			"run muster ca promote first, or give it up with muster ca drop %[1]s", t.next.name())
	case name == t.current.name():
		return refusal.New(refusal.WrongState, "%s is the current CA; it can be dropped once another has been promoted", name)
	case name != "" && name != t.other().name():
		return refusal.New(refusal.NotFound, "no CA is named %s; muster ca list shows their names", refusal.Quote(name))
	default:
		return nil
	}
}

func (t table) describe(ca *authority) *musterv1.Authority {
	state := musterv1.Authority_CURRENT
	switch ca {
	case t.next:
		state = musterv1.Authority_NEXT
	case t.previous:
		state = musterv1.Authority_PREVIOUS
	}
	certificate := certificatePEM(ca.Leaf.Raw)
	hash, _ := client.HashCA(certificate) // it has been parsed before
	return &musterv1.Authority{
		Name: ca.name(), State: state, Certificate: string(certificate), Hash: hash,
		CreateTime: timestamppb.New(ca.Leaf.NotBefore.Add(backdate)), ExpireTime: timestamppb.New(ca.Leaf.NotAfter),
	}
}

func logChange(tx *changelog.Tx, action string, ca *authority) {
	tx.Log(&musterv1.ChangeItem{Kind: "authority", Action: action, Name: ca.name()})
}
