// Package node has the command that lists the Nodes that the shims report.
package node

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const outcomeNames = "managed, waiting, frozen, retired, foreign, unmanaged, excluded or unknown"

// Command returns muster nodes.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the Nodes that the shims report, each with its machine and why it waits or is frozen",
		Example: `  muster nodes --cluster prod --outcome waiting,frozen
  muster nodes --without-machine -o wide`,
	}
	flags, req := cmd.Flags(), &musterv1.ListNodesRequest{PageSize: session.LargestPage}
	flags.StringVar(&req.Cluster, "cluster", "", "only the Nodes of this `cluster`")
	flags.BoolVar(&req.WithoutCluster, "without-cluster", false, "only the Nodes of a shim that has no cluster")
	flags.Func("outcome", "only Nodes with these `outcomes`: "+outcomeNames, func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			outcome := musterv1.InstanceNode_Outcome_value[strings.ToUpper(strings.TrimSpace(name))]
			if outcome == 0 {
				return fmt.Errorf("%s is not an outcome; use %s", refusal.Quote(name), outcomeNames)
			}
			req.Outcome = append(req.Outcome, musterv1.InstanceNode_Outcome(outcome))
		}
		return nil
	})
	flags.BoolVar(&req.WithoutMachine, "without-machine", false, "only Nodes that match no record")
	output.AddFlag(flags, output.Table, output.Wide, output.Name, output.JSON, output.YAML)
	settings.RefuseEmpty(flags, "name one, or leave it out for all", "cluster")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := session.AllPages(ctx, s.ListNodes, req)
		if err != nil {
			return err
		}
		warnAboutSilentClusters(ctx, s, req.Cluster)
		return printNodes(s.Printer, list)
	})
}

// warnAboutSilentClusters keeps an empty list from being taken for good news, as just after a restore.
func warnAboutSilentClusters(ctx context.Context, s *session.Session, only string) {
	list, _ := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
	var silent []string
	for _, c := range list.GetClusters() {
		if c.Silent && c.Name != "" && (only == "" || strings.EqualFold(only, c.Name)) {
			silent = append(silent, c.Name)
		}
	}
	if len(silent) > 0 {
		s.NoteAtEnd("warning: this list may be incomplete, because these clusters are silent: " + words.FirstN(silent) + "; muster status says why")
	}
}

func printNodes(p output.Printer, list *musterv1.ListNodesResponse) error {
	if p.Format == output.Name {
		var names []string
		for _, n := range list.Nodes {
			names = append(names, n.Name)
		}
		return p.PrintLines(names...)
	}

	header := []string{"NAME", "CLUSTER", "STATUS", "OUTCOME", "MACHINE"}
	if p.Format == output.Wide {
		header = append(header, "CHANGED", "PROVIDER-ID", "NODE-IP", "UUID")
	}
	rows := [][]string{append(header, "WHY")}
	for _, n := range list.Nodes {
		row := []string{n.Name, n.Cluster, StatusText(n), output.EnumText(n.Outcome), n.InstanceName}
		if p.Format == output.Wide {
			row = append(row, output.Ago(n.ObserveTime), n.ProviderId, strings.Join(n.NodeIps, ","), n.SystemUuid)
		}
		rows = append(rows, append(row, ProblemText(n)))
	}
	return p.PrintList(list, rows, "No Nodes found.")
}

// StatusText is a Node's status as kubectl writes it.
func StatusText(n *musterv1.Node) string {
	status := "NotReady"
	if n.Outcome == musterv1.InstanceNode_UNKNOWN {
		status = "Unknown"
	} else if n.Ready {
		status = "Ready"
	}
	if n.Cordoned {
		status += ",SchedulingDisabled"
	}
	return status
}

// ProblemText says why a Node waits or is frozen. It is empty for other Nodes.
func ProblemText(n *musterv1.Node) string {
	if n.Reason == "" || n.Message == "" {
		return n.Reason + n.Message
	}
	return n.Reason + ": " + n.Message
}
