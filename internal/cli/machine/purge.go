package machine

import (
	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// PurgeCommand returns muster purge.
func PurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME|ID...",
		Short: "Permanently erase the records and history of retired or pending machines",
		Long: `Permanently erase the records and history of retired or pending machines.

A record that still has a Node is refused, because a Node without its record is
never deleted.`,
	}
	e := newEdit(cmd)
	e.AddForceFlag("purge a record even if it has a Node")

	action := &musterv1.EditInstancesRequest_Purge_{Purge: new(musterv1.EditInstancesRequest_Purge)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "purged")
}
