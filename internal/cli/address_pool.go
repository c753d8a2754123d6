package cli

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type addressPool = musterv1.AddressPool

const addressPoolKind = "address-pool"

func addressPoolCommand() *cobra.Command {
	var startPaused bool
	group := resource[*addressPool, *musterv1.ListAddressPoolsResponse]{
		name: addressPoolKind,
		help: resourceHelp{
			group: "Manage the pools of addresses that Services of type LoadBalancer get",
			set:   "Create an address pool, or change some of its settings; this moves no address",
			setExample: `  muster address-pool set lan --range 192.0.2.128/26 --cluster prod,edge
  muster address-pool set lan --add-range 2001:db8:1::/112
  muster address-pool set lan --file lan.yaml --start-paused    # its addresses are in use already`,
			get:    "Show an address pool's settings, and how full it is",
			list:   "List the address pools, and how full they are",
			delete: "Delete an address pool that has no allocated or reserved address",
		},
		addSetFlags: func(flags *pflag.FlagSet) {
			addAddressPoolFlags(flags)
			flags.BoolVar(&startPaused, "start-paused", false, "pause a new pool, so that every cluster can first record the addresses that it uses")
		},
		readSetFlags: readAddressPoolFlags,

		header: []string{"NAME", "STATE", "RANGES", "CLUSTERS", "ALLOCATED", "RESERVED", "ON-HOLD", "FREE", "CONFLICTS"},
		row:    addressPoolRow,
		items:  (*musterv1.ListAddressPoolsResponse).GetAddressPools,

		get: func(ctx context.Context, s *session, name string) (*addressPool, error) {
			return s.GetAddressPool(ctx, &musterv1.GetAddressPoolRequest{Ref: name})
		},
		list: func(ctx context.Context, s *session, pageToken string) (*musterv1.ListAddressPoolsResponse, error) {
			return s.ListAddressPools(ctx, &musterv1.ListAddressPoolsRequest{PageToken: pageToken})
		},
		put: func(ctx context.Context, s *session, name string, p *addressPool, dryRun bool) (*addressPool, error) {
			p.Status = nil
			p, err := s.PutAddressPool(ctx, &musterv1.PutAddressPoolRequest{
				Ref: name, Pool: p, Etag: p.Etag, ValidateOnly: dryRun, StartPaused: startPaused,
			})
			if p.GetPaused() {
				s.noteAtEnd("note: the pool is paused; to have it hand out addresses: muster address-pool resume " + name)
			} else if err == nil && startPaused {
				s.noteAtEnd("note: the pool exists already, so it was not paused; to pause it: muster address-pool pause " + name)
			}
			return p, err
		},
		delete: func(ctx context.Context, s *session, name string, dryRun bool) (*addressPool, error) {
			return s.DeleteAddressPool(ctx, &musterv1.DeleteAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
		},
	}.command()

	group.AddCommand(
		poolAction("pause POOL...", "Stop address pools from handing out addresses", addressPoolKind, "paused",
			func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error) {
				return s.PauseAddressPool(ctx, &musterv1.PauseAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		poolAction("resume POOL...", "End a pause, once every cluster that uses the pool is connected", addressPoolKind, "resumed",
			func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error) {
				return s.ResumeAddressPool(ctx, &musterv1.ResumeAddressPoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
	)
	return group
}

func addressPoolRow(p *addressPool) []string {
	state := "Active"
	if p.Paused {
		state = "Paused"
	} else if p.Manual {
		state = "Manual"
	}
	// Each count is given for each family, because one may run out long before the other.
	perFamily := func(count func(*musterv1.AddressUsage) float64) string {
		var cells []string
		for _, u := range p.Status.GetUsage() {
			cells = append(cells, addressCount(count(u)))
		}
		return strings.Join(cells, "+")
	}
	return []string{p.Name, state, listSome(p.Ranges), listSome(p.Clusters),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Allocated) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Reserved) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Held) }),
		perFamily((*musterv1.AddressUsage).GetFree), fmt.Sprint(p.Status.GetConflicts())}
}

// addressCount writes a count of IPv6's size as a power of two.
func addressCount(count float64) string {
	if count < 1e9 {
		return fmt.Sprintf("%.0f", count)
	}
	return fmt.Sprintf("2^%.0f", math.Log2(count))
}

// nearlyFull is the share of a pool at which status, like the alert, asks for attention.
const nearlyFull = 0.9

// addressAttentionRows is like attentionRows, for the address pools.
func addressAttentionRows(pools []*addressPool) (rows [][]string) {
	var conflicts int32
	var paused, full []string
	for _, p := range pools {
		conflicts += p.Status.GetConflicts()
		if p.Paused {
			paused = append(paused, p.Name)
		}
		for _, u := range p.Status.GetUsage() {
			if 1-u.Free/u.Size >= nearlyFull {
				full = append(full, fmt.Sprintf("%s (%s of %s IPv%d free)", p.Name, addressCount(u.Free), addressCount(u.Size), u.Family))
			}
		}
	}
	if conflicts > 0 {
		rows = append(rows, []string{counted(conflicts, "address conflict"), "muster address list --conflicts"})
	}
	if len(full) == 1 {
		rows = append(rows, []string{"1 address pool nearly full: " + full[0], "muster address-pool list"})
	} else if len(full) > 1 {
		rows = append(rows, []string{counted(len(full), "address pool") + " nearly full", "muster address-pool list"})
	}
	if len(paused) > 0 {
		rows = append(rows, []string{counted(len(paused), "address pool") + " paused", "muster address-pool list"})
	}
	return rows
}
