// Package cluster has the commands about whole clusters: status and forget-cluster.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These limits keep status within one screen. -o wide lifts them.
const (
	maxLines          = 24
	maxAttentionLines = 14
)

// StatusCommand returns muster status.
func StatusCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:   "status",
		Short: "Show each cluster's machines and Nodes, and what needs attention",
		Long: `It keeps to one screen, by leaving clusters out and by summing problems up;
-o wide shows all.`,
	}, func(ctx context.Context, s *session.Session, _ []string) error {
		answer, err := s.GetStatus(ctx, new(musterv1.GetStatusRequest))
		switch {
		case err != nil:
			return err
		case s.ForPrograms():
			return s.PrintMessage(answer)
		case len(answer.Clusters)+len(answer.AddressPools)+len(answer.Attention) == 0:
			s.Note("There are no machines, and no shim has reported. Register machines with muster add or muster import.")
			return nil
		default:
			return printStatus(s.Printer, answer)
		}
	})
}

func printStatus(p output.Printer, answer *musterv1.GetStatusResponse) error {
	wide := p.Format == output.Wide
	below := append(sourceLines(answer.Sources), attentionSection(answer.Attention, wide)...)
	shown := answer.Clusters
	room := maxLines - len(below) - 3 // for the header, the total, and the count of those not shown
	if !wide && len(shown) > room {
		shown = worstFirst(answer)[:room]
		below = slices.Insert(below, 0, words.Count(len(answer.Clusters)-room, "more cluster")+" not shown: muster status -o wide")
	}
	rows := [][]string{{"CLUSTER", "MACHINES", "READY", "NOT-READY", "NO-NODE", "MAINTENANCE", "SHIM", "LAST-HEARD"}}
	for _, c := range shown {
		rows = append(rows, append(countCells(c), c.ShimVersion, output.Ago(c.LastSeenTime)))
	}
	if len(answer.Clusters) > 1 {
		rows = append(rows, append(countCells(nodes.Sum(answer.Clusters)), "-", "-"))
	}
	return errors.Join(p.PrintTable(rows), p.PrintLines(below...))
}

// worstFirst sorts the clusters by how many of their machines and Nodes need attention.
func worstFirst(answer *musterv1.GetStatusResponse) []*musterv1.Cluster {
	counts := map[string]int32{}
	for _, item := range answer.Attention {
		counts[item.Cluster] += item.Count
	}
	return slices.SortedStableFunc(slices.Values(answer.Clusters), func(a, b *musterv1.Cluster) int {
		return cmp.Compare(counts[b.Name], counts[a.Name])
	})
}

func countCells(c *musterv1.Cluster) []string {
	reported := func(count int32) string {
		if c.Silent {
			return "?"
		}
		return fmt.Sprint(count)
	}
	return []string{c.Name, fmt.Sprint(c.Machines),
		reported(c.Ready), reported(c.NotReady), reported(c.WithoutNode), fmt.Sprint(c.InMaintenance)}
}

// sourceLines is the line of muster status about the sources, if there are any.
func sourceLines(sources []*musterv1.Source) []string {
	var each []string
	for _, source := range sources {
		if source.LastImportTime != nil {
			each = append(each, source.Name+" "+output.Ago(source.LastImportTime))
		}
	}
	if len(each) == 0 {
		return nil
	}
	return []string{"", "Last successful import: " + words.FirstN(each)}
}

// ForgetCommand returns muster forget-cluster.
func ForgetCommand() *cobra.Command {
	const short = "Forget the Nodes of a cluster that is gone, so that it no longer counts as silent"
	cmd := resource.Action("forget-cluster NAME", short, "cluster", "forgotten",
		func(ctx context.Context, s *session.Session, name string, dryRun bool) (*musterv1.Cluster, error) {
			return s.ForgetCluster(ctx, &musterv1.ForgetClusterRequest{Cluster: name, ValidateOnly: dryRun})
		})
	cmd.Long = short + `.

Its shim must have been silent for three minutes. Its machines' records stay:
move or retire them. For a shim that had no cluster, give '' as the name.`
	return cmd
}
