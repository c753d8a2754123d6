package address

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func reserveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reserve [IP]",
		Short: "Keep an address for one Service, or from every Service",
		Example: `  muster address reserve 192.0.2.130 --note "virtual IP of prod's control plane"
  muster address reserve --pool lan --cluster prod --service ingress/nginx`,
	}
	req := new(musterv1.ReserveAddressRequest)
	cmd.Flags().StringVar(&req.Pool, "pool", "", "take a free address from this pool")
	cmd.Flags().StringVar(&req.Cluster, "cluster", "", "the cluster that it is for")
	cmd.Flags().StringVar(&req.Service, "service", "", "the Service that gets it, as `NAMESPACE/NAME` (default: no Service does)")
	cmd.Flags().StringVar(&req.Note, "note", "", "what it is for")
	ipv6 := cmd.Flags().Bool("ipv6", false, "take an IPv6 address from a pool that has both families")
	dryRun := session.AddDryRunFlag(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		if len(args) == 1 && strings.TrimSpace(args[0]) == "" {
			return errors.New("the address is empty; leave it out to take a free one from --pool")
		}
		req.Ip, req.ValidateOnly = strings.Join(args, ""), *dryRun
		if *ipv6 {
			req.Family = musterv1.IPFamily_IPV6
		}
		a, err := s.ReserveAddress(ctx, req)
		if err != nil {
			return err
		}
		return s.PrintOutcome("address", namedAddress{a}, "reserved", *dryRun)
	})
}
