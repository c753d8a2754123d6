// Package profile has the commands for boot profiles.
package profile

import (
	"context"

	"github.com/spf13/cobra"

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
	AddSetFlags:  addProfileFlags,
	ReadSetFlags: readProfileFlags,

	Header: []string{"NAME"}, // scripts read this table
	Row:    func(p *profile) []string { return []string{p.Name} },
	Items:  (*musterv1.ListBootProfilesResponse).GetBootProfiles,

	Get: func(ctx context.Context, s *session.Session, name string) (*profile, error) {
		return s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session, pageToken string) (*musterv1.ListBootProfilesResponse, error) {
		return s.ListBootProfiles(ctx, &musterv1.ListBootProfilesRequest{PageToken: pageToken})
	},
	Put: func(ctx context.Context, s *session.Session, name string, p *profile, dryRun bool) (*profile, error) {
		if (p.GetTemplate() || p.GetGenerateNetworkConfig() || p.GetIpxe()+p.Cluster != "") && s.IsOldDaemon(ctx) {
			return nil, s.TooOldError()
		}
		req := &musterv1.PutBootProfileRequest{Ref: name, Profile: p, Etag: p.Etag, ValidateOnly: dryRun}
		return s.PutBootProfile(ctx, req)
	},
	Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*profile, error) {
		return s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: name, ValidateOnly: dryRun})
	},
}

func Command() *cobra.Command {
	cmd := profiles.Command()
	cmd.AddCommand(renderCommand())
	return cmd
}
