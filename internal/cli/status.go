package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These limits keep status within 24 lines. -o wide lifts them.
const (
	maxStatusClusters = 7
	maxStatusProblems = 2
)

func statusCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "status",
		Short: "Show each cluster's machines and Nodes, and what needs attention",
		Long: `Show each cluster's machines and Nodes, and what needs attention.

With many clusters it shows those that need the most attention; -o wide shows all.`,
		Args: settings.Arguments(0, 0),
	}, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(list)
		}
		if len(list.Clusters)+len(list.AddressPools) == 0 {
			s.note("There are no machines, and no shim has reported. Register machines with muster add or muster import.")
			return nil
		}
		return s.printStatus(list)
	})
}

func (p printer) printStatus(list *musterv1.ListClustersResponse) error {
	clusters, lines := list.Clusters, sourceLines(list.Sources)
	otherAttention := append(addressAttentionRows(list.AddressPools), sourceAttentionRows(list.Sources)...)
	wide, shown := p.format == formatWide, clusters
	room := max(maxStatusClusters-len(otherAttention)-len(lines), 1)
	if !wide && len(clusters) > room {
		shown = slices.SortedStableFunc(slices.Values(clusters), func(a, b *musterv1.Cluster) int {
			return cmp.Compare(troubles(b), troubles(a))
		})[:room]
	}
	rows := [][]string{{"CLUSTER", "MACHINES", "READY", "NOT-READY", "NO-NODE", "MAINTENANCE", "SHIM", "LAST-HEARD"}}
	for _, c := range shown {
		rows = append(rows, append(countCells(c), c.ShimVersion, ago(c.LastSeenTime)))
	}
	total := nodes.Sum(clusters)
	if len(clusters) > 1 {
		rows = append(rows, append(countCells(total), "-", "-"))
	}
	if err := p.printTable(rows); err != nil {
		return err
	}

	if hidden := len(clusters) - len(shown); hidden > 0 {
		lines = slices.Insert(lines, 0, fmt.Sprintf("%s not shown: muster status -o wide", counted(hidden, "more cluster")))
	}
	attention := tableLines(append(attentionRows(total), otherAttention...))
	attention = append(attention, silenceLines(clusters, wide)...)
	if len(attention) == 0 {
		return p.printLines(append(lines, "", "Nothing needs attention.")...)
	}
	return p.printLines(slices.Concat(lines, []string{"", "Needs attention:"}, attention)...)
}

// troubles ranks a cluster by how much is wrong in it.
func troubles(c *musterv1.Cluster) int32 {
	count := c.NotReady + c.WithoutNode + c.Unknown + c.Pending + c.NodesWithoutMachine + c.NodesWaiting + c.NodesFrozen +
		c.NodesRetired
	if c.Silent {
		count++
	}
	return count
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

// attentionRows pairs each count that is not zero with the command that lists exactly those machines or Nodes.
func attentionRows(total *musterv1.Cluster) (rows [][]string) {
	list := "muster list"
	if total.Pending > 0 {
		list += " --state active" // the counts leave pending machines out
	}
	for _, item := range []struct {
		count               int32
		noun, what, command string
	}{
		{total.NodesRetired, "Node", "whose machine is retired", "muster nodes --outcome retired"},
		{total.NodesFrozen, "Node", "frozen", "muster nodes --outcome frozen"},
		{total.NodesWaiting, "Node", "waiting to be initialised", "muster nodes --outcome waiting"},
		{total.NodesWithoutMachine, "Node", "without a machine", "muster nodes --without-machine"},
		{total.NotReady, "machine", "whose Node is not Ready", list + " --node notReady"},
		{total.WithoutNode, "machine", "without a Node", list + " --node none"},
		{total.Pending, "machine", "waiting for approval", "muster list --state pending"},
		{total.InMaintenance, "machine", "in maintenance", list + " --maintenance"},
		{total.Unknown, "machine", "whose Node is unknown", list + " --node unknown"},
	} {
		if item.count > 0 {
			rows = append(rows, []string{counted(item.count, item.noun) + " " + item.what, item.command})
		}
	}
	return rows
}

// silenceLines says why clusters are silent, with one line for all that have the same problem.
// The clusters that were heard most lately come first: their silence is the news.
func silenceLines(clusters []*musterv1.Cluster, all bool) (lines []string) {
	var problems []string
	names := map[string][]string{}
	lastHeardFirst := func(a, b *musterv1.Cluster) int { return b.LastSeenTime.AsTime().Compare(a.LastSeenTime.AsTime()) }
	for _, c := range slices.SortedStableFunc(slices.Values(clusters), lastHeardFirst) {
		if !c.Silent {
			continue
		}
		if names[c.Problem] == nil {
			problems = append(problems, c.Problem)
		}
		names[c.Problem] = append(names[c.Problem], cmp.Or(c.Name, "<none>"))
	}
	for i, problem := range problems {
		if i == maxStatusProblems && !all {
			return append(lines, "  More clusters are silent: muster status -o wide")
		}
		lines = append(lines, fmt.Sprintf("  Silent: %s: %s", listSome(names[problem]), problem))
	}
	return lines
}
