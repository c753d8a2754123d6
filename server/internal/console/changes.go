package console

import (
	"slices"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (v *visit) showChanges() error {
	f := v.newForm(&input{Name: "actor", Label: "Token"}, &input{Name: "cluster", Label: "Cluster"},
		&input{Name: "since", Label: "Within", Kind: "select", Options: options("", "Any time", "1h", "An hour", "24h", "A day", "7d", "A week")})
	list, err := call[*musterv1.ListChangesResponse](v, &musterv1.ListChangesRequest{
		PageSize: machinesPerPage, PageToken: v.Value("page"), Actor: v.Value("actor"), Cluster: v.Value("cluster"), Since: v.Value("since"),
	})
	if isRefusal(err) {
		list, f.Problem = new(musterv1.ListChangesResponse), messageOf(err)
	} else if err != nil {
		return err
	}
	return v.render(page{Name: "changes", Title: "Changes", Live: true, Data: struct {
		*musterv1.ListChangesResponse
		Filters filters
	}{list, filters{f, len(f.Inputs)}}})
}

func (v *visit) showChange() error {
	change, err := call[*musterv1.GetChangeResponse](v, &musterv1.GetChangeRequest{
		Ref: v.r.PathValue("ref"), PageSize: rowsPerPage, PageToken: v.Value("page"),
	})
	if err != nil {
		return err
	}
	return v.render(page{Name: "change", Title: sentence(change.Change.Summary), Section: "changes", Live: true, Data: change})
}

// MayUndo reports whether the visitor may undo changes, and this one has anything that an undo puts back.
func (v *visit) MayUndo(change *musterv1.Change) bool {
	isUndoable := func(c *musterv1.ChangeCount) bool {
		return c.Kind == "machine" && slices.Contains([]string{"updated", "retired", "reinstated", "approved"}, c.Action)
	}
	return v.May("UndoChange") && !change.Automatic && slices.ContainsFunc(change.Counts, isUndoable)
}

func (v *visit) undo() error { return v.once((*visit).previewOrUndo) }

func (v *visit) previewOrUndo() error {
	ref, reason := v.r.PathValue("ref"), v.reasonInput()
	planned, err := call[*musterv1.UndoChangeResponse](v, &musterv1.UndoChangeRequest{Ref: ref, ValidateOnly: true})
	if err != nil {
		return err
	}
	changed := 0
	for _, result := range planned.Results {
		changed += min(len(result.Changes), 1)
	}
	p := v.newPreview(planned.Results)
	if p.confirmed && reason.Error == "" && changed > 0 {
		if _, err := call[*musterv1.UndoChangeResponse](v, &musterv1.UndoChangeRequest{Ref: ref}); err != nil {
			return err
		}
		return v.redirect("/ui/changes/" + v.changeID)
	}
	return v.render(page{Name: "undo", Title: "Undo a change", Section: "changes", Data: struct {
		preview
		ID             string
		Reason         *input
		Rows           []*musterv1.UndoResult
		Total, Changed int
	}{p, ref, reason, firstRows(planned.Results), len(planned.Results), changed}})
}
