// Package addresspool has the commands for the pools from which Services get their addresses.
package addresspool

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type addressPool = musterv1.AddressPool

const addressPoolKind = "address-pool"

// Command returns muster address-pool.
func Command() *cobra.Command {
	var startPaused bool
	group := resource.Kind[*addressPool, *musterv1.ListAddressPoolsResponse]{
		Name: addressPoolKind,
		Help: resource.Help{
			Group: "Manage the pools of addresses that Services of type LoadBalancer get",
			Set:   "Create an address pool, or change some of its settings; this moves no address",
			SetExample: `  muster address-pool set lan --range 192.0.2.128/26 --cluster prod,edge
  muster address-pool set lan --add-range 2001:db8:1::/112
  muster address-pool set lan --file lan.yaml --start-paused    # its addresses are in use already`,
			Get:    "Show an address pool's settings, and how full it is",
			List:   "List the address pools, and how full they are",
			Delete: "Delete an address pool that has no allocated or reserved address",
		},
		AddSetFlags: func(flags *resource.Flags[*addressPool]) {
			addSetFlags(flags)
			flags.BoolVar(&startPaused, "start-paused", false, "pause a new pool, so that every cluster can first record the addresses that it uses")
		},
		NothingToSet: "a new pool needs at least --range and --cluster",

		Header: []string{"NAME", "STATE", "RANGES", "CLUSTERS", "ALLOCATED", "RESERVED", "ON-HOLD", "FREE", "CONFLICTS"},
		Row:    addressPoolRow,
		Items:  (*musterv1.ListAddressPoolsResponse).GetAddressPools,

		Get: func(ctx context.Context, s *session.Session, name string) (*addressPool, error) {
			return s.GetAddressPool(ctx, &musterv1.GetAddressPoolRequest{Ref: name})
		},
		List: func(ctx context.Context, s *session.Session) (*musterv1.ListAddressPoolsResponse, error) {
			return session.AllPages(ctx, s.ListAddressPools, new(musterv1.ListAddressPoolsRequest))
		},
		Put: func(ctx context.Context, s *session.Session, name string, p *addressPool, dryRun bool) (*addressPool, error) {
			p.Status = nil
			p, err := s.PutAddressPool(ctx, &musterv1.PutAddressPoolRequest{
				Ref: name, Pool: p, Etag: p.Etag, ValidateOnly: dryRun, StartPaused: startPaused,
			})
			if p.GetPaused() {
				s.NoteAtEnd("note: the pool is paused; to have it hand out addresses: muster address-pool resume " + name)
			} else if err == nil && startPaused {
				s.NoteAtEnd("note: the pool exists already, so it was not paused; to pause it: muster address-pool pause " + name)
			}
			return p, err
		},
		Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*addressPool, error) {
			return s.DeleteAddressPool(ctx, &musterv1.DeleteAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
		},
	}.Command()

	group.AddCommand(
		resource.Action("pause POOL...", "Stop address pools from handing out addresses", addressPoolKind, "paused",
			func(ctx context.Context, s *session.Session, name string, dryRun bool) (*addressPool, error) {
				return s.PauseAddressPool(ctx, &musterv1.PauseAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		resource.Action("resume POOL...", "End a pause, once every cluster that uses the pool is connected", addressPoolKind, "resumed",
			func(ctx context.Context, s *session.Session, name string, dryRun bool) (*addressPool, error) {
				return s.ResumeAddressPool(ctx, &musterv1.ResumeAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
	)
	return group
}
