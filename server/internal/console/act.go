package console

import (
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// An actionPage has an action's form, and its preview once that form is filled in.
type actionPage struct {
	*action
	Form    *form
	Preview preview
	// IDs has the machines that were ticked or named. It is empty if the action is for all that match the list's filters.
	IDs []string
}

// serveAction shows an action's preview, and makes the change once that is confirmed.
func (pr *pageRequest) serveAction() error {
	a := actions[pr.r.PathValue("action")]
	if a == nil {
		return errNoSuchPage
	}
	if err := pr.checkMay(a.method()); err != nil {
		return err
	}
	req, err := pr.readSelection()
	if err != nil {
		return err
	}
	p := &actionPage{action: a, IDs: req.Refs, Form: new(form), Preview: preview{Cancel: pr.listAddress()}}
	if a.inputs != nil {
		p.Form = pr.newForm(a.inputs(pr, len(req.Refs) == 1)...)
	}
	reason := p.Form.Input("reason")
	if reason == nil {
		reason = pr.reasonInput()
		p.Preview.Reason = reason
	}
	if err := a.fill(req, p.Form); err != nil {
		return err
	}
	isFilledIn := (len(p.Form.Inputs) == 0 || pr.Value("filledIn") != "") && !p.Form.HasErrors()

	var written *musterv1.EditInstancesResponse
	isDone, err := pr.writeIfConfirmed(isFilledIn && reason.Error == "", func(digest string) (err error) {
		req.Confirm = digest
		written, err = a.send(pr, req)
		return err
	})
	switch {
	case err != nil:
		return err
	case isDone && a.switchesPower(): // that page says what has come of the command
		return pr.redirect(machineLink(written.Results[0].Id))
	case isDone && len(written.Results) == 1 && req.GetPurge() == nil:
		return pr.showResult(machineLink(written.Results[0].Id), nil)
	case isDone:
		return pr.showResult("", rowsOfEdit(written))
	case pr.returnToForm():
		return nil
	}

	subject, err := pr.describeSelection(p, req)
	if err == nil && isFilledIn {
		req.Confirm, req.ValidateOnly = "", true
		err = pr.previewAction(p, req)
	}
	if isRefusal(err) {
		p.Form.Problem = p.Form.placeError(err, nil)
	} else if err != nil {
		return err
	}
	return pr.render(page{Name: "action", Title: a.Verb + " " + subject, Section: "machines", Data: p})
}

// listAddress is that of the list in which the machines were ticked.
func (pr *pageRequest) listAddress() string {
	filters, _ := url.ParseQuery(pr.Value("filters")) // it returns what it could read
	return addressOf("/ui/machines", filters)
}

// readSelection returns a request for the machines that were ticked, or for all that match the list's filters.
func (pr *pageRequest) readSelection() (*musterv1.EditInstancesRequest, error) {
	req := &musterv1.EditInstancesRequest{Force: pr.isForced()}
	if pr.Value("all") == "" {
		req.Refs = strings.Fields(cleanText(strings.Join(pr.r.Form["id"], " ")))
		return req, nil
	}
	query, err := url.ParseQuery(pr.Value("filters"))
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "the filters cannot be read: %v", err)
	}
	req.Filter = new(musterv1.ListInstancesRequest)
	if err := readFilters(query, req.Filter); err != nil {
		return nil, err
	}
	if proto.Size(req.Filter) == 0 { // an edit needs a filter, and these are the states that such a list shows
		req.Filter.State = []musterv1.Instance_State{musterv1.Instance_PENDING, musterv1.Instance_ACTIVE}
	}
	return req, nil
}

// describeSelection returns the end of the page's title.
func (pr *pageRequest) describeSelection(p *actionPage, req *musterv1.EditInstancesRequest) (string, error) {
	switch {
	case p.Form.Input("id") != nil:
		return "a machine", nil
	case req.Filter != nil:
		return "all machines that match", nil
	case len(req.Refs) == 0:
		return "machines", refusal.New(refusal.Invalid, "no machine is selected; tick some in the list")
	case len(req.Refs) > 1:
		return words.Count(len(req.Refs), "machine"), nil
	}
	m, err := pr.getMachine(req.Refs[0])
	if err != nil {
		return "a machine", err
	}
	if pr.Value("filters") == "" {
		p.Preview.Cancel = machineLink(m.Id)
	}
	return m.Name, nil
}

// rowsOfEdit leaves out the machines that stay as they are.
func rowsOfEdit(answer *musterv1.EditInstancesResponse) (rows []*previewRow) {
	for _, result := range answer.Results {
		row := &previewRow{id: result.Id, Name: result.Name, Changes: result.Changes, Warning: result.GetWarning()}
		if result.Outcome == musterv1.EditResult_REFUSED {
			row.Problems = []string{result.Refusal}
		}
		if result.Outcome != musterv1.EditResult_UNCHANGED {
			rows = append(rows, row)
		}
	}
	return rows
}

func (pr *pageRequest) previewAction(p *actionPage, req *musterv1.EditInstancesRequest) error {
	answer, err := p.send(pr, req)
	if typed := p.Form.Input("id"); typed != nil && gate.Status(err).Code() == codes.NotFound {
		typed.Error = messageOf(err)
		return nil
	}
	if err != nil {
		return err
	}

	rows := rowsOfEdit(answer)
	subject := words.Count(answer.Impact.Machines, "machine")
	for _, row := range rows {
		if answer.Impact.Machines == 1 && len(row.Problems) == 0 {
			subject = row.Name
		}
	}
	p.Preview.Unchanged = len(answer.Results) - len(rows)
	pr.showPreview(&p.Preview, answer, rows)
	for _, row := range p.Preview.Rows {
		if m, err := pr.getMachine(row.id); err == nil { // it may have just been purged
			row.Badge = nodeBadge(m)
		}
	}
	p.Preview.Button, p.Preview.Dangerous = p.Verb+" "+subject, p.Dangerous
	if p.switchesPower() {
		p.Preview.Button = powerButtons[pr.Value("action")] + " " + subject
	}
	if p.isEdit() {
		req.Force = true
		p.Preview.Force = pr.offerForce(pr.forceWouldHelp(answer, rows, req))
	}
	return nil
}
