// Package address has the commands for the addresses of Services of type LoadBalancer.
package address

import (
	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster address.
func Command() *cobra.Command {
	return session.Group("address", "See, reserve and release the addresses of Services of type LoadBalancer",
		listCommand(), reserveCommand(), releaseCommand())
}

// A namedAddress lets an address be printed as other results are.
type namedAddress struct{ *musterv1.PoolAddress }

func (a namedAddress) GetName() string { return a.GetIp() }
