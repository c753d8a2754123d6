package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/node"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// How many entries of the history describe shows, and how many of those may be about power.
const (
	maxDescribedEntries      = 15
	maxDescribedPowerEntries = 3
)

// DescribeCommand returns muster describe.
func DescribeCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:   "describe NAME|ID",
		Short: "Show one machine's record, Node, maintenance, power, installation, source and recent history",
		Long:  selection.IdentifiersHelp,
		Example: `  muster describe r12-n07
  muster describe 00:00:5e:00:53:07`,
	}, func(ctx context.Context, s *session.Session, refs []string) error {
		in, err := selection.Identify(ctx, s, refs[0])
		if err != nil {
			return err
		}
		d, err := describe(ctx, s, in)
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return printDescription(s.Printer, d)
		}
		return s.PrintLines(slices.Concat(d.recordLines(), d.stateLines(), d.bootRequestLines(), d.historyLines(s.Format == output.Wide))...)
	})
}

// A description is all that the daemon knows of one machine.
type description struct {
	record *musterv1.Instance
	nodes  []*musterv1.Node
	// cluster is that of its Node, or else of its record. It may be nil, and so may source.
	cluster *musterv1.Cluster
	source  *musterv1.Source
	history []*musterv1.HistoryEntry
}

func describe(ctx context.Context, s *session.Session, in *musterv1.Instance) (*description, error) {
	nodes, err := session.AllPages(ctx, s.ListNodes, &musterv1.ListNodesRequest{Instance: in.Id})
	if err != nil {
		return nil, err
	}
	clusters := new(musterv1.ListClustersResponse)
	if in.GetNodeStatus() == "unknown" { // only then may its cluster be silent, and the list counts the whole fleet
		clusters, err = s.ListClusters(ctx, new(musterv1.ListClustersRequest))
	}
	if err != nil {
		return nil, err
	}
	sources, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
	if err != nil {
		return nil, err
	}
	history, err := s.ListInstanceHistory(ctx, &musterv1.ListInstanceHistoryRequest{Ref: in.Id})
	if err != nil {
		return nil, err
	}
	d := &description{record: in, nodes: nodes.Nodes, history: history.Entries}
	for _, source := range sources.Sources {
		if source.Name == in.Source {
			d.source = source
		}
	}
	for _, c := range clusters.Clusters {
		if c.Name == cmp.Or(in.Node.GetCluster(), in.Cluster) {
			d.cluster = c
		}
	}
	return d, nil
}

func printDescription(p output.Printer, d *description) error {
	document := map[string]any{
		"instance": p.Document(d.record), "source": nil,
		"nodes": output.Documents(p, d.nodes), "history": output.Documents(p, d.history),
	}
	if d.source != nil {
		document["source"] = p.Document(d.source)
	}
	return p.PrintValue(document)
}

// recordLines shows each field that has a value, under the name that import and export use, and then the facts.
func (d *description) recordLines() (lines []string) {
	for _, f := range fields.Columns {
		value := f.Cell(d.record)
		switch {
		case value == "", f.Path == "state", f.Path == "source", f.Path == "maintenance": // stateLines has those
		case f.IsList():
			lines = append(lines, output.Labelled(f.Column, strings.Fields(value)...)...)
		default:
			lines = append(lines, output.Labelled(f.Column, strings.Split(strings.ReplaceAll(value, "\t", " "), "\n")...)...)
		}
	}
	for _, group := range fields.FactGroups(d.record.Hardware.GetFacts()) {
		lines = append(lines, output.Labelled(group.Label, group.Lines...)...)
	}
	return lines
}

func (d *description) stateLines() []string {
	return slices.Concat([]string{""},
		output.Labelled("State", d.stateText()),
		output.Labelled("Node", d.nodeLines()...),
		output.Labelled("Maintenance", d.maintenanceText()),
		output.Labelled("Drain", d.drainLines()...),
		output.Labelled("Fence", d.fenceLines()...),
		output.Labelled("Power", d.powerText()),
		output.Labelled("Installation", d.installLines()...),
		output.Labelled("Pool", d.poolLines()...),
		output.Labelled("Warning", slices.Collect(strings.Lines(d.record.GetWarning()))...),
		output.Labelled("Source", d.sourceLines()...),
	)
}

func (d *description) stateText() string {
	in := d.record
	switch in.State {
	case musterv1.Instance_PENDING:
		return fmt.Sprintf("Pending, enrolled %s; to put it into service: muster approve %s", output.Ago(in.CreateTime), in.Name)
	case musterv1.Instance_RETIRED:
		return fmt.Sprintf("Retired %s, registered %s", output.Ago(in.RetireTime), output.Ago(in.CreateTime))
	default:
		return fmt.Sprintf("%s, registered %s, last changed %s", output.EnumText(in.State), output.Ago(in.CreateTime), output.Ago(in.UpdateTime))
	}
}

func (d *description) nodeLines() (lines []string) {
	for _, n := range d.nodes {
		lines = append(lines, fmt.Sprintf("%s in the cluster %s: %s, %s; its last change was reported %s",
			n.Name, cmp.Or(n.Cluster, "<none>"), node.StatusText(n), output.EnumText(n.Outcome), output.Ago(n.ObserveTime)))
		if problem := node.ProblemText(n); problem != "" {
			lines = append(lines, problem)
		}
	}
	switch {
	case d.cluster.GetSilent():
		return append(lines, "Unknown, because the cluster is silent: "+d.cluster.Problem)
	case len(lines) > 0:
		return lines
	case d.record.GetNodeStatus() == "none":
		return []string{"None"}
	default:
		return []string{"Unknown"}
	}
}

func (d *description) maintenanceText() string {
	m := d.record.Maintenance
	if m == nil {
		return "No"
	}
	return strings.TrimSuffix(fmt.Sprintf("Started %s by %s: %s", output.Ago(m.StartTime), m.Actor, m.Reason), ": ")
}

func (d *description) drainLines() (lines []string) {
	asked, status := d.record.Maintenance.GetDrain(), d.record.Node.GetDrain()
	if permissions := fields.DrainPermissions(asked); len(permissions) > 0 {
		lines = append(lines, "Asked for, with --"+strings.Join(permissions, " and --"))
	} else if asked != nil {
		lines = append(lines, "Asked for")
	}
	if status.GetDrained() {
		lines = append(lines, "The Node is drained")
	} else if status != nil {
		lines = append(lines, "The Node has "+fields.PodsLeft(status))
	}
	return lines
}

func (d *description) fenceLines() (lines []string) {
	if f := d.record.Node.GetFence(); f != nil {
		lines = append(lines, fmt.Sprintf("Fenced %s by %s: %s", output.Ago(f.Time), f.Actor, f.Reason))
	}
	if why := fields.WhyFenceIsHeld(d.record.Node, d.record.Power); why != "" {
		lines = append(lines, "The fence is held back: "+why)
	}
	if d.record.Node.GetOutOfService() {
		lines = append(lines, "The Node has the out-of-service taint")
	}
	return lines
}

func (d *description) powerText() string {
	power := d.record.Power
	text := output.EnumText(cmp.Or(power.GetState(), musterv1.Power_UNKNOWN))
	switch power.GetSource() {
	case musterv1.Power_BMC:
		text += ", first read from its BMC " + output.Ago(power.ObserveTime)
	case musterv1.Power_REPORTED:
		text += ", reported " + output.Ago(power.ObserveTime)
	default:
	}
	if d.record.Bmc.GetCredentials() != "" && d.record.State == musterv1.Instance_ACTIVE {
		text += "; to ask the BMC now: muster power " + d.record.Name
	}
	return text
}

func (d *description) sourceLines() []string {
	lines := []string{cmp.Or(d.record.Source, "None")}
	if d.source.GetLastImportTime() != nil {
		lines[0] += fmt.Sprintf(", last imported %s by %s", output.Ago(d.source.LastImportTime), d.source.Actor)
	}
	if given := d.record.SourceFields.GetGiven(); len(given) > 0 {
		lines = append(lines, "It has given: "+strings.Join(given, ", "))
	}
	if overridden := d.record.SourceFields.GetOverridden(); len(overridden) > 0 {
		lines = append(lines, "Changed by others since: "+strings.Join(overridden, ", "))
	}
	return lines
}

// historyLines shows the latest entries, oldest first. Changes of power do not push people's changes out.
func (d *description) historyLines(all bool) []string {
	var rows [][]string
	aboutPower := 0
	for _, entry := range d.history {
		if entry.Action == musterv1.HistoryEntry_POWER {
			aboutPower++
		}
		tooMuchPower := entry.Action == musterv1.HistoryEntry_POWER && aboutPower > maxDescribedPowerEntries
		if all || len(rows) < maxDescribedEntries && !tooMuchPower {
			rows = append(rows, []string{
				output.TimeText(entry.Time), entry.Actor, entry.ChangeId, output.EnumText(entry.Action), entry.Reason, output.ChangesText(entry.Changes),
			})
		}
	}
	title := "History:"
	if len(rows) < len(d.history) {
		title = fmt.Sprintf("History (%d of %d entries; -o wide shows all):", len(rows), len(d.history))
	}
	rows = append(rows, []string{"TIME", "ACTOR", "CHANGE", "ACTION", "REASON", "CHANGES"})
	slices.Reverse(rows)
	return append([]string{"", title}, output.TableLines(rows)...)
}

func (d *description) poolLines() (lines []string) {
	in := d.record
	if state := in.PoolStatus.GetState(); state != musterv1.PoolStatus_STATE_UNSPECIFIED {
		lines = append(lines, fmt.Sprintf("%s in %s, since %s", output.EnumText(state), in.Pool, output.Ago(in.PoolStatus.SinceTime)))
	}
	if problem := in.PoolStatus.GetProblem(); problem != "" {
		lines = append(lines, problem)
	}
	return lines
}
