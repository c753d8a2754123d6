// Package addresspool has the commands for the pools from which Services get their addresses.
package addresspool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/duration"
	"github.com/muster-ccm/muster/internal/text/words"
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
			cells = append(cells, words.AddressCount(count(u)))
		}
		return strings.Join(cells, "+")
	}
	return []string{p.Name, state, words.FirstN(p.Ranges), words.FirstN(p.Clusters),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Allocated) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Reserved) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Held) }),
		perFamily((*musterv1.AddressUsage).GetFree), fmt.Sprint(p.Status.GetConflicts())}
}

func addSetFlags(f *resource.Flags[*addressPool]) {
	resource.File(f, applyAddressPoolFile)
	resource.Field(f, f.StringSlice, "range", "all of the pool's addresses, each entry as `CIDR` or FIRST-LAST",
		func(p *addressPool, v []string) { p.Ranges = v })
	resource.Field(f, f.StringSlice, "exclude", "the parts of the ranges to leave out, each as `CIDR`, FIRST-LAST or IP",
		func(p *addressPool, v []string) { p.Exclude = v })
	resource.Field(f, f.StringSlice, "cluster", "all the `clusters` that may use the pool, or '*'",
		func(p *addressPool, v []string) { p.Clusters = v })
	resource.Field(f, f.StringSlice, "namespace", "only Services in these `namespaces` get an address (default all)",
		func(p *addressPool, v []string) { p.Namespaces = v })
	resource.Field(f, f.StringSlice, "add-range", "a `CIDR` or FIRST-LAST to add to the ranges", addRanges)
	resource.Field(f, f.Bool, "manual", "give addresses only to Services that ask for this pool",
		func(p *addressPool, v bool) { p.Manual = v })
	resource.Parsed(f, f.String, "hold", "the `duration` for which a released address waits before another Service gets it (default 1h)",
		duration.Parse, func(p *addressPool, v time.Duration) { p.Hold = durationpb.New(v) })
	resource.Field(f, f.Int32, "max-per-cluster", "how many addresses one cluster may have (default no limit)",
		func(p *addressPool, v int32) { p.MaxPerCluster = v })
}

func addRanges(p *addressPool, added []string) {
	isThere := func(r string) bool { return slices.Contains(p.Ranges, r) }
	p.Ranges = slices.Concat(p.Ranges, slices.DeleteFunc(slices.Clone(added), isThere))
}

// An addressPoolFile is a pool as people write it: unlike the API's JSON, it takes hold: 1h.
type addressPoolFile struct {
	Ranges        []string       `yaml:"ranges"`
	Exclude       []string       `yaml:"exclude"`
	Clusters      []string       `yaml:"clusters"`
	Namespaces    []string       `yaml:"namespaces"`
	Manual        bool           `yaml:"manual"`
	Hold          *time.Duration `yaml:"hold"`
	MaxPerCluster int32          `yaml:"maxPerCluster"`

	// These are in the output of muster address-pool get. The daemon checks the name, and the others are ignored.
	Name   string `yaml:"name"`
	Paused any    `yaml:"paused"`
	Status any    `yaml:"status"`
	Etag   any    `yaml:"etag"`
}

func (file addressPoolFile) Check() error {
	if len(file.Ranges) == 0 {
		return errors.New("ranges: is required")
	}
	return nil
}

func applyAddressPoolFile(p *addressPool, file addressPoolFile) {
	*p = addressPool{
		Name: file.Name, Etag: p.Etag, Ranges: file.Ranges, Exclude: file.Exclude, Clusters: file.Clusters,
		Namespaces: file.Namespaces, Manual: file.Manual, Hold: resource.OptionalDuration(file.Hold), MaxPerCluster: file.MaxPerCluster,
	}
}
