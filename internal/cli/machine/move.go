package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func MoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move NAME|ID... --to CLUSTER",
		Short: "Give machines to another cluster",
		Long: `Give machines to another cluster.

Drain and delete their Nodes first: a machine whose Node is Ready is refused.
A providerID that belonged to the old cluster is dropped.`,
		Example: `  muster move r12-n07 r12-n08 --to staging
  muster move --cluster prod --node none --to staging --dry-run`,
	}
	to := cmd.Flags().String("to", "", "the `cluster` that gets the machines")
	force := cmd.Flags().Bool("force", false, "move a machine even if its Node is Ready")
	b := NewBatch(cmd, BatchOptions{undoable: true, check: warnIfNodesAreUnknown})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if strings.TrimSpace(*to) == "" {
			return errors.New("name the cluster that gets the machines, as in: muster move r12-n07 --to staging")
		}
		// The daemon checks the name too, but would repeat the error for each machine.
		var checker record.Checker
		cluster := checker.Word("--to", *to)
		if err := checker.Err(refusal.Invalid); err != nil {
			return err
		}
		warnIfClusterIsNew(ctx, s, cluster)
		var before, after []*musterv1.Instance
		defer func() { noteProviderIDs(s, before, after) }()
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			in, err := s.MoveInstance(ctx, &musterv1.MoveInstanceRequest{
				Ref: old.Id, Cluster: cluster, Force: *force, Etag: old.Etag, ValidateOnly: dryRun,
			})
			if err == nil && dryRun == *b.DryRun && in.Cluster != old.Cluster {
				before, after = append(before, old), append(after, in)
			}
			return in, outcomeOf(old, in, "moved to "+in.GetCluster()), err
		})
	})
}

// warnIfNodesAreUnknown says when the daemon's guard has nothing to go by.
func warnIfNodesAreUnknown(ctx context.Context, s *session.Session, targets []*musterv1.Instance) error {
	hasNoNode := noNodeTest(ctx, s)
	warnAbout(s, targets, func(in *musterv1.Instance) bool { return in.Node == nil && !hasNoNode(in) },
		"no report says whether these still have Ready Nodes: %s; see muster status")
	return nil
}

// noteProviderIDs tells what became of the providerIDs that are not muster's own. Moving back does not restore one.
func noteProviderIDs(s *session.Session, before, after []*musterv1.Instance) {
	var dropped []string
	for i, old := range before {
		if old.ProviderId != after[i].ProviderId {
			dropped = append(dropped, old.ProviderId)
		}
	}
	if len(dropped) > 0 {
		s.NoteAtEnd("The move drops the providerIDs of the old cluster, and only muster undo puts them back: " + output.ListSome(dropped))
	}
	warnAbout(s, after, func(in *musterv1.Instance) bool { return !strings.HasPrefix(in.ProviderId, nodekeys.ProviderScheme) },
		"these had no cluster, and keep their providerIDs: %s; if those are another cluster's, run muster set NAME --provider-id ''")
}

// warnIfClusterIsNew catches a mistyped name. It does not refuse one, because every cluster is new once.
func warnIfClusterIsNew(ctx context.Context, s *session.Session, name string) {
	list, _ := s.ListClusters(ctx, new(musterv1.ListClustersRequest))
	var known []string
	for _, c := range list.GetClusters() {
		if c.Name != "" {
			known = append(known, c.Name)
		}
	}
	if len(known) > 0 && !slices.Contains(known, strings.ToLower(name)) {
		s.NoteAtEnd(fmt.Sprintf("warning: the cluster %s is new; the clusters so far are %s", refusal.Quote(name), output.ListSome(known)))
	}
}
