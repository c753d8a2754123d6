// Package export has the command that writes records for import, Ansible, or a DHCP or DNS server.
package export

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster export.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write records in a form that import takes back",
		Long: `It has no history or tokens: for those, use backup. With -o ansible it writes a
dynamic inventory of the active machines instead, with -o dnsmasq or -o kea
their DHCPv4 reservations, and with -o hosts or -o zone their DNS records. With
-o manifests it writes what apply takes, with the pools, subnets and profiles.`,
		Example: "  muster export --cluster prod -o csv > prod.csv",
	}
	f := selection.Filters{}
	f.AddFlags(cmd.Flags())
	output.AddFlag(cmd.Flags(), output.YAML, output.JSON, output.JSONLines, output.CSV,
		formatManifests, formatAnsible, formatDnsmasq, formatKea, formatHosts, formatZone)
	cidr := cmd.Flags().String("cidr", "", "for dnsmasq, kea, hosts and zone: write only the addresses in this `CIDR`")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		switch {
		case s.Format == formatDnsmasq || s.Format == formatKea:
			return printReservations(s.Printer, selection.List(ctx, s, f), *cidr)
		case s.Format == formatHosts || s.Format == formatZone:
			return printDNS(s.Printer, selection.List(ctx, s, f), *cidr)
		case *cidr != "":
			return errors.New("--cidr needs -o dnsmasq, kea, hosts or zone")
		case s.Format == formatManifests:
			return printManifests(ctx, s, f)
		case s.Format == formatAnsible:
			return printAnsible(s.Printer, selection.List(ctx, s, f))
		}
		return s.StreamExport(withoutOutputOnly(selection.List(ctx, s, f)))
	})
}

// withoutOutputOnly clears the fields that the daemon sets, so that two exports differ only where the machines do.
// The importer relies on it too: a listing without etags is an export, and not a page from the API.
func withoutOutputOnly(records output.Listing) output.Listing {
	return func(yield func(*musterv1.Instance, error) bool) {
		for in, err := range records {
			if err == nil {
				fields.ClearOutputOnly(in)
			}
			if !yield(in, err) {
				return
			}
		}
	}
}
