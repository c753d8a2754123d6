package console

import (
	"net/url"
	"slices"

	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) showChanges() error {
	f := pr.newForm(&input{Name: "actor", Label: "Token"}, &input{Name: "cluster", Label: "Cluster"},
		&input{Name: "since", Label: "Within", Kind: "select", Options: options("", "Any time", "1h", "An hour", "24h", "A day", "7d", "A week")})
	req := &musterv1.ListChangesRequest{PageSize: machinesPerPage, Actor: pr.Value("actor"), Cluster: pr.Value("cluster"), Since: pr.Value("since")}
	list, err := currentPage[*musterv1.ListChangesResponse](pr, req, &req.PageToken)
	if isRefusal(err) {
		list, f.Problem = new(musterv1.ListChangesResponse), messageOf(err)
	} else if err != nil {
		return err
	}
	return pr.render(page{Name: "changes", Title: "Changes", Live: true, Data: struct {
		*musterv1.ListChangesResponse
		Filters filters
	}{list, filters{form: f, Main: f.Inputs}}})
}

func (pr *pageRequest) showChange() error {
	change, err := call[*musterv1.GetChangeResponse](pr, &musterv1.GetChangeRequest{
		Ref: pr.r.PathValue("ref"), PageSize: rowsPerPage, PageToken: pr.Value("page"),
	})
	if err != nil {
		return err
	}
	return pr.render(page{Name: "change", Title: sentence(change.Change.Summary), Section: "changes", Live: true, Data: change})
}

// MayUndo reports whether the user may undo changes, and this one has anything that an undo puts back.
func (pr *pageRequest) MayUndo(change *musterv1.Change) bool {
	isUndoable := func(c *musterv1.ChangeCount) bool {
		return c.Kind == "machine" && slices.Contains([]string{"updated", "retired", "reinstated", "approved"}, c.Action)
	}
	return pr.May("UndoChange") && !change.Automatic && slices.ContainsFunc(change.Counts, isUndoable)
}

func (pr *pageRequest) undo() error {
	ref := pr.r.PathValue("ref")
	p := &preview{Reason: pr.reasonInput(), Cancel: "/ui/changes/" + url.PathEscape(ref)}
	isDone, err := pr.writeIfConfirmed(p, p.Reason, func(digest string) error {
		_, err := call[*musterv1.UndoChangeResponse](pr, &musterv1.UndoChangeRequest{Ref: ref, Force: pr.isForced(), Confirm: digest})
		return err
	})
	if err != nil {
		return err
	}
	if isDone {
		return pr.redirect("/ui/changes/" + pr.changeID)
	}
	planned, err := call[*musterv1.UndoChangeResponse](pr, &musterv1.UndoChangeRequest{Ref: ref, Force: pr.isForced(), ValidateOnly: true})
	if err != nil {
		return err
	}
	var rows []*previewRow
	for _, result := range planned.Results {
		row := &previewRow{Name: result.Name, Changes: result.Changes}
		for _, left := range result.Left {
			row.Problems = append(row.Problems, "Left as it is: "+left)
		}
		rows = append(rows, row)
	}
	p.show(planned, rows)
	p.Force = pr.offerForce(pr.forceWouldHelp(planned, rows, &musterv1.UndoChangeRequest{Ref: ref, Force: true, ValidateOnly: true}))
	p.Button = "Undo for " + words.Count(p.Impact.GetMachines(), "machine")
	return pr.render(page{Name: "undo", Title: "Undo a change", Section: "changes", Data: p})
}
