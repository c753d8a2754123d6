package status

import (
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	broken  = musterv1.Attention_ERROR
	waiting = musterv1.Attention_WARNING
	notice  = musterv1.Attention_INFO
)

// A kind is one sort of problem.
type kind struct {
	name     string
	severity musterv1.Attention_Severity
	// list is the route that shows such things.
	list string
	// what follows "2 machines" or "2 Nodes" in the message, and filter selects exactly those.
	what, filter string
	// hasMachine is set for a kind that counts machines. It must agree with filter.
	hasMachine func(machine) bool
	// countNodes is set for a kind that counts Nodes.
	countNodes func(*musterv1.Cluster) int32
}

// A machine is what decides whether a record needs attention. Many records have the same.
type machine struct {
	cluster               string
	active, inMaintenance bool
	node                  nodes.Status
	poolState             musterv1.PoolStatus_State
	install               musterv1.Install_State
	hasInstallProblem     bool
}

// These kinds have an item for each cluster, pool or source that has the problem.
var (
	clusterSilent         = &kind{name: "clusterSilent", severity: broken, list: "clusters"}
	addressConflicts      = &kind{name: "addressConflicts", severity: broken, list: "addresses"}
	machinePoolHalted     = &kind{name: "machinePoolHalted", severity: broken, list: "machinePools"}
	machinePoolPaused     = &kind{name: "machinePoolPaused", severity: waiting, list: "machinePools"}
	rollFailed            = &kind{name: "rollFailed", severity: broken, list: "rolls"}
	rollPaused            = &kind{name: "rollPaused", severity: waiting, list: "rolls"}
	addressPoolNearlyFull = &kind{name: "addressPoolNearlyFull", severity: waiting, list: "addressPools"}
	addressPoolPaused     = &kind{name: "addressPoolPaused", severity: waiting, list: "addressPools"}
	drainsBlocked         = &kind{name: "drainsBlocked", severity: waiting, list: "clusters", what: "whose drain is blocked"}
	bmcsFailing           = &kind{name: "bmcsFailing", severity: waiting, list: "clusters", what: "whose BMC keeps failing"}
	tokensSuspended       = &kind{name: "tokensSuspended", severity: waiting, list: "tokens"}
	sourceOverdue         = &kind{name: "sourceOverdue", severity: waiting, list: "sources"}
	sourceRowsLeftOut     = &kind{name: "sourceRowsLeftOut", severity: waiting, list: "sources"}
)

var machinesUnknown = &kind{name: "machinesUnknown", severity: notice, list: "instances",
	what: "whose Node is unknown", filter: "state=active&node=unknown",
	hasMachine: func(m machine) bool { return m.active && m.node == nodes.Unknown }}

// kinds is in the order of the list: the most serious first.
var kinds = []*kind{
	clusterSilent,
	addressConflicts,
	{name: "machinesNotReady", severity: broken, list: "instances",
		what: "whose Node is not Ready", filter: "state=active&node=notReady",
		hasMachine: func(m machine) bool { return m.active && m.node == nodes.NotReady }},
	{name: "poolMembersFailed", severity: broken, list: "instances",
		what: "that a pool failed to start or stop", filter: "poolState=failed",
		hasMachine: func(m machine) bool { return m.poolState == musterv1.PoolStatus_FAILED }},
	machinePoolHalted,
	rollFailed,
	{name: "installsFailed", severity: broken, list: "instances",
		what: "whose installation has failed", filter: "install=failed",
		hasMachine: func(m machine) bool { return m.install == install.Failed }},
	{name: "nodesRetired", severity: broken, list: "nodes",
		what: "whose machine is retired", filter: "outcome=retired", countNodes: (*musterv1.Cluster).GetNodesRetired},

	{name: "nodesFrozen", severity: waiting, list: "nodes",
		what: "frozen", filter: "outcome=frozen", countNodes: (*musterv1.Cluster).GetNodesFrozen},
	{name: "nodesWaiting", severity: waiting, list: "nodes",
		what: "waiting to be initialised", filter: "outcome=waiting", countNodes: (*musterv1.Cluster).GetNodesWaiting},
	{name: "nodesWithoutMachine", severity: waiting, list: "nodes",
		what: "without a machine", filter: "withoutMachine=true", countNodes: (*musterv1.Cluster).GetNodesWithoutMachine},
	{name: "installsBlocked", severity: waiting, list: "instances",
		what: "whose installation cannot begin", filter: "install=wanted&installProblem=true",
		hasMachine: func(m machine) bool { return m.install == install.Wanted && m.hasInstallProblem }},
	{name: "installsStuck", severity: waiting, list: "instances",
		what: "whose installation is stuck", filter: "install=installing&installProblem=true",
		hasMachine: func(m machine) bool { return m.install == install.Installing && m.hasInstallProblem }},
	{name: "machinesWithoutNode", severity: waiting, list: "instances",
		what: "without a Node", filter: "state=active&node=none&maintenance=false&parked=false&installing=false",
		hasMachine: func(m machine) bool {
			return m.active && m.node == nodes.None && !m.inMaintenance && !pool.IsParked(m.poolState) && m.install != install.Installing
		}},
	{name: "machinesPending", severity: waiting, list: "instances",
		what: "waiting for approval", filter: "state=pending",
		hasMachine: func(m machine) bool { return !m.active }},
	tokensSuspended,
	drainsBlocked,
	bmcsFailing,
	machinePoolPaused,
	rollPaused,
	addressPoolNearlyFull,
	addressPoolPaused,
	sourceOverdue,
	sourceRowsLeftOut,

	{name: "machinesInstalling", severity: notice, list: "instances",
		what: "being installed", filter: "install=installing&installProblem=false",
		hasMachine: func(m machine) bool { return m.install == install.Installing && !m.hasInstallProblem }},
	{name: "machinesInMaintenance", severity: notice, list: "instances",
		what: "in maintenance", filter: "state=active&maintenance=true",
		hasMachine: func(m machine) bool { return m.active && m.inMaintenance }},
	machinesUnknown,
}
