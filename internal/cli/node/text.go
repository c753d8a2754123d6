package node

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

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
