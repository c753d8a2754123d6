package machine

import (
	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ConfirmCommand returns muster confirm.
func ConfirmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm NAME|ID...",
		Short: "Say that restored records are right, so that their frozen Nodes follow them again",
		Long: `Say that restored records are right, so that their frozen Nodes follow them again.

After a restore, the shim freezes each Node that has followed a newer record.
Check the record first: the Node gets its labels, taints and addresses, and muster
undo cannot take a confirmation back.`,
		Example: `  muster confirm r12-n07
  muster confirm --cluster prod --reason 'restored the backup of Monday'`,
	}
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_ConfirmRestored_{ConfirmRestored: new(musterv1.EditInstancesRequest_ConfirmRestored)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "confirmed")
}
