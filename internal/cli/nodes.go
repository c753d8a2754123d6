package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const outcomeNames = "managed, waiting, frozen, retired, foreign, unmanaged, excluded or unknown"

func nodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the Nodes that the shims report, each with its machine and why it waits or is frozen",
		Example: `  muster nodes --cluster prod --outcome waiting,frozen
  muster nodes --without-machine -o wide`,
		Args: settings.Arguments(0, 0),
	}
	flags, req := cmd.Flags(), &musterv1.ListNodesRequest{PageSize: largestPage}
	flags.StringVar(&req.Cluster, "cluster", "", "only the Nodes of this `cluster`")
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
	addOutputFlag(flags, formatTable, formatWide, formatName, formatJSON, formatYAML)

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		if flags.Changed("cluster") && strings.TrimSpace(req.Cluster) == "" {
			return errors.New("--cluster is empty; name one, or leave it out for all")
		}
		list, err := s.listNodes(ctx, req)
		if err != nil {
			return err
		}
		s.warnAboutSilentClusters(ctx, req.Cluster)
		return s.printNodes(list)
	})
}

// warnAboutSilentClusters keeps an empty list from being taken for good news, as just after a restore.
func (s *session) warnAboutSilentClusters(ctx context.Context, only string) {
	list, _ := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
	var silent []string
	for _, c := range list.GetClusters() {
		if c.Silent && c.Name != "" && (only == "" || strings.EqualFold(only, c.Name)) {
			silent = append(silent, c.Name)
		}
	}
	if len(silent) > 0 {
		s.noteAtEnd("warning: this list may be incomplete, because these clusters are silent: " + listSome(silent) + "; muster status says why")
	}
}

func (s *session) listNodes(ctx context.Context, req *musterv1.ListNodesRequest) (*musterv1.ListNodesResponse, error) {
	return allPages(func(pageToken string) (*musterv1.ListNodesResponse, error) {
		req.PageToken = pageToken
		return s.ListNodes(ctx, req)
	})
}

func (p printer) printNodes(list *musterv1.ListNodesResponse) error {
	switch {
	case p.forPrograms():
		return p.printMessage(list)
	case p.format == formatName:
		var names []string
		for _, n := range list.Nodes {
			names = append(names, n.Name)
		}
		return p.printLines(names...)
	case len(list.Nodes) == 0:
		p.note("No Nodes found.")
		return nil
	}

	header := []string{"NAME", "CLUSTER", "STATUS", "OUTCOME", "MACHINE"}
	if p.format == formatWide {
		header = append(header, "CHANGED", "PROVIDER-ID", "NODE-IP", "UUID")
	}
	rows := [][]string{append(header, "WHY")}
	for _, n := range list.Nodes {
		row := []string{n.Name, n.Cluster, reportedStatus(n), enumText(n.Outcome), n.InstanceName}
		if p.format == formatWide {
			row = append(row, ago(n.ObserveTime), n.ProviderId, strings.Join(n.NodeIps, ","), n.SystemUuid)
		}
		rows = append(rows, append(row, nodeProblem(n)))
	}
	return p.printTable(rows)
}

func reportedStatus(n *musterv1.Node) string {
	status := readiness(n.Ready, n.Outcome)
	if n.Cordoned {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeProblem(n *musterv1.Node) string {
	if n.Reason == "" || n.Message == "" {
		return n.Reason + n.Message
	}
	return n.Reason + ": " + n.Message
}
