package edit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file limits how many machines of a cluster one change may disturb without a confirmation.

// A change is over a cluster's budget if it disturbs more than fewMachines of its machines, and more than a tenth of them.
const fewMachines = 5

// sourceWindow is how long a source's disturbances count. Otherwise a sync could take five machines every five minutes.
const sourceWindow = 24 * time.Hour

func (s *Step) isKept() bool { return s.Prunes && s.IsHeldBack() }

// prunesInDoubt reports whether something is pruned, although the source also lacks many machines that are in use. It is
// then probably the wrong file or directory, and what it prunes is only switched off or not Ready.
func (p *Plan) prunesInDoubt() bool {
	kept, prunes := 0, p.PrunesResources
	for _, step := range p.Steps {
		if step.isKept() {
			kept++
		}
		prunes = prunes || step.Prunes && step.IsChange()
	}
	return prunes && kept > fewMachines
}

// countDisturbances counts the steps against the budget of each cluster.
func (p *Plan) countDisturbances() {
	byCluster, disturbed := map[string]*musterv1.Impact_Disturbance{}, map[*inventory.Record]bool{}
	countsKept := p.prunesInDoubt()
	for _, step := range p.Steps {
		cause := step.disturbance
		if countsKept && step.isKept() {
			cause = "pruning that the guard refuses"
		} else if !step.IsChange() || cause == "" {
			continue
		}
		d := cmp.Or(byCluster[step.cluster], &musterv1.Impact_Disturbance{Cluster: step.cluster})
		d.Machines++
		if !slices.Contains(d.Causes, cause) {
			d.Causes = append(d.Causes, cause)
		}
		byCluster[step.cluster], disturbed[step.Old] = d, true
	}
	if len(disturbed) > fewMachines || len(disturbed) > 0 && p.options.Source != "" {
		p.countClusters(byCluster, disturbed)
	}
	var over, within []*musterv1.Impact_Disturbance
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		d := byCluster[cluster]
		total := d.Machines + d.Earlier
		d.OverBudget = total > fewMachines && total*10 > d.ClusterMachines
		if total <= fewMachines {
			d.ClusterMachines = 0
		}
		if d.OverBudget {
			over = append(over, d)
		} else {
			within = append(within, d)
		}
	}
	p.disturbances = slices.Concat(over, within)
}

// countClusters adds each cluster's size, and the other machines that the source has lately disturbed. It visits every record.
func (p *Plan) countClusters(byCluster map[string]*musterv1.Impact_Disturbance, disturbed map[*inventory.Record]bool) {
	for e := range p.Records.Unsorted() {
		cluster := e.Cluster
		if cluster == "" {
			for _, n := range p.Nodes.NodesOfEntry(e) {
				cluster = cmp.Or(cluster, n.Cluster)
			}
		}
		d := byCluster[cluster]
		if d == nil {
			continue
		}
		if e.Active() {
			d.ClusterMachines++
		}
		if e.WasDisturbed && e.Source == p.options.Source {
			if r := e.Record(); !disturbed[r] && p.now.Sub(r.Given.DisturbTime.AsTime()).Abs() < sourceWindow {
				d.Earlier++
			}
		}
	}
}

// checkConfirmation refuses a change that is over budget and not confirmed, or that is not the one that was confirmed.
func (p *Plan) checkConfirmation() error {
	if !p.options.ValidateOnly && p.options.Confirm == "" && (p.options.Force || !p.Impact.NeedsConfirmation) {
		return nil
	}
	var err error
	p.Digest, err = p.digest()
	switch {
	case err != nil:
		return err
	case p.options.Confirm != "" && p.options.Confirm != p.Digest:
		return refusal.OfField(refusal.Stale, "confirm", "the change would no longer do what its preview showed; preview it again")
	case p.options.Confirm != "" || p.options.ValidateOnly:
		return nil
	}
	var over []string
	for _, d := range p.disturbances {
		if d.OverBudget {
			over = append(over, describeDisturbance(d, p.options.Source))
		}
	}
	return &refusal.Error{Kind: refusal.WrongState, Detail: p.Impact, Message: fmt.Sprintf(
		"this would disturb %s; if that is right, use --force, or over the API send confirm: %s", words.FirstN(over), p.Digest)}
}

func describeDisturbance(d *musterv1.Impact_Disturbance, source string) string {
	where := "of the cluster " + d.Cluster
	if d.Cluster == "" {
		where = "without a cluster"
	}
	text := fmt.Sprintf("%d of the %s %s, by %s", d.Machines, words.Count(d.ClusterMachines, "machine"), where, strings.Join(d.Causes, " or "))
	if d.Earlier > 0 {
		text += fmt.Sprintf(" (the source %s has disturbed %d more within a day)", source, d.Earlier)
	}
	return text
}

// digest covers each record that changes, as it is and as it will be, what the guard thinks of it, each refusal,
// and the companions.
func (p *Plan) digest() (string, error) {
	hash := sha256.New()
	for _, step := range p.Steps {
		if !step.changesRecord && step.Refusal == nil {
			continue
		}
		next := cmp.Or(step.Next.CloneVT(), new(musterv1.Instance))
		next.Power = nil // it changes by itself
		if step.Old != nil {
			fmt.Fprintln(hash, step.Old.Id, step.Old.Etag)
		} else if inventory.IsGeneratedID(next.Id) { // each plan generates another
			next.Id, next.ProviderId = "", strings.TrimSuffix(next.ProviderId, next.Id)
		}
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(next)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "%d %t %t %q %t %d %s", step.Action, step.Refusal != nil, step.harm != nil, step.disturbance,
			step.isRunning, len(encoded), encoded)
	}
	for _, c := range slices.Concat(p.Before, p.After) {
		fmt.Fprintf(hash, "%q", c.Effect)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:12]), nil
}
