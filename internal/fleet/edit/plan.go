package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A Plan is what a request does to one state of the inventory.
type Plan struct {
	options Options
	Caller  auth.Caller
	// These three may be read only while the plan is being made.
	Snapshot *ledger.Snapshot
	Records  *inventory.Index
	Nodes    *nodes.View

	Steps []*Step
	// Before and After are the writes of other resources that go with the steps.
	Before, After []Companion
	// PrunesResources is set if one of those deletes what the source lacks.
	PrunesResources bool

	// Refusal says why the change may not be made at all, or is nil.
	Refusal  error
	Impact   *musterv1.Impact
	Warnings []string
	// Digest is set for a preview, and for a change that needs or has a confirmation.
	Digest string
	// ChangeID is set once something has been written.
	ChangeID string

	now          time.Time
	disturbances []*musterv1.Impact_Disturbance
	batch        inventory.Batch
	stepOf       map[*inventory.Edit]*Step
	sealTime     time.Time
	stepOfSealed map[*inventory.Sealed]*Step
	// otherValues has the hashes from DependOn.
	otherValues []uint64
	allocations []*allocation
	numbering   numbering
	outages     func() []install.Outage
}

// A Step is what becomes of one record.
type Step struct {
	// Edit may be read only while the plan is being made. Afterwards, use Record.
	inventory.Edit
	sealed *inventory.Sealed
	// Location is the step's place in a file, if it has one.
	Location string
	// Prunes marks a retirement whose only cause is that a source lacks the machine.
	Prunes bool
	// FromSource has the parts that are the record's source's again if the step changes them, as when it is an undo.
	FromSource []string
	// Refusal says why the step is left out, or is nil.
	Refusal error
	// Limit says why the guard has left out a part of an enrolment.
	Limit string
	// Changes is set for an existing record, once the plan is made.
	Changes []*musterv1.FieldChange

	// isReplacedBoard marks the purge of a pending record whose hardware goes to another record. No machine is lost by it.
	isReplacedBoard bool
	changesRecord   bool
	// overrides has the changed parts that the record's source gives.
	overrides []string
	verdict
}

// AddStep adds a step.
func (p *Plan) AddStep(e inventory.Edit) *Step {
	step := &Step{Edit: e}
	p.Steps = append(p.Steps, step)
	return step
}

// DependOn has a large change planned again if a record with one of these identifiers changes meanwhile. The identifiers
// that the steps give their records count anyway.
func (p *Plan) DependOn(facts *musterv1.Instance) {
	p.otherValues = inventory.AppendValues(p.otherValues, facts)
}

func (p *Plan) values() inventory.Values {
	hashes := cores.Map(p.Steps, func(step *Step) []uint64 { return inventory.AppendValues(make([]uint64, 0, 12), step.Next) })
	return inventory.NewValues(slices.Concat(append(hashes, p.otherValues)...))
}

// Assume has the steps judged as if some ops, which change no record, had been made.
func (p *Plan) Assume(ops ...store.Op) (err error) {
	p.Snapshot, err = p.Snapshot.With(ops...)
	return err
}

// TrySteps returns ops that show the results of the judged steps in a snapshot.
func (p *Plan) TrySteps() ([]store.Op, error) { return p.Records.Try(p.edits()) }

// Warn adds a warning.
func (p *Plan) Warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// IsChange reports whether the step makes a new version of its record.
func (s *Step) IsChange() bool { return s.Refusal == nil && s.changesRecord && !s.isReplacedBoard }

// Record returns the record as the step leaves it, or as it was before a purge.
func (s *Step) Record() *musterv1.Instance {
	e := s.Edit
	if s.sealed != nil {
		e = s.sealed.Open()
	}
	if e.Old == nil || e.Next != nil && s.IsChange() {
		return e.Next
	}
	return e.Old.Instance
}

func (p *Plan) viewOf(snapshot *ledger.Snapshot) *nodes.View {
	return nodes.NewView(snapshot, p.Caller, p.now)
}

func (s Service) plan(ctx context.Context, snapshot *ledger.Snapshot, caller auth.Caller, req Request) (*Plan, error) {
	p := &Plan{options: req.Options, Caller: caller, Snapshot: snapshot, Records: inventory.IndexOf(snapshot), now: s.Now()}
	p.Nodes = p.viewOf(snapshot)
	p.outages = sync.OnceValue(func() []install.Outage { return p.installs().UnidentifiableOutages() })
	if err := p.openSubnets(); err != nil {
		return nil, err
	}
	err := req.AddSteps(p)
	if err := cmp.Or(p.checkEnoughAddresses(), err); err != nil {
		return nil, err
	}
	p.stepOf = make(map[*inventory.Edit]*Step, len(p.Steps))
	for _, step := range p.Steps {
		if step.Refusal == nil {
			p.guard(step)
		}
	}
	for e, err := range p.Records.CheckJoins(p.edits()) {
		p.stepOf[e].Refusal = err
	}
	if err := p.refuseConflicts(ctx); err != nil {
		return nil, err
	}
	for _, step := range p.Steps {
		if step.IsChange() && step.Old != nil && step.Next != nil {
			step.Changes = fields.Diff(step.Old.Instance, step.Next)
			step.noteOverrides()
		}
	}
	p.countDisturbances()
	p.Impact = p.sumUp()
	p.addWarnings()

	batch := p.Records.NewBatch(p.edits())
	if req.Check != nil {
		p.Refusal = req.Check(p)
	}
	p.Refusal = cmp.Or(p.Refusal, batch.CheckFits(s.Ledger.Limits()), p.checkConfirmation())
	if p.Refusal == nil {
		p.batch = batch
		p.stampDisturbances()
	}
	return p, nil
}

// edits returns those that are to be written.
func (p *Plan) edits() (edits []*inventory.Edit) {
	for _, step := range p.Steps {
		if step.Refusal == nil && p.stepOf[&step.Edit] != nil {
			edits = append(edits, &step.Edit)
		}
	}
	return edits
}

// refuseConflicts refuses the steps that would break a rule of uniqueness once all the others are made.
func (p *Plan) refuseConflicts(ctx context.Context) error {
	rejected, err := p.Records.Conflicts(ctx, p.edits())
	for e, conflicts := range rejected {
		var taken refusal.Fields
		for _, c := range conflicts {
			if other := p.stepOf[c.With]; other != nil && other.Location != "" {
				taken.Add(c.Path, "%s %s too, at %s; correct one", c.Problem, c.Holder.Name, other.Location)
			} else {
				taken.Add(c.Path, "%s", c.Explain(p.Caller))
			}
		}
		p.stepOf[e].Refusal = taken.Err(refusal.Taken)
	}
	return err
}

// stampDisturbances has each record remember that its source has disturbed it, unless a person has agreed to that.
func (p *Plan) stampDisturbances() {
	if p.options.Source == "" || p.options.Force || p.options.Confirm != "" {
		return
	}
	for _, step := range p.Steps {
		if step.IsChange() && step.disturbance != "" {
			given := cmp.Or(step.Given, step.Old.Given)
			step.Given = &musterv1.SourceFields{
				Given: given.GetGiven(), Overridden: given.GetOverridden(), DisturbTime: timestamppb.New(p.now),
			}
		}
	}
}
