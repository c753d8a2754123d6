package console

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

const (
	maxTargets = 5000
	// maxRows is how many rows of a preview are shown. Its counts cover them all.
	maxRows = 200
)

// A plan is an action's page: its form, and what it would do to each machine.
type plan struct {
	*action
	preview
	Form   *form
	Reason *input
	// IDs has the machines. Once they are chosen, no other joins them, even if it comes to match the filters.
	IDs     []string
	Subject string
	// Evicts is true if the action gives some machine a NoExecute taint.
	Evicts bool
	// IsPreviewed is false while the form is still to be filled in.
	IsPreviewed       bool
	Changed, Refused  []*outcome
	Unchanged, Ready  int
	ByPlace, BySource map[string]int
	// Done has the change's id if it was made, but not to every machine.
	Done string
}

// An outcome is what an action does to one machine.
type outcome struct {
	Machine search.Machine `json:"-"`
	Etag    string
	Changes []*musterv1.FieldChange
	Problem string
}

// act shows an action's preview, and makes the change once that is confirmed.
func (v *visit) act() error { return v.once((*visit).previewOrAct) }

func (v *visit) previewOrAct() error {
	a := actions[v.r.PathValue("action")]
	if a == nil {
		return errNoSuchPage
	}
	if err := v.checkMay(a.method); err != nil {
		return err
	}
	ids, err := v.selectedIDs()
	if err != nil {
		return err
	}
	p := &plan{action: a, IDs: ids, Form: new(form), Reason: v.reasonInput(), ByPlace: map[string]int{}, BySource: map[string]int{}}
	if a.inputs != nil {
		p.Form = v.newForm(a.inputs(v, len(ids) == 1)...)
	}
	machines, err := v.loadTargets(p)
	if err != nil {
		return err
	}
	if len(p.Form.Inputs) == 0 || v.Value("filledIn") != "" {
		if err := v.makePreview(p, machines); err != nil {
			return err
		}
	}
	if p.confirmed && p.Reason.Error == "" && len(p.Changed) > 0 {
		if v.apply(p); len(p.Refused) == 0 {
			return v.redirect(v.pageAfter(p))
		}
	}
	return v.render(page{Name: "action", Title: a.Verb + " " + p.Subject, Section: "machines", Data: p})
}

// selectedIDs returns the machines that were ticked, or all that match the list's filters.
func (v *visit) selectedIDs() (ids []string, _ error) {
	ids = slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(v.r.Form["id"], " "))))
	if v.Value("all") != "" {
		query, err := url.ParseQuery(v.Value("filters"))
		if err != nil {
			return nil, refusal.New(refusal.Invalid, "the filters cannot be read: %v", err)
		}
		listing, err := v.browse(query, search.Window{Size: maxTargets + 1})
		if err != nil {
			return nil, err
		}
		ids = nil
		for _, m := range listing.Machines {
			ids = append(ids, m.Id)
		}
	}
	if len(ids) > maxTargets {
		return nil, refusal.New(refusal.Invalid, "the console changes at most %s at once; narrow the filters, or use the CLI", count(maxTargets, "machine"))
	}
	return ids, nil
}

func (v *visit) loadTargets(p *plan) (machines []search.Machine, _ error) {
	typed := p.Form.Input("id")
	switch {
	case len(p.IDs) == 0 && typed == nil:
		return nil, refusal.New(refusal.Invalid, "no machine is selected; go back, and tick some")
	case len(p.IDs) > 1 && p.single:
		return nil, refusal.New(refusal.Invalid, "this is for one machine at a time")
	case len(p.IDs) == 0 && v.isPost():
		typed.Error = "name a machine"
	}
	for _, id := range p.IDs {
		m, err := v.getMachine(id)
		switch {
		case err == nil:
			machines = append(machines, m)
		case !isRefusal(err):
			return nil, err
		case typed != nil:
			typed.Error = messageOf(err)
		case len(p.IDs) == 1:
			return nil, err
		} // one of several that has been purged is left out
	}
	slices.SortFunc(machines, func(a, b search.Machine) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Id, b.Id))
	})
	p.Subject = count(len(machines), "machine")
	if len(machines) == 1 {
		p.Subject = machines[0].Name
	} else if typed != nil {
		p.Subject = "a machine"
	}
	return machines, nil
}

func (v *visit) makePreview(p *plan, machines []search.Machine) error {
	for _, m := range machines {
		changes, err := p.do(v, p.Form, m.Instance, true)
		switch o := (&outcome{Machine: m, Etag: m.Etag, Changes: changes}); {
		case err != nil && gate.Status(err).Code() == codes.Unauthenticated:
			return err
		case err != nil:
			// An invalid value is wrong for every machine, so it stands beside its input.
			if o.Problem = messageOf(err); len(machines) == 1 || gate.Status(err).Code() == codes.InvalidArgument {
				o.Problem = p.Form.show(err, nil)
			}
			p.Refused = append(p.Refused, o)
		case len(changes) == 0:
			p.Unchanged++
		default:
			p.addChanged(o)
		}
	}
	if p.IsPreviewed = !p.Form.HasErrors(); p.IsPreviewed {
		p.preview = v.newPreview(p.Changed, p.Ready)
	}
	return nil
}

func (p *plan) addChanged(o *outcome) {
	m := o.Machine
	p.Changed = append(p.Changed, o)
	p.ByPlace["cluster "+cmp.Or(m.Cluster, "(none)")+", zone "+cmp.Or(m.Zone, "(none)")]++
	for _, change := range o.Changes {
		p.Evicts = p.Evicts || change.Field == "taints" && strings.Count(change.NewValue, ":NoExecute") > strings.Count(change.OldValue, ":NoExecute")
	}
	if m.Node.GetReady() {
		p.Ready++
	}
	if m.Source != "" {
		p.BySource[m.Source]++
	}
}

// Button returns the words on the button that confirms the plan.
func (p *plan) Button() string {
	if command := p.Form.Input("action"); command != nil {
		return powerButtons[command.Value] + " " + p.Subject
	}
	if len(p.Changed) == 1 {
		return p.Verb + " " + p.Changed[0].Machine.Name
	}
	return p.Verb + " " + count(len(p.Changed), "machine")
}

// Rows returns the outcomes to show, with the refused ones first.
func (p *plan) Rows() []*outcome { return firstRows(slices.Concat(p.Refused, p.Changed)) }

func firstRows[T any](all []T) []T { return all[:min(len(all), maxRows)] }

// apply leaves in the plan what was changed, and what failed after all.
func (v *visit) apply(p *plan) {
	wanted := p.Changed
	p.Changed, p.Refused, p.Done = nil, nil, v.changeID
	var stopped error
	for _, o := range wanted {
		err := stopped
		if err == nil {
			_, err = p.do(v, p.Form, o.Machine.Instance, false)
		}
		if err == nil {
			p.Changed = append(p.Changed, o)
			continue
		}
		o.Problem = messageOf(err)
		p.Refused = append(p.Refused, o)
		if !isRefusal(err) {
			stopped = errors.New("it was not tried, because of the error above")
		}
	}
}

func (v *visit) pageAfter(p *plan) string {
	if len(p.IDs) > 1 {
		return "/ui/changes/" + v.changeID
	}
	return "/ui/machines/" + url.PathEscape(p.Changed[0].Machine.Id) + "?change=" + v.changeID
}
