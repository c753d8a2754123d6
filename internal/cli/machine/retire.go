package machine

import (
	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// RetireCommand returns muster retire.
func RetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME|ID...",
		Short: "Mark machines as gone, which lets their Nodes be deleted once they are not Ready",
		Example: `  muster retire r12-n07
  muster retire --rack r12 --dry-run`,
	}
	e := newEdit(cmd)
	e.AddForceFlag("retire machines even if that disturbs many that have Nodes")
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_Retire_{Retire: new(musterv1.EditInstancesRequest_Retire)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "retired")
}
