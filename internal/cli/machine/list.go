package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/address"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
)

// ListCommand returns muster list.
func ListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [TEXT]",
		Aliases: []string{"ls"},
		Short:   "List or search machines, other than retired ones unless asked",
		Long: `List or search machines, other than retired ones unless asked.

TEXT is looked for in names, aliases, ids, addresses, MACs, serials, UUIDs,
providerIDs and notes, in any letter case and spelling.`,
		Example: `  muster list --zone fra-a -l example.com/gpu
  muster list --cluster prod --node none
  muster list 470XVD3 --state all -o wide`,
	}
	f := selection.Filters{}
	f.AddFlags(cmd.Flags())
	output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.Name, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		for _, text := range args {
			if strings.TrimSpace(text) == "" {
				return errors.New("the text to search for is empty; leave it out to list every machine")
			}
			for _, flag := range []string{"maintenance", "parked"} {
				if cmd.Flags().Changed(flag) && (text == "true" || text == "false") {
					return fmt.Errorf("write --%s=%s, with the equals sign", flag, text)
				}
			}
			f["text"] = text
		}
		err := printListing(s, selection.List(ctx, s, f))
		if err == nil && len(args) > 0 && (s.Format == output.Table || s.Format == output.Wide) {
			address.NoteMatches(ctx, s, args[0])
		}
		return err
	})
}
