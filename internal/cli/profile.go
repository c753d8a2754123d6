package cli

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// profileLimit is that of a request to the daemon.
var profileLimit = bounded.Limit{Bytes: 1 << 20, Cure: "have the machine fetch the large parts from a web server"}

func profileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile",
		Short: "Manage the files that booting machines are given",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(profileSetCommand(), profileGetCommand(), profileListCommand(), profileDeleteCommand())
	return cmd
}

func profileSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set NAME",
		Short:   "Create a profile, or replace some of its files",
		Example: "  muster profile set default --user-data worker.yaml",
		Args:    settings.Arguments(1, 1),
	}
	files := func(p *musterv1.BootProfile) map[string]*string {
		return map[string]*string{"user-data": &p.UserData, "vendor-data": &p.VendorData, "network-config": &p.NetworkConfig}
	}
	for name := range files(new(musterv1.BootProfile)) {
		cmd.Flags().String(name, "", "the `file` to serve as "+name+"; /dev/null removes it")
	}

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		p, err := s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: args[0]})
		if status.Code(err) == codes.NotFound {
			p = new(musterv1.BootProfile)
		} else if err != nil {
			return err
		}
		err = errors.New("nothing to set; give --user-data, --vendor-data or --network-config")
		for name, content := range files(p) {
			if flag := cmd.Flag(name); flag.Changed {
				var data []byte
				if data, err = profileLimit.ReadFile(flag.Value.String()); err != nil {
					return err
				} else if !utf8.Valid(data) {
					return fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", flag.Value)
				}
				*content = string(data)
			}
		}
		if err == nil {
			p, err = s.PutBootProfile(ctx, &musterv1.PutBootProfileRequest{Ref: args[0], Profile: p})
		}
		return s.profileDone(p, "set", err)
	})
}

func (p printer) profileDone(profile *musterv1.BootProfile, outcome string, err error) error {
	switch {
	case err != nil:
	case p.forPrograms():
		err = p.message(profile)
	default:
		_, err = fmt.Fprintf(p.out, "profile/%s %s\n", profile.Name, outcome)
	}
	return err
}

func profileGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Show a profile's files", Args: settings.Arguments(1, 1)}
	addOutputFlag(cmd.Flags(), formatYAML, formatJSON)
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		p, err := s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: args[0]})
		return s.profileDone(p, "", err)
	})
}

func profileListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the profiles", Args: settings.Arguments(0, 0)}
	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListBootProfiles(ctx, new(musterv1.ListBootProfilesRequest))
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.message(list)
		}
		rows := [][]string{{"NAME"}}
		for _, p := range list.BootProfiles {
			rows = append(rows, []string{p.Name})
		}
		return s.table(rows)
	})
}

func profileDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Erase a profile", Args: settings.Arguments(1, 1)}
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		p, err := s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: args[0]})
		return s.profileDone(p, "deleted", err)
	})
}
