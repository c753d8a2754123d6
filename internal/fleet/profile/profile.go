// Package profile keeps boot profiles: the files that a booting machine is given.
package profile

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The names that have a meaning.
const (
	Default   = "default"   // for a record that names no profile
	Discovery = "discovery" // for a machine that has no record
)

const maxInstallTimeout = 24 * time.Hour

type profile = musterv1.BootProfile

// A File is one of a profile's files.
type File struct {
	Name, field string
	Get         func(*musterv1.BootProfile) string
	Set         func(*musterv1.BootProfile, string)
}

// Files lists them all. meta-data is not among them, because it is made from the record.
var Files = []File{
	{UserData, "userData", (*profile).GetUserData, func(p *profile, text string) { p.UserData = text }},
	{"vendor-data", "vendorData", (*profile).GetVendorData, func(p *profile, text string) { p.VendorData = text }},
	{networkConfig, "networkConfig", (*profile).GetNetworkConfig, func(p *profile, text string) { p.NetworkConfig = text }},
	{render.IPXE, "ipxe", (*profile).GetIpxe, func(p *profile, text string) { p.Ipxe = &text }},
}

// Table holds the profiles.
var Table = table.Table[*musterv1.BootProfile]{
	Bucket: "profiles", Noun: "boot profile", Command: "muster profile",
	// The files may be large, and may hold secrets.
	Summary: func(p *musterv1.BootProfile) *musterv1.BootProfile {
		return &musterv1.BootProfile{
			Name: p.Name, Etag: p.Etag, Cluster: p.Cluster, Template: p.Template, GenerateNetworkConfig: p.GenerateNetworkConfig,
			EveryBoot: p.EveryBoot, InstallTimeout: p.InstallTimeout,
		}
	},
	Sees:     func(caller auth.Caller, p *musterv1.BootProfile) bool { return caller.Owns(p.Cluster) },
	CheckPut: checkPut,
}

// rows reads the profiles without a caller.
var rows = table.NewRows[*profile](Table.Bucket)

func checkPut(_ *ledger.Snapshot, old, next *musterv1.BootProfile) error {
	var bad refusal.Fields
	checkHoldsNoToken(&bad, old, next)
	if next.Cluster != "" && (next.Name == Default || next.Name == Discovery) {
		bad.Add("cluster", "the profile %s serves every cluster, so it cannot belong to one; choose another name", next.Name)
	}
	if next.GetGenerateNetworkConfig() && next.NetworkConfig != "" {
		bad.Add("generateNetworkConfig", "cannot be set together with a network-config file; remove one of them")
	}
	if next.GetGenerateNetworkConfig() && next.Name == Discovery {
		bad.Add("generateNetworkConfig", "needs a record, which the machines that get discovery lack; leave it out")
	}
	if timeout := next.InstallTimeout.AsDuration(); timeout < 0 || timeout > maxInstallTimeout {
		bad.Add("installTimeout", "%v is not between 0 and %v; a join token lasts as long", timeout, maxInstallTimeout)
	}
	if next.GetTemplate() {
		checkTemplates(&bad, next)
	}
	return bad.Err(refusal.Invalid)
}

func checkTemplates(bad *refusal.Fields, next *profile) {
	for _, f := range Files {
		if err := render.Check(f.Name, f.Get(next)); err != nil {
			bad.Add(f.field, "it is not a valid template: %v", err)
		}
		if next.GetEveryBoot() && render.UsesDisk(f.Name, f.Get(next)) {
			bad.Add("everyBoot", "does not go with .Disk, which %s uses: the disk would be erased at every boot; remove one of them", f.Name)
		}
	}
}

// WithoutStoredText returns the error of a write that a viewer may have previewed. A template's error quotes its file, so
// the error keeps only what is about the files that the write has given.
func WithoutStoredText(err error, given *musterv1.BootProfile) error {
	r, isRefusal := errors.AsType[*refusal.Error](err)
	if !isRefusal || given == nil || len(r.Fields) == 0 {
		return err
	}
	var bad refusal.Fields
	for _, field := range r.Fields {
		if slices.ContainsFunc(Files, func(f File) bool { return f.field == field.Path && f.Get(given) == "" }) {
			field.Problem = "the stored file is not a valid template; give the file too, to see why"
		}
		bad.Add(field.Path, "%s", field.Problem)
	}
	return bad.Err(r.Kind)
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

// Delete erases a profile.
func (p Profiles) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteBootProfileRequest) (*musterv1.BootProfile, error) {
	deleted, err := Table.Delete(ctx, p.Ledger, caller, req)
	if err != nil {
		return nil, err
	}
	return withWarning(p.Ledger.Latest(), caller, deleted, func(*inventory.Record) bool { return true }), nil
}

// A record may name a profile that is made later, so these are warnings and not refusals.

// Warning says why a machine cannot have the profile that its record names. It is nil if it can.
func Warning(s *ledger.Snapshot, in *musterv1.Instance) *string {
	if _, err := Of(s, in); err != nil && in.State != record.Retired {
		return new("it will wait for its boot data, because " + err.Error())
	}
	return nil
}

// withWarning returns a profile with a warning about the machines that name it, and have lost it.
func withWarning(s *ledger.Snapshot, caller auth.Caller, p *musterv1.BootProfile, hasLostIt func(*inventory.Record) bool) *musterv1.BootProfile {
	var names []string
	for e := range inventory.IndexOf(s).Unsorted() {
		if e.BootProfile == p.Name && e.Live() && caller.Sees(e.Cluster) && hasLostIt(e.Record()) {
			names = append(names, e.Name)
		}
	}
	if len(names) == 0 {
		return p
	}
	slices.Sort(names)
	p = proto.CloneOf(p)
	p.Warning = new("these machines name it and cannot have it, so they will wait for their boot data: " + words.FirstN(names))
	return p
}
