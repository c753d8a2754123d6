// Package cluster has the commands about whole clusters: status and forget-cluster.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/addresspool"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These limits keep status within 24 lines. -o wide lifts them.
const (
	maxStatusClusters = 7
	maxStatusProblems = 2
)

func StatusCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:   "status",
		Short: "Show each cluster's machines and Nodes, and what needs attention",
		Long: `Show each cluster's machines and Nodes, and what needs attention.

With many clusters it shows those that need the most attention; -o wide shows all.`,
		Args: settings.Arguments(0, 0),
	}, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintMessage(list)
		}
		if len(list.Clusters)+len(list.AddressPools) == 0 {
			s.Note("There are no machines, and no shim has reported. Register machines with muster add or muster import.")
			return nil
		}
		return printStatus(s.Printer, list)
	})
}

func printStatus(p output.Printer, list *musterv1.ListClustersResponse) error {
	clusters, lines := list.Clusters, sourceLines(list.Sources)
	otherAttention := append(addressAttentionRows(list.AddressPools), sourceAttentionRows(list.Sources)...)
	wide, shown := p.Format == output.Wide, clusters
	room := max(maxStatusClusters-len(otherAttention)-len(lines), 1)
	if !wide && len(clusters) > room {
		shown = slices.SortedStableFunc(slices.Values(clusters), func(a, b *musterv1.Cluster) int {
			return cmp.Compare(problemCount(b), problemCount(a))
		})[:room]
	}
	rows := [][]string{{"CLUSTER", "MACHINES", "READY", "NOT-READY", "NO-NODE", "MAINTENANCE", "SHIM", "LAST-HEARD"}}
	for _, c := range shown {
		rows = append(rows, append(countCells(c), c.ShimVersion, output.Ago(c.LastSeenTime)))
	}
	total := nodes.Sum(clusters)
	if len(clusters) > 1 {
		rows = append(rows, append(countCells(total), "-", "-"))
	}
	if err := p.PrintTable(rows); err != nil {
		return err
	}

	if hidden := len(clusters) - len(shown); hidden > 0 {
		lines = slices.Insert(lines, 0, fmt.Sprintf("%s not shown: muster status -o wide", output.Counted(hidden, "more cluster")))
	}
	attention := output.TableLines(append(attentionRows(total), otherAttention...))
	attention = append(attention, silenceLines(clusters, wide)...)
	if len(attention) == 0 {
		return p.PrintLines(append(lines, "", "Nothing needs attention.")...)
	}
	return p.PrintLines(slices.Concat(lines, []string{"", "Needs attention:"}, attention)...)
}

// problemCount ranks a cluster by how much is wrong in it.
func problemCount(c *musterv1.Cluster) int32 {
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
			rows = append(rows, []string{output.Counted(item.count, item.noun) + " " + item.what, item.command})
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
		lines = append(lines, fmt.Sprintf("  Silent: %s: %s", output.ListSome(names[problem]), problem))
	}
	return lines
}

// nearlyFull is the share of a pool at which status, like the alert, asks for attention.
const nearlyFull = 0.9

// addressAttentionRows is like attentionRows, for the address pools.
func addressAttentionRows(pools []*addresspool.AddressPool) (rows [][]string) {
	var conflicts int32
	var paused, full []string
	for _, p := range pools {
		conflicts += p.Status.GetConflicts()
		if p.Paused {
			paused = append(paused, p.Name)
		}
		for _, u := range p.Status.GetUsage() {
			if 1-u.Free/u.Size >= nearlyFull {
				full = append(full, fmt.Sprintf("%s (%s of %s IPv%d free)", p.Name, addresspool.CountText(u.Free), addresspool.CountText(u.Size), u.Family))
			}
		}
	}
	if conflicts > 0 {
		rows = append(rows, []string{output.Counted(conflicts, "address conflict"), "muster address list --conflicts"})
	}
	if len(full) == 1 {
		rows = append(rows, []string{"1 address pool nearly full: " + full[0], "muster address-pool list"})
	} else if len(full) > 1 {
		rows = append(rows, []string{output.Counted(len(full), "address pool") + " nearly full", "muster address-pool list"})
	}
	if len(paused) > 0 {
		rows = append(rows, []string{output.Counted(len(paused), "address pool") + " paused", "muster address-pool list"})
	}
	return rows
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
	return []string{"", "Last successful import: " + output.ListSome(each)}
}

// sourceAttentionRows is like attentionRows, for the sources.
func sourceAttentionRows(sources []*musterv1.Source) (rows [][]string) {
	var overdue, invalid int32
	for _, source := range sources {
		if source.Overdue {
			overdue++
		}
		if source.EverySeconds > 0 { // whoever ran a single import has seen its report
			invalid += source.Invalid
		}
	}
	if overdue > 0 {
		rows = append(rows, []string{output.Counted(overdue, "source") + " overdue", "muster sources"})
	}
	if invalid > 0 {
		rows = append(rows, []string{output.Counted(invalid, "machine") + " that a sync leaves out; its log says why", "muster sources"})
	}
	return rows
}
