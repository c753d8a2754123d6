// Package profile has the commands for boot profiles.
package profile

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	bootprofile "github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/manifest"
	"github.com/muster-ccm/muster/internal/text/duration"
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
	NothingToSet: "give --ipxe, --user-data, --vendor-data or --network-config, or another flag",
	Summary:      bootprofile.Table.Summary,

	Header: []string{"NAME"},
	Row:    func(p *profile) []string { return []string{p.Name} },
	Items:  (*musterv1.ListBootProfilesResponse).GetBootProfiles,

	Get: func(ctx context.Context, s *session.Session, name string) (*profile, error) {
		if err := keepFilesPrivate(s); err != nil {
			return nil, err
		}
		return s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session) (*musterv1.ListBootProfilesResponse, error) {
		return session.AllPages(ctx, s.ListBootProfiles, new(musterv1.ListBootProfilesRequest))
	},
	Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*profile, error) {
		if err := keepFilesPrivate(s); err != nil {
			return nil, err
		}
		return s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: name, ValidateOnly: dryRun})
	},
}

// keepFilesPrivate is for get, set and delete. In JSON and YAML they print the files, which may hold secrets.
func keepFilesPrivate(s *session.Session) error {
	if !s.ForPrograms() {
		return nil
	}
	return s.MakePrivate()
}

// Command returns muster profile.
func Command() *cobra.Command {
	kind, force := profiles, false
	kind.AddSetFlags = func(f *resource.Flags[*profile]) {
		addSetFlags(f)
		f.BoolVar(&force, "force", false, "turn --every-boot on even if machines that have Nodes get the profile")
	}
	kind.Put = func(ctx context.Context, s *session.Session, name string, p *profile, dryRun bool) (*profile, error) {
		// Without a mask, an empty file would keep its stored value.
		mask := &fieldmaskpb.FieldMask{Paths: []string{
			"user_data", "vendor_data", "network_config", "ipxe", "template", "generate_network_config", "cluster",
			"every_boot", "install_timeout",
		}}
		return s.PutBootProfile(ctx, &musterv1.PutBootProfileRequest{
			Ref: name, Profile: p, UpdateMask: mask, Etag: p.Etag, Force: force, ValidateOnly: dryRun,
		})
	}
	cmd := kind.Command()
	cmd.AddCommand(renderCommand())
	return cmd
}

func addSetFlags(f *resource.Flags[*profile]) {
	for _, file := range bootprofile.Files {
		resource.Parsed(f, f.String, file.Name, "the `file` to serve as "+file.Name+"; /dev/null removes it",
			manifest.ReadProfileFile, file.Set)
	}
	resource.Field(f, f.Bool, "template", "fill in the files for each machine, as Go templates",
		func(p *profile, v bool) { p.Template = &v })
	resource.Field(f, f.Bool, "generate-network-config", "make network-config from each machine's record and its subnets",
		func(p *profile, v bool) { p.GenerateNetworkConfig = &v })
	resource.Field(f, f.Bool, "every-boot", "serve it at every boot, for machines without a disk; an installer would erase them each time",
		func(p *profile, v bool) { p.EveryBoot = &v })
	resource.Parsed(f, f.String, "install-timeout", "the `duration` after which an installation has failed (default 1h)",
		duration.Parse, func(p *profile, v time.Duration) { p.InstallTimeout = durationpb.New(v) })
	resource.Parsed(f, f.String, "cluster", "give the profile only to this `cluster`'s machines",
		resource.ParseCluster, func(p *profile, v string) { p.Cluster = v })
}

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "render MACHINE [user-data|meta-data|vendor-data|network-config|ipxe]",
		Short:   "Print a file as a machine would get it, with placeholders for its secrets",
		Example: "  muster profile render r12-n07\n  muster profile render r12-n07 network-config",
	}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		if err := s.MakePrivate(); err != nil {
			return err
		}
		in, err := selection.Identify(ctx, s, args[0])
		if err != nil {
			return err
		}
		file, err := s.RenderBootFile(ctx, &musterv1.RenderBootFileRequest{Ref: in.Id, File: strings.Join(args[1:], "")})
		if err != nil {
			return err
		}
		if file.Profile == "" {
			s.Note("note: " + in.Name + " names no boot profile, and there is none called default")
		}
		if s.ForPrograms() {
			return s.PrintMessage(file)
		}
		_, err = io.WriteString(s.Out, file.Content)
		return err
	})
}
