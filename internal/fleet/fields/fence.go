package fields

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

// IsOnByBMC reports whether a BMC says that its machine is on, which outweighs a fence.
func IsOnByBMC(power *musterv1.Power) bool {
	return power.GetState() == musterv1.Power_ON && power.Source == musterv1.Power_BMC
}

// WhyFenceIsHeld is empty unless a Node is fenced, and the daemon keeps that from the shim.
func WhyFenceIsHeld(n *musterv1.InstanceNode, power *musterv1.Power) string {
	if n.GetFence() == nil || n.GetOutOfService() || !IsOnByBMC(power) {
		return ""
	}
	return "its BMC says that it is on; switch it off, or withdraw the fence"
}
