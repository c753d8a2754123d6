package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	formatCSV   format = "csv"
	formatLines format = "jsonl"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write records in a form that import takes back",
		Long: `Write records in a form that import takes back.

It has no history or tokens: for those, use backup. With -o ansible it writes a
dynamic inventory of the active machines instead, and with -o dnsmasq or -o kea
their DHCPv4 reservations.`,
		Example: "  muster export --cluster prod -o csv > prod.csv",
		Args:    settings.Arguments(0, 0),
	}
	f := filters{}
	f.addFlags(cmd.Flags())
	addOutputFlag(cmd.Flags(), formatYAML, formatJSON, formatLines, formatCSV, formatAnsible, formatDnsmasq, formatKea)
	cidr := cmd.Flags().String("cidr", "", "for dnsmasq and kea: reserve only the addresses in this `CIDR`")

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		switch {
		case s.format == formatDnsmasq || s.format == formatKea:
			return s.printReservations(s.listRecords(ctx, f), *cidr)
		case *cidr != "":
			return errors.New("--cidr needs -o dnsmasq or -o kea")
		case s.format == formatAnsible:
			return s.printAnsible(s.listRecords(ctx, f))
		}
		s.exporting = true
		return s.streamListing(withoutOutputOnly(s.listRecords(ctx, f)))
	})
}

// withoutOutputOnly clears the fields that the daemon sets, so that two exports differ only where the machines do.
// The importer relies on it too: a listing without etags is an export, and not a page from the API.
func withoutOutputOnly(records listing) listing {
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
