package profile

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type writeRequest interface {
	table.WriteRequest
	GetProfile() *profile
	GetForce() bool
	GetUpdateMask() *fieldmaskpb.FieldMask
}

// Put sets the fields that a request gives, and keeps the others. It creates the profile if there is none.
func (p Profiles) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutBootProfileRequest) (*profile, error) {
	return p.write(ctx, caller, req, true)
}

// Update is Put for a profile that must exist.
func (p Profiles) Update(ctx context.Context, caller auth.Caller, req *musterv1.UpdateBootProfileRequest) (*profile, error) {
	return p.write(ctx, caller, req, false)
}

func (p Profiles) write(ctx context.Context, caller auth.Caller, req writeRequest, mayCreate bool) (*profile, error) {
	given, err := Table.ReadPut(req, req.GetProfile())
	if err != nil {
		return nil, err
	}
	fields, err := givenFields(req)
	if err != nil {
		return nil, err
	}
	stored, err := changelog.Apply(ctx, p.Ledger, caller, req.GetValidateOnly(), func(tx *changelog.Tx) (*profile, error) {
		old, err := Table.Find(tx.Snapshot, caller, given.Name)
		if err != nil && !mayCreate {
			return nil, err
		}
		return PlanPut(tx, overlay(old, given, fields), req.GetForce())
	})
	if err != nil || stored.Cluster == "" {
		return stored, err
	}
	isElsewhere := func(r *inventory.Record) bool { return r.Cluster != stored.Cluster }
	return withWarning(p.Ledger.Latest(), caller, stored, isElsewhere), nil
}

// PlanPut is Table.PlanPut, and without force it gives no Node's machine an installer.
func PlanPut(tx *changelog.Tx, whole *profile, force bool) (*profile, error) {
	old, _ := Table.Find(tx.Snapshot, tx.Caller, whole.Name) // it may be new
	next, err := Table.PlanPut(tx, whole)
	if err != nil || force {
		return next, err
	}
	return next, checkErasesNoNode(tx, old, next)
}

// givenFields returns the fields that a request writes: those of its mask, or else those that its profile has.
func givenFields(req writeRequest) (fields []protoreflect.FieldDescriptor, _ error) {
	body := req.GetProfile().ProtoReflect()
	names := req.GetUpdateMask().GetPaths()
	if len(names) == 0 {
		for field := range body.Range {
			fields = append(fields, field)
		}
		// A profile with an etag was read and sent back whole, so a file that it lacks has been removed.
		if req.GetProfile().Etag != "" {
			for _, f := range Files {
				names = append(names, f.field)
			}
		}
	}
	for _, name := range names {
		field := apijson.Field(body.Descriptor(), name)
		if field == nil {
			return nil, refusal.OfField(refusal.Invalid, "updateMask", "%s is not a field; %s",
				refusal.Quote(name), refusal.Suggest(name, apijson.FieldNames(body.Descriptor())))
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// overlay returns a copy of old, which may be nil, with these fields of given. An empty value is stored as none.
func overlay(old, given *profile, fields []protoreflect.FieldDescriptor) *profile {
	next := new(profile)
	proto.Merge(next, old)
	for _, field := range fields {
		value := given.ProtoReflect().Get(field)
		if !given.ProtoReflect().Has(field) || value.Equal(field.Default()) {
			next.ProtoReflect().Clear(field)
		} else {
			next.ProtoReflect().Set(field, value)
		}
	}
	next.Name, next.Etag, next.Warning = given.Name, given.Etag, nil
	return next
}
