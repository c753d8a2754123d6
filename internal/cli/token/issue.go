package token

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/duration"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func createCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create [NAME] --role ROLE | --grant ROLE[:CLUSTER]...",
		Short: "Create a token, and print its secret, which is shown only once",
		Long: `-o cloud-config prints a whole file with the daemon's address, its CA and the
secret. It suits both muster-ccm's --cloud-config and muster's --config.`,
		Example: `  muster token create netbox-sync --role editor --ttl 90d > netbox.token
  muster token create gpu-team --grant operator:gpu --grant viewer
  muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml`,
	}
	flags, in := cmd.Flags(), new(musterv1.Token)
	flags.StringVar(&in.Role, "role", "", strings.Join(auth.Roles, ", "))
	flags.StringVar(&in.Cluster, "cluster", "", "confine the token to this cluster")
	flags.StringSliceVar(&in.Grants, "grant", nil, "`ROLE[:CLUSTER]`, in place of --role and --cluster; repeat it for several")
	flags.StringVar(&in.Region, "region", "", "for enroll and boot: the region of the machines that enrol")
	flags.StringVar(&in.Zone, "zone", "", "for enroll and boot: their zone")
	flags.StringVar(&in.Rack, "rack", "", "for enroll and boot: their rack")
	flags.StringVar(&in.BootProfile, "boot-profile", "", "for enroll and boot: the boot profile of those that are new")
	flags.BoolVar(&in.AutoApprove, "auto-approve", false, "for enroll: make new machines active at once")
	flags.StringVar(&in.Instance, "instance", "", "for boot: the one machine whose data it may read")
	flags.BoolVar(&in.Scale, "scale", false, "for ccm: let the shim switch the members of its cluster's machine pools")
	addDurationFlag(flags, &in.Ttl, "ttl", "the `duration` for which the token works, such as 12h or 90d (default: for ever)")
	secret := addSecretOutputFlags(flags)
	session.AddReasonFlag(flags) // it writes, though it has no --dry-run
	settings.RefuseEmpty(flags, "name one, or leave it out for a token without that limit", "cluster", "instance")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		in.Name = strings.Join(args, "")
		if err := secret.prepare(ctx, s); err != nil {
			return err
		}
		t, err := s.CreateToken(ctx, &musterv1.CreateTokenRequest{Token: in})
		if err != nil {
			return err
		}
		fmt.Fprintf(s.Notes, "token/%s created\n", t.Name)
		if in.Ttl == nil && t.ExpireTime != nil {
			s.Note("note: it ends at " + output.TimeText(t.ExpireTime) + ", with the token that made it")
		}
		if t.Role == auth.CCM && t.Cluster == "" {
			fmt.Fprintln(s.Notes, "warning: without --cluster this token can watch every cluster's records, "+
				"and its shim serves only those that have no cluster")
		}
		if err := secret.print(s, t); err != nil {
			return fmt.Errorf("%w; the secret is lost, so run: muster token revoke %s", err, t.Name)
		}
		return nil
	})
}

func rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a token a new secret; the old one works for a grace period",
		Example: `  muster token rotate netbox-sync --ttl 90d > token.new && mv token.new netbox.token
  muster token rotate prod-ccm --grace 7d -o cloud-config > new-cloud-config.yaml
  muster token rotate leaked --grace 0`,
	}
	flags, req := cmd.Flags(), new(musterv1.RotateTokenRequest)
	addDurationFlag(flags, &req.Grace, "grace", "the `duration` for which the old secret still works, such as 1h or 7d (default: 1d)")
	addDurationFlag(flags, &req.Ttl, "ttl", "make the token expire after this `duration`, such as 90d (default: as before)")
	secret := addSecretOutputFlags(flags)
	dryRun := session.AddDryRunFlag(flags)

	session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		req.Ref, req.ValidateOnly = args[0], *dryRun
		if err := secret.prepare(ctx, s); err != nil {
			return err
		}
		t, err := s.RotateToken(ctx, req)
		if err != nil {
			return err
		}
		if *dryRun {
			s.Note(fmt.Sprintf("The old secret would end at %s.", output.TimeText(t.GraceEndTime)))
			return s.PrintOutcome("token", t, "rotated", true)
		}
		s.Note(fmt.Sprintf("token/%s rotated; the old secret ends at %s", t.Name, output.TimeText(t.GraceEndTime)))
		if t.ExpireTime != nil && req.Ttl == nil {
			s.Note(fmt.Sprintf("The token still expires at %s. To renew it, give --ttl.", output.TimeText(t.ExpireTime)))
		}
		if err := secret.print(s, t); err != nil {
			return fmt.Errorf("%w; the new secret is lost, so rotate the token again", err)
		}
		return nil
	})
	cmd.Long = `Give a token a new secret, and print it. It is shown only once.

The old secret works until the grace period ends. The token keeps its name, its
role and its limits, and also its expiry unless --ttl is given.`
	return cmd
}

// addDurationFlag leaves the field nil unless the flag is given. Unlike pflag's own, it takes days.
func addDurationFlag(flags *pflag.FlagSet, field **durationpb.Duration, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		d, err := duration.Parse(text)
		*field = durationpb.New(d)
		return err
	})
}
