package node

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

func StatusText(n *musterv1.Node) string {
	status := Readiness(n.Ready, n.Outcome)
	if n.Cordoned {
		status += ",SchedulingDisabled"
	}
	return status
}

func ProblemText(n *musterv1.Node) string {
	if n.Reason == "" || n.Message == "" {
		return n.Reason + n.Message
	}
	return n.Reason + ": " + n.Message
}

func Readiness(ready bool, outcome musterv1.InstanceNode_Outcome) string {
	switch {
	case outcome == musterv1.InstanceNode_UNKNOWN:
		return "Unknown"
	case ready:
		return "Ready"
	default:
		return "NotReady"
	}
}
