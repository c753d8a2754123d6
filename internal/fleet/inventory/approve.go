package inventory

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Approve puts a pending machine into service. Doing it again changes nothing.
func (inv *Inventory) Approve(ctx context.Context, caller auth.Caller, req *musterv1.ApproveInstanceRequest) (*musterv1.Instance, error) {
	if req.Name != "" && req.Replaces != "" {
		return nil, refusal.OfField(refusal.Invalid, "name", "is set beside replaces, whose record keeps its name; keep one")
	}
	return inv.writeAll(ctx, caller, req, func(ix *index) ([]edit, error) {
		old, err := ix.lookup(caller, req.Ref)
		if err != nil {
			return nil, err
		}
		if err := old.checkEtag(req.Etag); err != nil {
			return nil, err
		}
		renames := req.Name != "" && foldName(req.Name) != old.Name
		if old.State == retired || old.State == active && (renames || req.Replaces != "") {
			return nil, refusal.New(refusal.WrongState, "%s is not pending; use set or reinstate", old.describe())
		}
		if req.Replaces != "" {
			return ix.replaceBoard(caller, old, req.Replaces)
		}

		in := proto.CloneOf(old.Instance)
		if renames {
			in.Name = req.Name
		}
		next, err := old.normalizeOver(in)
		if err != nil {
			return nil, err
		}
		if next.State = active; renames {
			err = ix.checkNotRevived(caller, &musterv1.Instance{Name: next.Name, Cluster: next.Cluster})
		}
		return []edit{{musterv1.HistoryEntry_APPROVE, old, next}}, err
	})
}

// replaceBoard moves a pending record's hardware to a record in service, whose Node goes on as it is.
func (ix *index) replaceBoard(caller auth.Caller, board *record, ref string) ([]edit, error) {
	old, err := ix.lookup(caller, ref)
	if err != nil {
		return nil, err
	}
	if old.State != active {
		return nil, refusal.OfField(refusal.WrongState, "replaces", "%s is not active; name the record that is to stay, and reinstate it first if it is retired", old.describe())
	}
	if !old.sharesCluster(board.Instance) {
		return nil, refusal.OfField(refusal.WrongState, "replaces", "%s is in the cluster %s, but the machine enrolled in %s; correct one of them", old.Name, old.Cluster, board.Cluster)
	}
	next := proto.CloneOf(old.Instance)
	next.Hardware = board.Hardware
	return []edit{{old: board}, {musterv1.HistoryEntry_APPROVE, old, next}}, nil
}
