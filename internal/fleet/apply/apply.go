// Package apply makes the inventory agree with a source's manifests, as one change.
//
// It has no rules of its own about what is valid or safe. Machines become steps, which package edit judges, and the other
// kinds pass the checks of their tables. The writes come in an order in which the change may stop at any point:
//
//  1. Boot profiles are written, so that no machine gets the former content of its new profile.
//  2. Machines are written.
//  3. The other resources are deleted, now that their machines have left them.
//  4. The other resources are written. A machine may name one of those before it exists.
package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	created    = musterv1.ApplyResult_CREATED
	updated    = musterv1.ApplyResult_UPDATED
	unchanged  = musterv1.ApplyResult_UNCHANGED
	pruned     = musterv1.ApplyResult_PRUNED
	kept       = musterv1.ApplyResult_KEPT
	invalid    = musterv1.ApplyResult_INVALID
	undeclared = musterv1.ApplyResult_UNDECLARED
)

// A Request is an apply, while its parts arrive.
type Request struct {
	// CheckMemory is optional. It is called during the plan, and its error refuses the request.
	CheckMemory func() error

	options   *musterv1.ApplyRequest
	caller    auth.Caller
	manifests []*musterv1.Manifest
	remove    []*musterv1.ResourceName
}

// New checks the options, and returns a request without manifests.
func New(caller auth.Caller, options *musterv1.ApplyRequest) (*Request, error) {
	var c record.Checker
	options.Source = c.Word("source", options.Source)
	if options.Source == "" {
		c.Add("source", "is required; name the origin of the manifests, such as git")
	}
	if options.ValidateOnly { // a viewer asks what a deployer would do, in the clusters that the viewer sees
		caller.Grants = append(slices.Clone(caller.Grants), auth.Grant{Role: auth.Deployer})
	}
	return &Request{options: options, caller: changelog.WithID(caller)}, c.Err(refusal.Invalid)
}

// Add takes over the manifests, and the names to remove, of one part of the request.
func (r *Request) Add(part *musterv1.ApplyRequest) {
	for _, m := range part.Manifests {
		if m.Location == "" {
			m.Location = record.Item("manifests", len(r.manifests))
		}
		r.manifests = append(r.manifests, m)
	}
	r.remove = append(r.remove, part.Remove...)
}

// prunes is false without manifests, which is more likely a failed checkout than a wish to retire everything.
func (r *Request) prunes() bool { return r.options.Prune && len(r.manifests) > 0 }

// A plan is what a request does to one state of the inventory.
type plan struct {
	*Request
	*edit.Plan
	// stored is that state. The Plan's snapshot also has the resources that the manifests give.
	stored  *ledger.Snapshot
	results []*result
	// named has the result about each machine's record and each name, once there is one.
	named map[subject]*result
	// writes are those of the resources other than machines.
	writes []*write
}

// A subject is a kind and a name. Without a kind, the name is a record's id.
type subject struct{ kind, name string }

// A result is what becomes of one manifest, or of one resource that has none.
type result struct {
	*musterv1.ApplyResult
	manifest *musterv1.Manifest
	refusal  error
	// These are for a machine, and each may be nil.
	old  *inventory.Record
	step *edit.Step
}

func (p *plan) addResult(kind, name string, m *musterv1.Manifest) *result {
	res := &result{ApplyResult: &musterv1.ApplyResult{Kind: kind, Name: name, Location: m.GetLocation()}, manifest: m}
	p.results = append(p.results, res)
	return res
}

// claim refuses the second of two results that are about the same thing.
func (p *plan) claim(res *result, about subject, field string) bool {
	first := p.named[about]
	if first == nil {
		p.named[about] = res
		return true
	}
	res.refuse(invalid, refusal.OfField(refusal.Invalid, field, "%s declares the same %s; keep one", first.Location, res.Kind))
	return false
}

func (res *result) refuse(action musterv1.ApplyResult_Action, err error) {
	res.Action, res.refusal, res.Changes, res.Problems = action, err, nil, nil
	if r, ok := errors.AsType[*refusal.Error](err); ok {
		for _, f := range r.Fields {
			res.Problems = append(res.Problems, &musterv1.ApplyResult_Problem{Field: f.Path, Message: f.Problem})
		}
	}
	if len(res.Problems) == 0 {
		res.Problems = []*musterv1.ApplyResult_Problem{{Message: err.Error()}}
	}
}

// Run checks the manifests as a whole, and writes all or nothing, unless the store needs several commits for them.
func (r *Request) Run(ctx context.Context, edits edit.Service) (*musterv1.ApplyResponse, error) {
	var p *plan // the last one is the one that counts
	o := r.options
	done, err := edits.Run(ctx, r.caller, edit.Request{
		Options: edit.Options{Force: o.Force, Confirm: o.Confirm, ValidateOnly: o.ValidateOnly, Source: o.Source},
		Large:   true,
		AddSteps: func(steps *edit.Plan) error {
			p = &plan{Request: r, Plan: steps, stored: steps.Snapshot, named: make(map[subject]*result, 2*len(r.manifests))}
			return p.addAll(ctx)
		},
		Check:        func(*edit.Plan) error { return p.check(ctx) },
		IsOutdatedBy: func(changed *inventory.Record) bool { return changed.Source == o.Source },
	})
	if done == nil {
		return nil, err
	}
	if done.WasOvertaken() {
		return nil, edit.ErrOvertaken
	}
	_, isRefusal := errors.AsType[*refusal.Error](done.Refusal)
	if err != nil && (!isRefusal || !o.AlwaysReport) {
		return nil, err
	}
	report := &musterv1.ApplyResponse{Impact: p.Impact, Warnings: p.Warnings, Digest: p.Digest, ChangeId: p.ChangeID}
	if err != nil {
		report.Refusal = err.Error()
	} else if !o.ValidateOnly && slices.ContainsFunc(p.writes, (*write).isLogged) {
		report.ChangeId = r.caller.ChangeID
	}
	for _, res := range p.results {
		p.describeMachine(res)
		report.Results = append(report.Results, res.ApplyResult)
	}
	return report, nil
}

func (p *plan) addAll(ctx context.Context) error {
	var machines []*result
	for _, m := range p.manifests {
		if in := m.GetMachine(); in != nil {
			machines = append(machines, p.addResult(machineKind, record.FoldName(in.Name), m))
		} else {
			p.addResource(m)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if err := p.Assume(opsOf(p.writes)...); err != nil {
		return err
	}
	if err := p.addMachines(ctx, machines); err != nil {
		return err
	}
	for _, name := range p.remove {
		if err := p.addRemoval(name); err != nil {
			return err
		}
	}
	if p.prunes() || p.options.ListUndeclared {
		p.addOtherMachines()
		p.addOtherResources()
	}
	return nil
}

// check tries the other writes out around the judged steps, and refuses a request that has an invalid manifest.
func (p *plan) check(ctx context.Context) error {
	for _, res := range p.results {
		switch step := res.step; {
		case step == nil || step.Refusal == nil:
		case step.Prunes && step.IsHeldBack(): // that is no fault of the manifests, so the rest goes ahead
			res.refuse(kept, step.Refusal)
		default:
			res.refuse(invalid, step.Refusal)
		}
	}
	if err := p.tryWrites(ctx); err != nil {
		return err
	}
	p.warnAboutInstallers()

	var bad refusal.Fields
	var kind refusal.Kind
	for _, res := range p.results {
		if res.Action != invalid {
			continue
		}
		if r, ok := errors.AsType[*refusal.Error](res.refusal); ok {
			kind = cmp.Or(kind, r.Kind)
		}
		bad.Add(cmp.Or(res.Location, res.Name), "%v", res.refusal)
	}
	return bad.Err(cmp.Or(kind, refusal.Invalid))
}

// noteSource shows that a manifest takes a resource over. Adopting one that has no source is no change.
func (p *plan) noteSource(res *result) {
	res.Changes = slices.DeleteFunc(slices.Clone(res.Changes), func(c *musterv1.FieldChange) bool { return c.Field == "source" })
	if res.Source != "" && res.Source != p.options.Source {
		res.Changes = append(res.Changes, &musterv1.FieldChange{Field: "source", OldValue: res.Source, NewValue: p.options.Source})
		res.Warnings = append(res.Warnings, "it is taken over from the source "+res.Source+", which takes it back if it still gives it")
	}
	res.Action = unchanged
	if len(res.Changes) > 0 {
		res.Action = updated
	}
}
