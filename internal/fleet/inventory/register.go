package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Create registers a machine.
func (inv *Inventory) Create(ctx context.Context, caller auth.Caller, req *musterv1.CreateInstanceRequest) (*musterv1.Instance, error) {
	in, err := normalize(req.Instance)
	if err != nil {
		return nil, err
	}
	return inv.write(ctx, caller, req, func(*index) (edit, error) { return creation(in), nil })
}

// creation shares the record's lists and maps, so the edit may only replace those whole.
func creation(normal *musterv1.Instance) edit {
	next := new(musterv1.Instance)
	wire.Share(next, normal)
	if next.Id == "" {
		next.Id = fmt.Sprintf("i-%016x", rand.Uint64())
	}
	next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
	next.State = active
	return edit{action: musterv1.HistoryEntry_CREATE, next: next}
}

// Put creates or replaces a record.
func (inv *Inventory) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutInstanceRequest) (*musterv1.Instance, error) {
	if req.Instance == nil { // more likely a script's mistake than a wish to clear every field
		return nil, refusal.OfField(refusal.Invalid, "instance", "is required; send the whole record as the body")
	}
	etag := cmp.Or(req.Etag, req.Instance.Etag)
	return inv.write(ctx, caller, req, func(ix *index) (edit, error) {
		in := proto.CloneOf(req.Instance)
		old, err := ix.lookup(caller, req.Ref)
		if err := checkUnknownFields(req.Instance, old); err != nil {
			return edit{}, err
		}
		if missing, ok := errors.AsType[*refusal.Error](err); ok && missing.Kind == refusal.NotFound {
			return ix.putNew(caller, req.Ref, etag, in)
		} else if err != nil {
			return edit{}, err
		}
		if !old.live() {
			return edit{}, errRetired(caller, old)
		}
		if err := old.checkEtag(etag); err != nil {
			return edit{}, err
		}
		return putOver(old, in)
	})
}

// checkUnknownFields refuses a write from a later client, which would be only half obeyed.
// Unknown fields that are sent back just as they are stored do no harm. old may be nil.
func checkUnknownFields(sent *musterv1.Instance, old *record) error {
	var stored *musterv1.Instance
	if old != nil {
		stored = old.Instance
	}
	if wire.ChangesUnknown(sent, stored) {
		return refusal.OfField(refusal.Invalid, "instance", "has a field that this daemon does not know; upgrade the daemon")
	}
	return nil
}

func (ix *index) putNew(caller auth.Caller, ref, etag string, in *musterv1.Instance) (edit, error) {
	if etag != "" {
		return edit{}, refusal.OfField(refusal.Stale, "etag", "there is no instance %s; leave the etag out to create it", refusal.Quote(ref))
	}
	in.Name = cmp.Or(in.Name, ref)
	in, err := normalize(in)
	if err != nil {
		return edit{}, err
	}
	if in.Name != foldName(ref) && (in.Id == "" || fold(in.Id) != fold(ref)) {
		return edit{}, refusal.OfField(refusal.Invalid, "name", "%s differs from %s in the path; make them equal, or give the latter as id", in.Name, refusal.Quote(ref))
	}
	in.Cluster = cmp.Or(in.Cluster, caller.Cluster)
	return creation(in), ix.checkNotRevived(caller, in)
}

// putOver keeps what ties a record to its Node unless in has it, so that a
// script which knows only some fields cannot cut a running Node loose.
func putOver(old *record, in *musterv1.Instance) (edit, error) {
	if in.Name != "" && foldName(in.Name) != old.Name {
		return edit{}, refusal.OfField(refusal.Invalid, "name", "%s differs from the instance's name, %s; rename with PATCH", refusal.Quote(in.Name), old.Name)
	}
	in.Name = old.Name
	next, err := old.normalizeOver(in)
	if err != nil {
		return edit{}, err
	}
	next.Cluster = cmp.Or(next.Cluster, old.Cluster)
	next.ProviderId = cmp.Or(next.ProviderId, old.ProviderId)
	next.Hardware = cmp.Or(next.Hardware, old.Hardware)
	if len(next.Addresses) == 0 {
		next.Addresses = old.Addresses
	}
	return edit{musterv1.HistoryEntry_UPDATE, old, next}, nil
}

// normalizeOver returns in's input fields with the record's id and output fields.
func (r *record) normalizeOver(in *musterv1.Instance) (*musterv1.Instance, error) {
	if id := strings.TrimSpace(in.Id); id != "" && !strings.EqualFold(id, r.Id) {
		return nil, refusal.OfField(refusal.Invalid, "id", "%s has the id %s, which never changes; leave id out", r.Name, r.Id)
	}
	in.Id = r.Id
	next, err := normalize(in)
	if err != nil {
		return nil, err
	}
	next.State, next.Power, next.Etag = r.State, r.Power, r.Etag
	next.CreateTime, next.UpdateTime, next.RetireTime = r.CreateTime, r.UpdateTime, r.RetireTime
	return next, nil
}
