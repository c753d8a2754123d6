// Package machine has the commands that read and change machines' records.
package machine

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// AddCommand returns muster add.
func AddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Register a machine",
		Example: `  muster add r12-n07 --ip 192.0.2.7 --zone fra-a
  muster add r12-n08 --ip 192.0.2.8,2001:db8::8 --label example.com/gpu=a100 --taint dedicated=ml:NoSchedule`,
	}
	addFieldFlags(cmd.Flags())
	id := cmd.Flags().String("id", "", "a permanent id, such as an asset tag (default: generated)")
	dryRun := session.AddDryRunFlag(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		ips, _ := cmd.Flags().GetStringSlice("ip")
		if cmd.Flags().Changed("ip") && len(ips) == 0 {
			return errors.New("--ip is empty; give an address, or leave the flag out")
		}
		in := &musterv1.Instance{Name: args[0], Id: *id}
		if _, err := readFieldFlags(cmd.Flags(), in); err != nil {
			return err
		}
		in, err := s.CreateInstance(ctx, &musterv1.CreateInstanceRequest{Instance: in, ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		s.NoteWarning(in)
		s.WarnAtEnd(in.Warnings...)
		return s.PrintOutcome("instance", in, "created", *dryRun)
	})
}
