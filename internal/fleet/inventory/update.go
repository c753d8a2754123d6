package inventory

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Update changes the fields that the request's mask names. A retired record can
// be updated too: that is how to give up an address before reinstating it.
func (inv *Inventory) Update(ctx context.Context, caller auth.Caller, req *musterv1.UpdateInstanceRequest) (*musterv1.Instance, error) {
	paths := req.UpdateMask.GetPaths()
	if len(paths) == 0 {
		paths = record.PopulatedPaths(req.Instance.ProtoReflect())
	}
	paths, err := record.CheckPaths("updateMask", paths)
	if err != nil {
		return nil, err
	}
	req.Etag = cmp.Or(req.Etag, req.Instance.GetEtag())
	return inv.Change(ctx, caller, req, func(ix *Index, old *Record) ([]Edit, error) {
		if err := checkUnknownFields(req.Instance, old); err != nil {
			return nil, err
		}
		in := proto.CloneOf(old.Instance)
		for _, path := range paths {
			record.CopyField(in.ProtoReflect(), req.Instance.ProtoReflect(), path)
		}
		next, err := record.NormalizeOver(old.Instance, in)
		if err != nil {
			return nil, err
		}
		next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
		err = ix.CheckRename(caller, old, next)
		return []Edit{{Action: musterv1.HistoryEntry_UPDATE, Old: old, Next: next}}, err
	})
}
