// Package profile keeps boot profiles: the files that a booting machine is given.
package profile

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// The names that have a meaning.
const (
	Default   = "default"   // for a record that names no profile
	Discovery = "discovery" // for a machine that has no record
)

// In the store:
//
//	profiles  name → musterv1.BootProfile
const bucket store.Bucket = "profiles"

// Schema is what the ledger must be opened with.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table { return table{} }}

type table map[string]*musterv1.BootProfile

func (t table) Fork() ledger.Table { return maps.Clone(t) }

func (t table) Apply(name string, value []byte) error {
	if delete(t, name); len(value) == 0 {
		return nil
	}
	t[name] = new(musterv1.BootProfile)
	return proto.Unmarshal(value, t[name])
}

func lookup(s *ledger.Snapshot, name string) (*musterv1.BootProfile, error) {
	if p := s.Table(bucket).(table)[name]; p != nil {
		return p, nil
	}
	return nil, refusal.New(refusal.NotFound, "there is no boot profile %s; make it with muster profile set", refusal.Quote(name))
}

// Profiles reads and changes those in a ledger that was opened with Schema.
type Profiles struct{ Ledger *ledger.Ledger }

// Get returns one profile, which must not be changed.
func (p Profiles) Get(ctx context.Context, name string) (*musterv1.BootProfile, error) {
	s, err := p.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return lookup(s, name)
}

// List returns the profiles' names.
func (p Profiles) List(ctx context.Context) (*musterv1.ListBootProfilesResponse, error) {
	s, err := p.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	list := new(musterv1.ListBootProfilesResponse)
	for _, name := range slices.Sorted(maps.Keys(s.Table(bucket).(table))) {
		list.BootProfiles = append(list.BootProfiles, &musterv1.BootProfile{Name: name})
	}
	return list, nil
}

// Put creates or replaces a profile.
func (p Profiles) Put(ctx context.Context, req *musterv1.PutBootProfileRequest) (*musterv1.BootProfile, error) {
	switch {
	case req.Ref == "" || len(content.IsLabelValue(req.Ref)) > 0:
		return nil, refusal.OfField(refusal.Invalid, "name", "%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(req.Ref))
	case req.Profile == nil:
		return nil, refusal.OfField(refusal.Invalid, "profile", `is required; send a body such as {"userData": "#cloud-config\n"}`)
	case req.Profile.Name != "" && req.Profile.Name != req.Ref:
		return nil, refusal.OfField(refusal.Invalid, "name", "differs from the one in the path; leave it out")
	}
	profile := proto.CloneOf(req.Profile)
	profile.Name = req.Ref
	return profile, p.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		old, _ := lookup(s, req.Ref)
		next := wire.KeepUnknown(profile, old)
		if req.ValidateOnly || proto.Equal(old, next) {
			return nil, nil
		}
		value, err := proto.Marshal(next)
		return []store.Op{{Bucket: bucket, Key: req.Ref, Value: value}}, err
	})
}

// Delete erases a profile.
func (p Profiles) Delete(ctx context.Context, req *musterv1.DeleteBootProfileRequest) (*musterv1.BootProfile, error) {
	var old *musterv1.BootProfile
	err := p.Ledger.Write(ctx, func(s *ledger.Snapshot) (_ []store.Op, err error) {
		if old, err = lookup(s, req.Ref); err != nil || req.ValidateOnly {
			return nil, err
		}
		return []store.Op{{Bucket: bucket, Key: req.Ref}}, nil
	})
	if err != nil {
		return nil, err
	}
	return old, nil
}
