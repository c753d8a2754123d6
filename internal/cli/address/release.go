package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release [IP...]",
		Short: "Free reserved addresses, or those of a cluster that is gone",
		Long: `Free reserved addresses, or those of a cluster that is gone.

A deleted Service's address is released without this command. An address that a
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
