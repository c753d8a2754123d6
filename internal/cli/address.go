package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func addressCommand() *cobra.Command {
	return commandGroup("address", "See, reserve and release the addresses of Services of type LoadBalancer",
		listAddressesCommand(), reserveCommand(), releaseCommand())
}

func listAddressesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [TEXT]", Aliases: []string{"ls"},
		Short: "List or search the addresses that are allocated, reserved or lately released",
		Example: `  muster address list --pool lan --cluster prod
  muster address list ingress-nginx
  muster address list --conflicts`,
		Args: settings.Arguments(0, 1),
	}
	req := new(musterv1.ListAddressesRequest)
	cmd.Flags().StringVar(&req.Pool, "pool", "", "only this pool's addresses")
	cmd.Flags().StringVar(&req.Cluster, "cluster", "", "only this cluster's addresses")
	cmd.Flags().BoolVar(&req.Conflicts, "conflicts", false, "only addresses that two clusters have, or a Service and a machine")
	state := cmd.Flags().String("state", "", "only addresses that are allocated, reserved or released")

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		req.Q = strings.Join(args, "")
		req.State = musterv1.PoolAddress_State(musterv1.PoolAddress_State_value[strings.ToUpper(*state)])
		if *state != "" && req.State == 0 {
			return fmt.Errorf("--state: %s is not valid; use allocated, reserved or released", refusal.Quote(*state))
		}
		list, err := allPages(func(pageToken string) (*musterv1.ListAddressesResponse, error) {
			req.PageToken = pageToken
			return s.ListAddresses(ctx, req)
		})
		switch {
		case err != nil:
			return err
		case s.forPrograms():
			return s.printMessage(list)
		case len(list.Addresses) == 0:
			s.note("No addresses found.")
			return nil
		}
		rows := [][]string{{"IP", "POOL", "STATE", "CLUSTER", "SERVICES", "SINCE", "NOTE"}}
		for _, a := range list.Addresses {
			rows = append(rows, []string{a.Ip, a.Pool, enumText(a.State), a.Cluster, listSome(a.Services), age(a.SinceTime.AsTime()), addressNote(a)})
		}
		return s.printTable(rows)
	})
}

func addressNote(a *musterv1.PoolAddress) string {
	switch {
	case len(a.Conflicts) > 0:
		return "CONFLICT: " + strings.Join(a.Conflicts, "; ")
	case a.Reserved && a.State == musterv1.PoolAddress_ALLOCATED:
		return strings.TrimSuffix("reserved: "+a.Note, ": ")
	default:
		return a.Note
	}
}

// noteMatchingAddresses tells someone who searches for machines that the text is about a load balancer's address.
// It says nothing if the daemon cannot tell.
func (s *session) noteMatchingAddresses(ctx context.Context, text string) {
	const most = 3
	list, _ := s.ListAddresses(ctx, &musterv1.ListAddressesRequest{Q: text, PageSize: most})
	for _, a := range list.GetAddresses() {
		parts := []string{enumText(a.State), a.Cluster, listSome(a.Services), addressNote(a)}
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		s.note(fmt.Sprintf("Address %s of the pool %s: %s", a.Ip, a.Pool, strings.Join(parts, ", ")))
	}
	if list.GetNextPageToken() != "" {
		s.note("More addresses match; search them with muster address list.")
	}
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
		Args: settings.Arguments(0, 1),
	}
	req := new(musterv1.ReserveAddressRequest)
	cmd.Flags().StringVar(&req.Pool, "pool", "", "take a free address from this pool")
	cmd.Flags().StringVar(&req.Cluster, "cluster", "", "the cluster that it is for")
	cmd.Flags().StringVar(&req.Service, "service", "", "the Service that gets it, as `NAMESPACE/NAME` (default: no Service does)")
	cmd.Flags().StringVar(&req.Note, "note", "", "what it is for")
	ipv6 := cmd.Flags().Bool("ipv6", false, "take an IPv6 address from a pool that has both families")
	dryRun := addDryRunFlag(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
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
		return s.printOutcome("address", namedAddress{a}, "reserved", *dryRun)
	})
}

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
	dryRun := addDryRunFlag(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, ips []string) error {
		if len(ips) > 0 {
			return s.callForEach(ips, "address", "released", *dryRun, func(ip string) (namedMessage, error) {
				a, err := s.ReleaseAddress(ctx, &musterv1.ReleaseAddressRequest{Ref: ip, Cluster: *cluster, Force: *force, ValidateOnly: *dryRun})
				if a.GetState() == musterv1.PoolAddress_ALLOCATED {
					s.noteAtEnd(fmt.Sprintf("note: %s now belongs only to %s in %s", a.Ip, listSome(a.Services), cmp.Or(a.Cluster, "another cluster")))
				}
				return namedAddress{a}, err
			})
		}
		if *cluster == "" {
			return errors.New("name the addresses, or give --cluster")
		}
		return s.releaseCluster(ctx, &musterv1.ReleaseClusterAddressesRequest{Cluster: *cluster, Force: *force, ValidateOnly: *dryRun})
	})
}

func (s *session) releaseCluster(ctx context.Context, req *musterv1.ReleaseClusterAddressesRequest) error {
	resp, err := s.ReleaseClusterAddresses(ctx, req)
	if err != nil {
		return err
	}
	if s.forPrograms() {
		return s.printMessage(resp)
	}
	for _, ip := range resp.Ips {
		if err := s.printOutcome("address", namedAddress{&musterv1.PoolAddress{Ip: ip}}, "released", req.ValidateOnly); err != nil {
			return err
		}
	}
	if len(resp.Ips) == 0 {
		s.note(fmt.Sprintf("No Service of the cluster %s has an address.", refusal.Quote(req.Cluster)))
	}
	if resp.StillReserved > 0 {
		s.note(fmt.Sprintf("It still has %s: muster address list --cluster %s --state reserved", counted(resp.StillReserved, "reservation"), req.Cluster))
	}
	return nil
}
