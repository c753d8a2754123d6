package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An explanation is one Node's entry in explain's output.
type explanation struct {
	Node       string            `json:"node"`
	Outcome    nodeplan.Outcome  `json:"outcome"`
	Blocked    bool              `json:"blocked"`
	Deleted    bool              `json:"deleted"`
	Instance   string            `json:"instance"`
	InstanceID string            `json:"instanceId"`
	Evidence   []string          `json:"evidence"`
	Changes    []nodeplan.Change `json:"changes"`
	Notices    []nodeplan.Notice `json:"notices"`
	// Hint says how muster could come to serve a Node that it would leave alone.
	Hint string `json:"hint"`

	// inOtherCluster is set if the Node is within nodeSelector, and matches only another cluster's record.
	inOtherCluster bool
}

func newExplanation(node *v1.Node, answer *musterv1.ResolveNodeResponse, plan nodeplan.Plan) explanation {
	e := explanation{
		Node:       node.Name,
		Outcome:    plan.Outcome,
		Blocked:    plan.Blocked(),
		Deleted:    plan.Deletion != nil && plan.Deletion.Held == "",
		Instance:   answer.Instance.GetName(),
		InstanceID: answer.Instance.GetId(),
		// The lists are never nil, so that JSON shows them as [].
		Evidence:       []string{},
		Changes:        append([]nodeplan.Change{}, plan.Changes...),
		Notices:        append([]nodeplan.Notice{}, plan.Notices...),
		inOtherCluster: plan.Outcome != nodeplan.Excluded && answer.Outcome == musterv1.ResolveNodeResponse_OTHER_CLUSTER,
	}
	for _, evidence := range answer.Evidence {
		e.Evidence = append(e.Evidence, evidence.String())
	}
	matched := answer.Outcome == musterv1.ResolveNodeResponse_MATCHED
	switch {
	case plan.Outcome == nodeplan.Foreign && matched:
		e.Hint = fmt.Sprintf("to have muster serve it, set the providerId of %s to %s",
			e.Instance, refusal.Quote(node.Spec.ProviderID))
	case plan.Outcome == nodeplan.Foreign && answer.Outcome != musterv1.ResolveNodeResponse_OTHER_CLUSTER:
		e.Hint = fmt.Sprintf("no record in this cluster has the providerId %s", refusal.Quote(node.Spec.ProviderID))
	case plan.Outcome == nodeplan.Unmanaged && matched:
		e.Hint = "it has neither a providerID nor the cloud taint; " +
			"to have muster serve it, set adoptNodes (--adopt-nodes shows the result)"
	case plan.Outcome == nodeplan.Unmanaged || plan.Outcome == nodeplan.Foreign:
		e.Hint = answer.Reason
	}
	return e
}

// hasProblem is false for a Node that muster would serve without a warning, or that nodeSelector excludes.
func (e explanation) hasProblem() bool {
	isWarning := func(n nodeplan.Notice) bool { return !n.Reason.Routine() }
	leftAlone := e.Outcome == nodeplan.Foreign || e.Outcome == nodeplan.Unmanaged
	return e.Blocked || e.Deleted || leftAlone || slices.ContainsFunc(e.Notices, isWarning)
}

// explainSummary counts the Nodes by outcome, and by what would happen to them.
func explainSummary(all []explanation) string {
	byOutcome := map[nodeplan.Outcome]int{}
	var changed, deleted, problems int
	for _, e := range all {
		byOutcome[e.Outcome]++
		if e.Deleted {
			deleted++
		} else if len(e.Changes) > 0 {
			changed++
		}
		if e.hasProblem() {
			problems++
		}
	}
	return fmt.Sprintf("%s: %s. To be changed: %d. To be deleted: %d. With problems: %d.",
		words.Count(len(all), "Node"), countsText(byOutcome), changed, deleted, problems)
}

// countsText returns "2 Kept, 1 New".
func countsText[Outcome ~string](counts map[Outcome]int) string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[outcome], " ", outcome))
	}
	return strings.Join(parts, ", ")
}

// reportExplanations prints the explanations and their summary, and fails if a Node would be blocked.
func reportExplanations(p output.Printer, all []explanation, onlyProblems bool) error {
	shown, blocked := []explanation{}, 0
	for _, e := range all {
		if e.hasProblem() || !onlyProblems {
			shown = append(shown, e)
		}
		if e.Blocked {
			blocked++
		}
	}
	if err := printExplanations(p, shown); err != nil {
		return err
	}
	if len(all) > 0 {
		p.Note(explainSummary(all))
	} else if !p.ForPrograms() {
		p.Note("No Nodes found.")
	}
	if blocked > 0 {
		return fmt.Errorf("%d of %d Nodes would be blocked", blocked, len(all))
	}
	return nil
}

func printExplanations(p output.Printer, all []explanation) error {
	rows := [][]string{{"NODE", "OUTCOME", "INSTANCE", "EVIDENCE", "CHANGES"}}
	var details []string
	for _, e := range all {
		evidence := strings.ToLower(strings.ReplaceAll(strings.Join(e.Evidence, ","), "_", "-"))
		changes := fmt.Sprint(len(e.Changes))
		if e.Deleted {
			changes = "DELETE"
		}
		rows = append(rows, []string{e.Node, string(e.Outcome), e.Instance, evidence, changes})
		if len(e.Changes)+len(e.Notices) > 0 || e.Hint != "" {
			details = append(details, "", e.Node+":")
		}
		for _, notice := range e.Notices {
			details = append(details, fmt.Sprintf("  %s: %s", notice.Reason, notice.Message))
		}
		for _, change := range e.Changes {
			details = append(details, "  "+change.String())
		}
		if e.Hint != "" {
			details = append(details, "  left alone: "+e.Hint)
		}
	}
	return printReport(p, map[string]any{"nodes": all}, rows, details)
}

// printReport prints a document for a program, or else a table and the details below it. An empty table is left out.
func printReport(p output.Printer, document any, rows [][]string, details []string) error {
	switch {
	case p.ForPrograms():
		return p.PrintValue(document)
	case len(rows) == 1:
		return nil
	default:
		return cmp.Or(p.PrintTable(rows), p.PrintLines(details...))
	}
}
