package inventory

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Create registers a machine.
func (inv *Inventory) Create(ctx context.Context, caller auth.Caller, req *musterv1.CreateInstanceRequest) (*musterv1.Instance, error) {
	in, err := record.Normalize(req.Instance)
	if err != nil {
		return nil, err
	}
	return inv.Write(ctx, caller, req.ValidateOnly, func(*Index) ([]Edit, error) { return []Edit{Creation(in)}, nil })
}

// Put creates or replaces a record.
func (inv *Inventory) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutInstanceRequest) (*musterv1.Instance, error) {
	if req.Instance == nil { // more likely a script's mistake than a wish to clear every field
		return nil, refusal.OfField(refusal.Invalid, "instance", "is required; send the whole record as the body")
	}
	etag := cmp.Or(req.Etag, req.Instance.Etag)
	return inv.Write(ctx, caller, req.ValidateOnly, func(ix *Index) ([]Edit, error) {
		in := proto.CloneOf(req.Instance)
		old, err := ix.Lookup(caller, req.Ref)
		if err := checkUnknownFields(req.Instance, old); err != nil {
			return nil, err
		}
		if missing, ok := errors.AsType[*refusal.Error](err); ok && missing.Kind == refusal.NotFound {
			return ix.putNew(caller, req.Ref, etag, in)
		}
		if err != nil {
			return nil, err
		}
		if !old.Live() {
			return nil, RetiredError(caller, old)
		}
		if err := old.checkEtag(etag); err != nil {
			return nil, err
		}
		return putOver(old, in)
	})
}

// checkUnknownFields refuses a write from a later client, which would be only half obeyed.
// Unknown fields that are sent back just as they are stored do no harm. old may be nil.
func checkUnknownFields(sent *musterv1.Instance, old *Record) error {
	var stored *musterv1.Instance
	if old != nil {
		stored = old.Instance
	}
	if wire.ChangesUnknown(sent, stored) {
		return refusal.OfField(refusal.Invalid, "instance", "has a field that this daemon does not know; upgrade the daemon")
	}
	return nil
}

func (ix *Index) putNew(caller auth.Caller, ref, etag string, in *musterv1.Instance) ([]Edit, error) {
	if etag != "" {
		return nil, refusal.OfField(refusal.Stale, "etag", "there is no machine %s; leave the etag out to create it", refusal.Quote(ref))
	}
	in.Name = cmp.Or(in.Name, ref)
	in, err := record.Normalize(in)
	if err != nil {
		return nil, err
	}
	if in.Name != record.FoldName(ref) && (in.Id == "" || record.Fold(in.Id) != record.Fold(ref)) {
		return nil, refusal.OfField(refusal.Invalid, "name", "%s differs from %s in the path; make them equal, or give the latter as id", in.Name, refusal.Quote(ref))
	}
	in.Cluster = cmp.Or(in.Cluster, caller.Cluster)
	return []Edit{Creation(in)}, ix.CheckNotRevived(caller, in)
}

// lastFieldOfFirstRelease is retireTime. A PUT keeps each later field that it omits, because older programs do not send it.
const lastFieldOfFirstRelease = 22

// putOver replaces a record. The fields that tie it to its Node are kept unless in has
// them, so that a script which knows only some fields cannot detach a running Node.
func putOver(old *Record, in *musterv1.Instance) ([]Edit, error) {
	if in.Name != "" && record.FoldName(in.Name) != old.Name {
		return nil, refusal.OfField(refusal.Invalid, "name", "%s differs from the record's name, %s; rename with PATCH", refusal.Quote(in.Name), old.Name)
	}
	in.Name = old.Name
	next, err := record.NormalizeOver(old.Instance, in)
	if err != nil {
		return nil, err
	}
	next.Cluster = cmp.Or(next.Cluster, old.Cluster)
	next.ProviderId = cmp.Or(next.ProviderId, old.ProviderId)
	next.Hardware = cmp.Or(next.Hardware, old.Hardware)
	if len(next.Addresses) == 0 {
		next.Addresses = old.Addresses
	}
	givenExternalID := next.ExternalId
	for field, value := range old.ProtoReflect().Range {
		if field.Number() > lastFieldOfFirstRelease && !next.ProtoReflect().Has(field) {
			next.ProtoReflect().Set(field, value)
		}
	}
	if next.Source != old.Source { // an externalId means nothing in another source
		next.ExternalId = givenExternalID
	}
	return []Edit{{Action: musterv1.HistoryEntry_UPDATE, Old: old, Next: next}}, nil
}
