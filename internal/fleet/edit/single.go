package edit

import (
	"cmp"
	"context"
	"errors"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the requests about one record.

// RefuseWhole is the Check of a change that is made whole or not at all.
func RefuseWhole(p *Plan) error {
	for _, step := range p.Steps {
		if step.Refusal != nil {
			return step.Refusal
		}
	}
	return nil
}

// writeOne makes the edit that decide returns, and answers with its record.
func (s Service) writeOne(ctx context.Context, caller auth.Caller, options Options, decide func(*Plan) (inventory.Edit, error)) (*musterv1.Instance, error) {
	isSlow := options.isApproval || len(options.IPFrom) > 0 // templates are filled in, or a subnet is searched
	p, err := s.Run(ctx, caller, Request{Options: options, Large: isSlow, Check: RefuseWhole, AddSteps: func(p *Plan) error {
		e, err := decide(p)
		p.AddStep(e)
		return err
	}})
	if err != nil {
		return nil, err
	}
	answer := p.Steps[len(p.Steps)-1].Record().CloneVT()
	answer.Impact, answer.Warnings = p.Impact, p.Warnings
	return answer, nil
}

type request interface {
	GetRef() string
	GetEtag() string
	GetValidateOnly() bool
}

// act does an action to the record that a request names.
func (s Service) act(ctx context.Context, caller auth.Caller, req request, do action) (*musterv1.Instance, error) {
	options, etags := Options{ValidateOnly: req.GetValidateOnly()}, []string{req.GetEtag()}
	if r, ok := req.(interface{ GetForce() bool }); ok {
		options.Force = r.GetForce()
	}
	if r, ok := req.(*musterv1.UpdateInstanceRequest); ok {
		etags = append(etags, r.Instance.GetEtag())
	}
	if r, ok := req.(*musterv1.ApproveInstanceRequest); ok {
		options.IPFrom, options.isApproval = r.IpFrom, true
	}
	return s.writeOne(ctx, caller, options, func(p *Plan) (inventory.Edit, error) {
		old, err := p.Records.Target(caller, req.GetRef(), etags...)
		if err != nil {
			return inventory.Edit{}, err
		}
		return do(p, old)
	})
}

// Create registers a machine.
func (s Service) Create(ctx context.Context, caller auth.Caller, req *musterv1.CreateInstanceRequest) (*musterv1.Instance, error) {
	in, err := record.Normalize(req.Instance)
	if err != nil {
		return nil, err
	}
	options := Options{Force: req.Force, ValidateOnly: req.ValidateOnly, IPFrom: req.IpFrom}
	return s.writeOne(ctx, caller, options, func(p *Plan) (inventory.Edit, error) {
		e := inventory.Creation(in.CloneVT())
		return e, p.allocate(e.Next)
	})
}

// Put creates a record, or writes to it. With a source it is declarative.
func (s Service) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutInstanceRequest) (*musterv1.Instance, error) {
	if req.Instance == nil {
		return nil, refusal.OfField(refusal.Invalid, "instance", "is required; send the record as the body")
	}
	values, err := record.NormalizePartial(req.Instance)
	if err != nil {
		return nil, err
	}
	// A record that was read and is sent back names its source too. But it has everybody's values, which that source must not
	// come to own.
	isSource := values.Source != "" && req.Instance.CreateTime == nil
	w := Write{Values: values, Reorder: true, FromSource: isSource, Declarative: isSource}
	options := Options{Force: req.Force, Confirm: req.Confirm, ValidateOnly: req.ValidateOnly, IPFrom: req.IpFrom}
	if isSource {
		options.Source = values.Source
	}
	return s.writeOne(ctx, caller, options, func(p *Plan) (e inventory.Edit, _ error) {
		old, err := p.Records.Lookup(caller, req.Ref)
		if missing, ok := errors.AsType[*refusal.Error](err); ok && missing.Kind == refusal.NotFound {
			return putNew(p, req, w)
		}
		switch {
		case err != nil:
			return e, err
		case old.Retired():
			return e, inventory.RetiredError(caller, old)
		case values.Name != "" && values.Name != old.Name:
			return e, refusal.OfField(refusal.Invalid, "name", "%s differs from the record's name, %s; rename with PATCH",
				refusal.Quote(values.Name), old.Name)
		case old.State == record.Pending && len(req.IpFrom) > 0:
			return e, refusal.OfField(refusal.WrongState, "ipFrom", "%s is pending; give ipFrom when you approve it", old.Name)
		}
		if err := old.CheckEtags(req.Etag, req.Instance.Etag); err != nil {
			return e, err
		}
		w.Keeps = p.allocates
		e, err = w.Update(old)
		if err != nil {
			return e, err
		}
		return e, p.allocate(e.Next)
	})
}

func putNew(p *Plan, req *musterv1.PutInstanceRequest, w Write) (e inventory.Edit, _ error) {
	if req.Etag != "" || req.Instance.Etag != "" {
		return e, refusal.OfField(refusal.Stale, "etag", "there is no machine %s; leave the etag out to create it", refusal.Quote(req.Ref))
	}
	in := w.Values.CloneVT()
	in.Name = cmp.Or(in.Name, req.Ref)
	in, err := record.Normalize(in)
	if err != nil {
		return e, err
	}
	if in.Name != record.FoldName(req.Ref) && (in.Id == "" || record.Fold(in.Id) != record.Fold(req.Ref)) {
		return e, refusal.OfField(refusal.Invalid, "name", "%s differs from %s in the path; make them equal, or give the latter as id",
			in.Name, refusal.Quote(req.Ref))
	}
	w.Values = in
	e = w.Create()
	e.Next.Cluster = cmp.Or(in.Cluster, p.Caller.Clusters.Single())
	return e, cmp.Or(p.Records.CheckNotRevived(p.Caller, e.Next), p.allocate(e.Next))
}

// Update writes to an existing record.
func (s Service) Update(ctx context.Context, caller auth.Caller, req *musterv1.UpdateInstanceRequest) (_ *musterv1.Instance, err error) {
	var do action
	if mask := req.UpdateMask.GetPaths(); len(mask) > 0 {
		do, err = replaceFields(req.Instance, mask)
	} else {
		do, err = set(req.Instance, req.Clear)
	}
	if err != nil {
		return nil, err
	}
	return s.act(ctx, caller, req, do)
}

// Move gives a machine to another cluster.
func (s Service) Move(ctx context.Context, caller auth.Caller, req *musterv1.MoveInstanceRequest) (*musterv1.Instance, error) {
	do, err := move(req.Cluster)
	if err != nil {
		return nil, err
	}
	return s.act(ctx, caller, req, do)
}

// Approve puts a pending machine into service.
func (s Service) Approve(ctx context.Context, caller auth.Caller, req *musterv1.ApproveInstanceRequest) (*musterv1.Instance, error) {
	do, err := approve(req)
	if err != nil {
		return nil, err
	}
	return s.act(ctx, caller, req, do)
}

// Retire marks a machine as gone. Doing it again changes nothing.
func (s Service) Retire(ctx context.Context, caller auth.Caller, req *musterv1.RetireInstanceRequest) (*musterv1.Instance, error) {
	return s.act(ctx, caller, req, retire)
}

// Reinstate returns a retired machine to service, if what it held is still free.
func (s Service) Reinstate(ctx context.Context, caller auth.Caller, req *musterv1.ReinstateInstanceRequest) (*musterv1.Instance, error) {
	return s.act(ctx, caller, req, reinstate)
}

// Purge erases a retired or pending record, with its history.
func (s Service) Purge(ctx context.Context, caller auth.Caller, req *musterv1.PurgeInstanceRequest) (*musterv1.Instance, error) {
	return s.act(ctx, caller, req, purge)
}

// Confirm says that a restored record is right.
func (s Service) Confirm(ctx context.Context, caller auth.Caller, req *musterv1.ConfirmInstanceRequest) (*musterv1.Instance, error) {
	return s.act(ctx, caller, req, confirm)
}
