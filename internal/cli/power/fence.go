package power

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/wait"
	"github.com/muster-ccm/muster/internal/cli/write"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FenceCommand returns muster fence.
func FenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fence NAME|ID --reason TEXT",
		Short: "Give your word that a machine is dead, so that its pods and volumes are released",
		Long: `It is for a machine whose BMC cannot say that it is off. Unplug the machine first: if
it still runs, two pods may write to one volume. The shim gives its Node the
out-of-service taint, unless its kubelet still renews its Lease. The fence ends when
the Node is Ready again.`,
		Example: `  muster fence r12-n07 --reason 'burnt power supply; both cables pulled'
  muster fence r12-n07 --withdraw`,
	}
	withdraw := cmd.Flags().Bool("withdraw", false, "take the word back, unless the Node has the taint already")
	timeout := cmd.Flags().Duration("timeout", 3*time.Minute, "how long to wait for the taint; 0 does not wait")
	o := write.AddFlags(cmd)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if *timeout < 0 {
			return errors.New("--timeout cannot be negative")
		}
		req := &musterv1.FenceInstanceRequest{Ref: refs[0], Reason: s.Reason, Withdraw: *withdraw, ValidateOnly: o.DryRun}
		if !o.DryRun && !*withdraw && o.MayAsk() {
			if err := confirmFence(ctx, s, cmd, req); err != nil {
				return err
			}
		}
		in, err := s.FenceInstance(ctx, req)
		if err != nil {
			return err
		}
		outcome := "fenced"
		if *withdraw {
			outcome = "is not fenced"
		}
		err = s.PrintOutcomes([]*musterv1.Instance{in}, true, outcome, o.DryRun)
		if err != nil || o.DryRun || *withdraw || *timeout == 0 {
			return err
		}
		return wait.UntilOutOfService(ctx, s, in, *timeout)
	})
}

// confirmFence also pins the request to the record that it has asked about.
func confirmFence(ctx context.Context, s *session.Session, cmd *cobra.Command, req *musterv1.FenceInstanceRequest) error {
	in, err := s.FenceInstance(ctx, &musterv1.FenceInstanceRequest{Ref: req.Ref, Reason: req.Reason, ValidateOnly: true})
	if err != nil {
		return err
	}
	req.Ref, req.Etag = in.Id, in.Etag
	s.Note(fmt.Sprintf("This will release the pods and volumes of the Node %s. If %s still runs, their data may be corrupted.",
		in.Node.GetName(), in.Name))
	return output.Ask(ctx, cmd)
}
