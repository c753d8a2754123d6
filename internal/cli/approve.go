package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME|ID...",
		Short: "Put machines that have enrolled into service",
		Example: `  muster approve ubuntu-3f9a1c0b --name r12-n07
  muster approve r12-n07-7d2e4a61 --replaces r12-n07
  muster approve --zone fra-a`,
	}
	name := cmd.Flags().String("name", "", "a new name for the machine")
	replaces := cmd.Flags().String("replaces", "", "give its hardware to this existing `record` instead, such as after a repair")
	b := newBatch(cmd, batchOptions{firstRelease: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		if (cmd.Flags().Changed("name") || cmd.Flags().Changed("replaces")) && (len(refs) != 1 || *name+*replaces == "") {
			return errors.New("--name and --replaces take a value, and go with one machine")
		}
		if len(b.filters) > 0 {
			b.filters["state"] = cmp.Or(b.filters["state"], "pending")
		}
		return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			in, err := s.ApproveInstance(ctx, &musterv1.ApproveInstanceRequest{
				Ref: old.Id, Name: *name, Replaces: *replaces, Etag: old.Etag, ValidateOnly: dryRun,
			})
			if *replaces != "" {
				return in, "has the hardware of " + old.Name, err
			}
			return in, outcomeOf(old, in, "approved"), err
		})
	})
}
