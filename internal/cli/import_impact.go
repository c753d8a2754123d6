package cli

import (
	"context"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// impactOfImport also counts the machines that the import creates, since an undo leaves those.
// applied says whether the import has been made.
func (s *session) impactOfImport(ctx context.Context, report *musterv1.ImportInstancesResponse, applied bool) (_ *impact, created int) {
	im := newImpact()
	var existing []*musterv1.ImportResult
	var names []string
	for _, r := range report.Results {
		switch r.Action {
		case musterv1.ImportResult_CREATED:
			im.add(&musterv1.Instance{Cluster: changeOf(r, "cluster").GetNewValue(), Zone: changeOf(r, "zone").GetNewValue()}, nil)
			created++
		case musterv1.ImportResult_UPDATED, musterv1.ImportResult_RETIRED:
			name := r.Name
			if renamed := changeOf(r, "name"); renamed != nil && !applied {
				name = renamed.OldValue
			}
			existing, names = append(existing, r), append(names, name)
		default:
		}
	}

	// A result does not say where its machine is. That matters only if the summary will be shown.
	var records map[string]*musterv1.Instance
	if created+len(existing) > fewMachines {
		records = s.lookUp(ctx, names)
	}
	for i, r := range existing {
		// The source is left out: an import is how a source's fields are meant to change.
		in := records[names[i]]
		im.add(&musterv1.Instance{Cluster: in.GetCluster(), Zone: in.GetZone()}, r.Changes)
		if r.Action == musterv1.ImportResult_RETIRED {
			im.fields["state"] = true
		}
	}
	return im, created
}

func changeOf(r *musterv1.ImportResult, field string) *musterv1.FieldChange {
	for _, c := range r.Changes {
		if c.Field == field {
			return c
		}
	}
	return nil
}

func (s *session) sumUpImport(ctx context.Context, report *musterv1.ImportInstancesResponse) {
	im, created := s.impactOfImport(ctx, report, true)
	undoable := im.machines > created
	s.sumUp(ctx, im, false, undoable)
	if im.isLarge() && undoable && created > 0 && !s.isOldDaemon(ctx) {
		s.noteAtEnd("An undo leaves the " + counted(created, "new machine") + " registered.")
	}
}
