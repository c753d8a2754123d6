package address

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [TEXT]", Aliases: []string{"ls"},
		Short: "List or search the addresses that are allocated, reserved or lately released",
		Example: `  muster address list --pool lan --cluster prod
  muster address list ingress-nginx
  muster address list --conflicts`,
	}
	req := new(musterv1.ListAddressesRequest)
	cmd.Flags().StringVar(&req.Pool, "pool", "", "only this pool's addresses")
	cmd.Flags().StringVar(&req.Cluster, "cluster", "", "only this cluster's addresses")
	cmd.Flags().BoolVar(&req.Conflicts, "conflicts", false, "only addresses that two clusters have, or a Service and a machine")
	state := cmd.Flags().String("state", "", "only addresses that are allocated, reserved or released")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		req.Q = strings.Join(args, "")
		req.State = musterv1.PoolAddress_State(musterv1.PoolAddress_State_value[strings.ToUpper(*state)])
		if *state != "" && req.State == 0 {
			return fmt.Errorf("--state: %s is not valid; use allocated, reserved or released", refusal.Quote(*state))
		}
		list, err := session.AllPages(ctx, s.ListAddresses, req)
		if err != nil {
			return err
		}
		rows := [][]string{{"IP", "POOL", "STATE", "CLUSTER", "SERVICES", "SINCE", "NOTE"}}
		for _, a := range list.Addresses {
			rows = append(rows, []string{
				a.Ip, a.Pool, output.EnumText(a.State), a.Cluster, words.FirstN(a.Services),
				output.Age(a.SinceTime.AsTime()), addressNote(a),
			})
		}
		return s.PrintList(list, rows, "No addresses found.")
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

// NoteMatches tells someone who searches for machines that the text is about a load balancer's address.
// It says nothing if the daemon cannot tell.
func NoteMatches(ctx context.Context, s *session.Session, text string) {
	const most = 3
	list, _ := s.ListAddresses(ctx, &musterv1.ListAddressesRequest{Q: text, PageSize: most})
	for _, a := range list.GetAddresses() {
		parts := []string{output.EnumText(a.State), a.Cluster, words.FirstN(a.Services), addressNote(a)}
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		s.Note(fmt.Sprintf("Address %s of the pool %s: %s", a.Ip, a.Pool, strings.Join(parts, ", ")))
	}
	if list.GetNextPageToken() != "" {
		s.Note("More addresses match; search them with muster address list.")
	}
}
