package console

import (
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) showChanges() error {
	const alwaysShown = 3
	within := options("", "Any time", "1h", "An hour", "24h", "A day", "7d", "A week", "30d", "A month", "365d", "A year")
	f := pr.newForm(&input{Name: "actor", Label: "Who"}, &input{Name: "cluster", Label: "Cluster"},
		&input{Name: "since", Label: "Within", Kind: "select", Options: within},
		&input{Name: "machine", Label: "Machine"}, &input{Name: "reason", Label: "Reason"},
		&input{Name: "kind", Label: "Kind", Hint: "token, subnet…"}, &input{Name: "name", Label: "Name"},
		&input{Name: "until", Label: "Until (UTC)", Kind: "date"})
	req := &musterv1.ListChangesRequest{
		PageSize: machinesPerPage, Actor: pr.Value("actor"), Cluster: pr.Value("cluster"), Since: pr.Value("since"),
		Machine: pr.Value("machine"), Reason: pr.Value("reason"), Until: pr.Value("until"), Kind: pr.Value("kind"), Name: pr.Value("name"),
	}
	list, err := currentPage[*musterv1.ListChangesResponse](pr, req, &req.PageToken)
	if isRefusal(err) {
		list, f.Problem = new(musterv1.ListChangesResponse), messageOf(err)
	} else if err != nil {
		return err
	}
	return pr.render(page{Name: "changes", Title: "Changes", Live: true, Data: struct {
		*musterv1.ListChangesResponse
		Filters filters
	}{list, filters{f, f.Inputs[:alwaysShown], f.Inputs[alwaysShown:]}}})
}

func (pr *pageRequest) showChange() error {
	change, err := call[*musterv1.GetChangeResponse](pr, &musterv1.GetChangeRequest{
		Ref: pr.r.PathValue("ref"), PageSize: rowsPerPage, PageToken: pr.Value("page"),
	})
	if err != nil {
		return err
	}
	return pr.render(page{Name: "change", Title: sentence(change.Change.Summary), Section: "changes", Data: change})
}

// showAccess is not live, because each look reads all that the log has about access.
func (pr *pageRequest) showAccess() error {
	if err := pr.checkMay("ListAccess"); err != nil {
		return err
	}
	f := pr.newForm(&input{Name: "since", Label: "From (UTC)", Kind: "date"}, &input{Name: "until", Label: "Until (UTC)", Kind: "date"})
	req := &musterv1.ListAccessRequest{PageSize: rowsPerPage, Since: pr.Value("since"), Until: pr.Value("until")}
	list, err := currentPage[*musterv1.ListAccessResponse](pr, req, &req.PageToken)
	if isRefusal(err) {
		list, f.Problem = new(musterv1.ListAccessResponse), messageOf(err)
	} else if err != nil {
		return err
	}
	return pr.render(page{Name: "access", Title: "Access", Section: "changes", Data: struct {
		*musterv1.ListAccessResponse
		Filters filters
	}{list, filters{form: f, Main: f.Inputs}}})
}

func (pr *pageRequest) undo() error {
	ref := pr.r.PathValue("ref")
	p := &preview{Reason: pr.reasonInput(), Cancel: changeLink(ref)}
	var answer *musterv1.UndoChangeResponse
	isDone, err := pr.writeIfConfirmed(p.Reason.Error == "", func(digest string) (err error) {
		answer, err = call[*musterv1.UndoChangeResponse](pr, &musterv1.UndoChangeRequest{Ref: ref, Force: pr.isForced(), Confirm: digest})
		return err
	})
	switch {
	case err != nil:
		return err
	case isDone:
		return pr.showResult("", rowsOfUndo(answer))
	case pr.returnToForm():
		return nil
	}
	answer, err = call[*musterv1.UndoChangeResponse](pr, &musterv1.UndoChangeRequest{Ref: ref, Force: pr.isForced(), ValidateOnly: true})
	if err != nil {
		return err
	}
	rows := rowsOfUndo(answer)
	pr.showPreview(p, answer, rows)
	p.Force = pr.offerForce(pr.forceWouldHelp(answer, rows, &musterv1.UndoChangeRequest{Ref: ref, Force: true, ValidateOnly: true}))
	p.Button = "Undo for " + words.Count(p.Impact.GetMachines(), "machine")
	return pr.render(page{Name: "undo", Title: "Undo a change", Section: "changes", Data: p})
}

func rowsOfUndo(answer *musterv1.UndoChangeResponse) (rows []*previewRow) {
	for _, result := range answer.Results {
		row := &previewRow{Name: result.Name, Changes: result.Changes}
		for _, left := range result.Left {
			row.Problems = append(row.Problems, "Left as it is: "+left)
		}
		rows = append(rows, row)
	}
	return rows
}
