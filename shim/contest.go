package shim

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// After this many repairs of the same addresses, each soon after the last, the
// shim leaves them alone for a while.
const (
	contestRounds = 5
	contestGap    = time.Minute
	contestTruce  = time.Hour
)

// A contest notices another writer of a Node's addresses, such as a kubelet that
// runs without --cloud-provider=external. Addresses that flap every few seconds
// are worse than either side's.
type contest struct {
	wanted, found string
	rounds        int
	last          time.Time
}

// wrote counts a change of addresses.
func (c *contest) wrote(node *v1.Node, plan nodeplan.Plan, now time.Time) {
	if !c.repeats(node, plan) || now.Sub(c.last) > contestGap {
		*c = contest{wanted: fmt.Sprint(plan.Node.Status.Addresses), found: fmt.Sprint(node.Status.Addresses)}
	}
	c.rounds++
	c.last = now
}

func (c *contest) repeats(node *v1.Node, plan nodeplan.Plan) bool {
	return c.wanted == fmt.Sprint(plan.Node.Status.Addresses) && c.found == fmt.Sprint(node.Status.Addresses)
}

// referee takes the addresses out of a plan during a truce, and says so.
func (c *contest) referee(node *v1.Node, plan nodeplan.Plan, now time.Time) []nodeplan.Notice {
	if c.rounds < contestRounds || now.Sub(c.last) > contestTruce || !c.repeats(node, plan) || nodeplan.Tainted(node) {
		return nil
	}
	plan.Node.Status.Addresses = node.Status.Addresses
	return []nodeplan.Notice{{
		Reason: nodeplan.ReasonAddressesContested,
		Message: "something keeps setting other addresses than the record's, so they are left alone for an hour; " +
			"run the kubelet with --cloud-provider=external, and turn off any other cloud provider",
	}}
}
