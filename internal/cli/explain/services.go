package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// What would happen to a Service, besides the daemon's outcomes Waiting, Conflict and Foreign.
const (
	serviceKeeps = "Kept"
	serviceGets  = "New"
	serviceMoves = "Changed"
)

// A serviceExplanation is one Service's entry in explain's output.
type serviceExplanation struct {
	Service string `json:"service"`
	Outcome string `json:"outcome"`
	// Current has what is in its status, and Addresses what would be. An address that the daemon would choose is an example.
	Current   []string `json:"current"`
	Addresses []string `json:"addresses"`
	Pool      string   `json:"pool"`
	Reason    string   `json:"reason"`
	Message   string   `json:"message"`
}

func (e serviceExplanation) hasProblem() bool {
	return e.Outcome != serviceKeeps && e.Outcome != serviceGets
}

// explainServices previews turning load balancers on. It fails if a Service would lose its address, wait, or have a conflict.
func explainServices(ctx context.Context, s *session.Session, config cloudconfig.Config, services []*v1.Service, onlyProblems bool) error {
	req := &musterv1.PreviewAddressesRequest{Cluster: config.Settings.Cluster}
	for _, service := range services {
		if facts := config.LoadBalancers.Facts(service); !facts.Gone {
			req.Services = append(req.Services, facts)
		}
	}
	preview, err := s.PreviewAddresses(ctx, req)
	if err != nil {
		return err
	}
	shown, counts := []serviceExplanation{}, map[string]int{}
	for i, answer := range preview.Assignments {
		e := explainService(req.Services[i], answer)
		counts[e.Outcome]++
		if e.hasProblem() || !onlyProblems {
			shown = append(shown, e)
		}
	}
	if err := printServiceExplanations(s.Printer, shown); err != nil {
		return err
	}
	s.Note(servicesSummary(len(preview.Assignments), counts, preview.PausedPools)...)
	if harmed := counts[serviceMoves] + counts["Waiting"] + counts["Conflict"]; harmed > 0 {
		return fmt.Errorf("%d of %d Services would change their address, wait, or have a conflict", harmed, len(req.Services))
	}
	return nil
}

func explainService(facts *musterv1.ServiceFacts, answer *musterv1.Assignment) serviceExplanation {
	e := serviceExplanation{
		Service: facts.Service, Outcome: output.EnumText(answer.Outcome), Pool: answer.Pool, Reason: answer.Reason, Message: answer.Message,
		Current: append([]string{}, facts.Current...), // never nil, so that JSON shows []
	}
	e.Addresses = e.Current
	if len(answer.Addresses) > 0 {
		e.Addresses = answer.Addresses
	}
	isLost := func(ip string) bool { return !slices.Contains(e.Addresses, ip) }
	switch {
	case answer.Outcome == musterv1.Assignment_FOREIGN && facts.Unmanaged:
		e.Message = "left alone: it is being deleted, or loadBalancers.classes lacks its class"
	case answer.Outcome == musterv1.Assignment_FOREIGN:
		e.Message = "left alone: its address is in no address pool; to have muster serve it, add that address to a pool"
	case answer.Outcome != musterv1.Assignment_ASSIGNED:
	case len(answer.Addresses) == 0:
		e.Outcome = serviceKeeps
	case slices.ContainsFunc(e.Current, isLost):
		e.Outcome, e.Message = serviceMoves, "its annotations or spec.loadBalancerIP ask for something else than it has"
	default:
		e.Outcome = serviceGets
	}
	return e
}

func printServiceExplanations(p output.Printer, all []serviceExplanation) error {
	rows := [][]string{{"SERVICE", "OUTCOME", "CURRENT", "WOULD-HAVE", "POOL"}}
	var details []string
	for _, e := range all {
		rows = append(rows, []string{e.Service, e.Outcome, strings.Join(e.Current, ","), strings.Join(e.Addresses, ","), e.Pool})
		if e.Message != "" {
			details = append(details, "", e.Service+":", "  "+strings.TrimPrefix(e.Reason+": "+e.Message, ": "))
		}
	}
	return printReport(p, map[string]any{"services": all}, rows, details)
}

func servicesSummary(total int, counts map[string]int, pausedPools []string) []string {
	if total == 0 {
		return []string{"No Services of type LoadBalancer found."}
	}
	lines := []string{fmt.Sprintf("%s of type LoadBalancer: %s.", words.Count(total, "Service"), countsText(counts))}
	if counts[serviceGets]+counts[serviceMoves] > 0 {
		lines = append(lines, "A new address is only an example, unless the Service asks for it or has had it.")
	}
	if len(pausedPools) > 0 {
		lines = append(lines, fmt.Sprintf("This is how it would be after: muster address-pool resume %s", strings.Join(pausedPools, " ")))
	}
	return lines
}
