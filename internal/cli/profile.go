package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/settings"
	bootprofile "github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type profile = musterv1.BootProfile

var profiles = resource[*profile, *musterv1.ListBootProfilesResponse]{
	name: "profile",
	help: resourceHelp{
		group: "Manage the files that booting machines are given",
		set:   "Create a profile, or replace some of its files",
		setExample: "  muster profile set default --user-data worker.yaml\n" +
			"  muster profile set worker --template --user-data worker.yaml --ipxe worker.ipxe --generate-network-config",
		get:    "Show a profile's files",
		list:   "List the profiles",
		delete: "Erase a profile",
	},
	addSetFlags:  addProfileFlags,
	readSetFlags: readProfileFlags,

	header: []string{"NAME"}, // scripts read this table
	row:    func(p *profile) []string { return []string{p.Name} },
	items:  (*musterv1.ListBootProfilesResponse).GetBootProfiles,

	get: func(ctx context.Context, s *session, name string) (*profile, error) {
		return s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: name})
	},
	list: func(ctx context.Context, s *session, pageToken string) (*musterv1.ListBootProfilesResponse, error) {
		return s.ListBootProfiles(ctx, &musterv1.ListBootProfilesRequest{PageToken: pageToken})
	},
	put: func(ctx context.Context, s *session, name string, p *profile, dryRun bool) (*profile, error) {
		if (p.GetTemplate() || p.GetGenerateNetworkConfig() || p.GetIpxe()+p.Cluster != "") && s.isOldDaemon(ctx) {
			return nil, s.tooOldError()
		}
		req := &musterv1.PutBootProfileRequest{Ref: name, Profile: p, Etag: p.Etag, ValidateOnly: dryRun}
		return s.PutBootProfile(ctx, req)
	},
	delete: func(ctx context.Context, s *session, name string, dryRun bool) (*profile, error) {
		return s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: name, ValidateOnly: dryRun})
	},
}

// profileLimit is the size of the largest request that the daemon takes.
var profileLimit = bounded.Limit{Bytes: 1 << 20, Advice: "have the machine fetch the large parts from a web server"}

func addProfileFlags(flags *pflag.FlagSet) {
	for _, f := range bootprofile.Files {
		flags.String(f.Name, "", "the `file` to serve as "+f.Name+"; /dev/null removes it")
	}
	flags.Bool("template", false, "fill in the files for each machine, as Go templates")
	flags.Bool("generate-network-config", false, "make network-config from each machine's record and its subnets")
	flags.String("cluster", "", "give the profile only to this `cluster`'s machines")
}

// readProfileFlags reads the files that the flags name, and returns an edit that puts them into a profile.
func readProfileFlags(flags *pflag.FlagSet) (func(*profile), error) {
	edits := flagEdits[*profile]{flags: flags}
	for _, f := range bootprofile.Files {
		if !flags.Changed(f.Name) {
			continue
		}
		path := flags.Lookup(f.Name).Value.String()
		data, err := profileLimit.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if !utf8.Valid(data) {
			return nil, fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", path)
		}
		edits.ifGiven(f.Name, func(p *profile) { f.Set(p, string(data)) }, nil)
	}
	template, err := flags.GetBool("template")
	edits.ifGiven("template", func(p *profile) { p.Template = &template }, err)
	generate, err := flags.GetBool("generate-network-config")
	edits.ifGiven("generate-network-config", func(p *profile) { p.GenerateNetworkConfig = &generate }, err)
	cluster, err := readClusterFlag(flags)
	edits.ifGiven("cluster", func(p *profile) { p.Cluster = cluster }, err)
	return edits.result("give --user-data, --vendor-data or --network-config, or another flag")
}

func profileCommand() *cobra.Command {
	cmd := profiles.command()
	cmd.AddCommand(renderCommand())
	return cmd
}

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "render MACHINE [user-data|meta-data|vendor-data|network-config|ipxe]",
		Short:   "Print a file as a machine would get it",
		Example: "  muster profile render r12-n07\n  muster profile render r12-n07 network-config",
		Args:    settings.Arguments(1, 2),
	}
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		in, err := s.identify(ctx, args[0])
		if err != nil {
			return err
		}
		file, err := s.RenderBootFile(ctx, &musterv1.RenderBootFileRequest{Ref: in.Id, File: strings.Join(args[1:], "")})
		if err != nil {
			return err
		}
		if file.Profile == "" {
			s.note("note: " + in.Name + " names no boot profile, and there is none called default")
		}
		if s.forPrograms() {
			return s.printMessage(file)
		}
		_, err = io.WriteString(s.out, file.Content)
		return err
	})
}
