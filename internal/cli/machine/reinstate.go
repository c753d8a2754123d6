package machine

import (
	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ReinstateCommand returns muster reinstate.
func ReinstateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reinstate NAME|ID...",
		Short: "Return retired machines to service",
		Example: `  muster reinstate r12-n07
  muster reinstate --rack r12`,
	}
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_Reinstate_{Reinstate: new(musterv1.EditInstancesRequest_Reinstate)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "reinstated")
}
