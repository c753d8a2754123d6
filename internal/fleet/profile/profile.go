// Package profile keeps boot profiles: the files that a booting machine is given.
package profile

import (
	"context"
	"math"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The names that have a meaning.
const (
	Default   = "default"   // for a record that names no profile
	Discovery = "discovery" // for a machine that has no record
)

// Table holds the profiles.
var Table = table.Table[*musterv1.BootProfile]{
	Bucket: "profiles", Noun: "boot profile", Command: "muster profile",
	// The files may be large, and may hold secrets.
	Summary: func(p *musterv1.BootProfile) *musterv1.BootProfile {
		return &musterv1.BootProfile{Name: p.Name, Etag: p.Etag}
	},
	// Earlier clients do not ask for a next page.
	DefaultPageSize: math.MaxInt,
	// Earlier scripts send a profile back as they once read it, and were never refused.
	IgnoreEtagInBody: true,
}

// Profiles answers requests about the profiles in a ledger.
type Profiles struct{ Ledger *ledger.Ledger }

// Get returns one profile.
func (p Profiles) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetBootProfileRequest) (*musterv1.BootProfile, error) {
	return Table.Get(ctx, p.Ledger, caller, req.Ref)
}

// List returns the profiles without their files.
func (p Profiles) List(ctx context.Context, caller auth.Caller, req *musterv1.ListBootProfilesRequest) (*musterv1.ListBootProfilesResponse, error) {
	profiles, next, err := Table.List(ctx, p.Ledger, caller, req)
	return &musterv1.ListBootProfilesResponse{BootProfiles: profiles, NextPageToken: next}, err
}

// Put creates or replaces a profile.
func (p Profiles) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutBootProfileRequest) (*musterv1.BootProfile, error) {
	return Table.Put(ctx, p.Ledger, caller, req, req.Profile)
}

// Delete erases a profile.
func (p Profiles) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteBootProfileRequest) (*musterv1.BootProfile, error) {
	return Table.Delete(ctx, p.Ledger, caller, req)
}
