// Package profile has the commands for boot profiles.
package profile

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type profile = musterv1.BootProfile

var profiles = resource.Kind[*profile, *musterv1.ListBootProfilesResponse]{
	Name: "profile",
	Help: resource.Help{
		Group: "Manage the files that booting machines are given",
		Set:   "Create a profile, or replace some of its files",
		SetExample: "  muster profile set default --user-data worker.yaml\n" +
			"  muster profile set worker --template --user-data worker.yaml --ipxe worker.ipxe --generate-network-config",
		Get:    "Show a profile's files",
		List:   "List the profiles",
		Delete: "Erase a profile",
	},
	AddSetFlags:  addSetFlags,
	NothingToSet: "give --user-data, --vendor-data or --network-config, or another flag",

	Header: []string{"NAME"},
	Row:    func(p *profile) []string { return []string{p.Name} },
	Items:  (*musterv1.ListBootProfilesResponse).GetBootProfiles,

	Get: func(ctx context.Context, s *session.Session, name string) (*profile, error) {
		return s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session) (*musterv1.ListBootProfilesResponse, error) {
		return session.AllPages(ctx, s.ListBootProfiles, new(musterv1.ListBootProfilesRequest))
	},
	Put: func(ctx context.Context, s *session.Session, name string, p *profile, dryRun bool) (*profile, error) {
		// Without a mask, an empty file would keep its stored value.
		mask := &fieldmaskpb.FieldMask{Paths: []string{
			"user_data", "vendor_data", "network_config", "ipxe", "template", "generate_network_config", "cluster",
		}}
		req := &musterv1.PutBootProfileRequest{Ref: name, Profile: p, UpdateMask: mask, Etag: p.Etag, ValidateOnly: dryRun}
		return s.PutBootProfile(ctx, req)
	},
	Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*profile, error) {
		return s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: name, ValidateOnly: dryRun})
	},
}

// Command returns muster profile.
func Command() *cobra.Command {
	cmd := profiles.Command()
	cmd.AddCommand(renderCommand())
	return cmd
}
