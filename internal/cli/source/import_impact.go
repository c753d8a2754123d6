package source

import (
	"context"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// impactOfImport also counts the machines that the import creates, since an undo leaves those.
// applied says whether the import has been made.
func impactOfImport(ctx context.Context, s *session.Session, report *musterv1.ImportInstancesResponse, applied bool) (_ *session.Impact, created int) {
	im := session.NewImpact()
	var existing []*musterv1.ImportResult
	var names []string
	for _, r := range report.Results {
		switch r.Action {
		case musterv1.ImportResult_CREATED:
			im.Add(&musterv1.Instance{Cluster: changeOf(r, "cluster").GetNewValue(), Zone: changeOf(r, "zone").GetNewValue()}, nil)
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
	if created+len(existing) > session.FewMachines {
		records = selection.LookUp(ctx, s, names)
	}
	for i, r := range existing {
		// The source is left out: an import is how a source's fields are meant to change.
		in := records[names[i]]
		im.Add(&musterv1.Instance{Cluster: in.GetCluster(), Zone: in.GetZone()}, r.Changes)
		if r.Action == musterv1.ImportResult_RETIRED {
			im.Fields["state"] = true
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

func sumUpImport(ctx context.Context, s *session.Session, report *musterv1.ImportInstancesResponse) {
	im, created := impactOfImport(ctx, s, report, true)
	undoable := im.Machines > created
	s.Summarize(ctx, im, false, undoable)
	if im.IsLarge() && undoable && created > 0 && !s.IsOldDaemon(ctx) {
		s.NoteAtEnd("An undo leaves the " + output.Counted(created, "new machine") + " registered.")
	}
}
