// Package address has the commands for the addresses of Services of type LoadBalancer.
package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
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

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release [IP...]",
		Short: "Free reserved addresses, or those of a cluster that is gone",
		Long: `A deleted Service's address is released without this command. An address that a
reporting cluster still uses stays with its Service, and loses only its reservation.
With --cluster and no IP, it releases the addresses of all that cluster's Services,
and keeps its reservations.`,
		Example: `  muster address release 192.0.2.130
  muster address release --cluster staging`,
	}
	cluster := cmd.Flags().String("cluster", "", "release what this cluster has")
	force := cmd.Flags().Bool("force", false, "release even if the cluster reports; for a released address, end its hold")
	dryRun := session.AddDryRunFlag(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, ips []string) error {
		if len(ips) > 0 {
			return resource.CallForEach(s, ips, "address", "released", *dryRun, func(ip string) (output.NamedMessage, error) {
				a, err := s.ReleaseAddress(ctx, &musterv1.ReleaseAddressRequest{Ref: ip, Cluster: *cluster, Force: *force, ValidateOnly: *dryRun})
				if a.GetState() == musterv1.PoolAddress_ALLOCATED {
					s.NoteAtEnd(fmt.Sprintf("note: %s now belongs only to %s in %s", a.Ip, words.FirstN(a.Services), cmp.Or(a.Cluster, "another cluster")))
				}
				return namedAddress{a}, err
			})
		}
		if *cluster == "" {
			return errors.New("name the addresses, or give --cluster")
		}
		return releaseCluster(ctx, s, &musterv1.ReleaseClusterAddressesRequest{Cluster: *cluster, Force: *force, ValidateOnly: *dryRun})
	})
}

func releaseCluster(ctx context.Context, s *session.Session, req *musterv1.ReleaseClusterAddressesRequest) error {
	resp, err := s.ReleaseClusterAddresses(ctx, req)
	if err != nil {
		return err
	}
	if s.ForPrograms() {
		return s.PrintMessage(resp)
	}
	for _, ip := range resp.Ips {
		if err := s.PrintOutcome("address", namedAddress{&musterv1.PoolAddress{Ip: ip}}, "released", req.ValidateOnly); err != nil {
			return err
		}
	}
	if len(resp.Ips) == 0 {
		s.Note(fmt.Sprintf("No Service of the cluster %s has an address.", refusal.Quote(req.Cluster)))
	}
	if resp.StillReserved > 0 {
		s.Note(fmt.Sprintf("It still has %s: muster address list --cluster %s --state reserved", words.Count(resp.StillReserved, "reservation"), req.Cluster))
	}
	return nil
}
