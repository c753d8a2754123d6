package nodeplan

import "fmt"

// A Notice becomes an Event. Its message says why, and what to do.
type Notice struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Noticef returns a notice with a formatted message.
func Noticef(reason Reason, format string, args ...any) Notice {
	return Notice{reason, fmt.Sprintf(format, args...)}
}

// A Reason is an Event's reason. People alert on these, so they do not change.
type Reason string

// The reasons, each of which docs/reference/events.md explains.
const (
	ReasonInstanceNotFound       Reason = "InstanceNotFound"
	ReasonInstanceAmbiguous      Reason = "InstanceAmbiguous"
	ReasonInstancePending        Reason = "InstancePending"
	ReasonInstanceRetired        Reason = "InstanceRetired"
	ReasonInstanceInOtherCluster Reason = "InstanceInOtherCluster"
	ReasonInstanceInUse          Reason = "InstanceInUse"
	ReasonNoAddress              Reason = "NoAddress"
	ReasonNodeIPMismatch         Reason = "NodeIPMismatch"
	ReasonNodeContested          Reason = "NodeContested"
	ReasonLeavesNodeSelector     Reason = "LeavesNodeSelector"
	ReasonAddressesChanged       Reason = "AddressesChanged"
	ReasonHardwareChanged        Reason = "HardwareChanged"
	ReasonRecordMissing          Reason = "RecordMissing"
	ReasonRecordOutdated         Reason = "RecordOutdated"
	ReasonRecordReplaced         Reason = "RecordReplaced"
	ReasonAnnotationUnreadable   Reason = "AnnotationUnreadable"
	ReasonInventoryUnavailable   Reason = "InventoryUnavailable"
	ReasonNodeUpdateRefused      Reason = "NodeUpdateRefused"
	ReasonTopologyChanged        Reason = "TopologyChanged"
	ReasonDeletionScheduled      Reason = "DeletionScheduled"
	ReasonDeletionHeld           Reason = "DeletionHeld"
	ReasonServingCertApproved    Reason = "ServingCertApproved"
	ReasonServingCertPending     Reason = "ServingCertPending"
	ReasonPowerUnknown           Reason = "PowerUnknown"
	ReasonOutOfService           Reason = "OutOfService"
	ReasonOutOfServiceHeld       Reason = "OutOfServiceHeld"
	ReasonBackInService          Reason = "BackInService"
	ReasonCordoned               Reason = "Cordoned"
	ReasonUncordoned             Reason = "Uncordoned"
	ReasonDraining               Reason = "Draining"
	ReasonDrainBlocked           Reason = "DrainBlocked"
	ReasonDrained                Reason = "Drained"
	ReasonFenceHeld              Reason = "FenceHeld"
	ReasonPoolMemberFailed       Reason = "PoolMemberFailed"
	ReasonSwitchedOff            Reason = "SwitchedOff"
	ReasonAddressAssigned        Reason = "AddressAssigned"
	ReasonStatusContested        Reason = "StatusContested"
	ReasonJoinTokensFailed       Reason = "JoinTokensFailed"
)

// Routine reports whether the reason's Events are of type Normal rather than Warning.
func (r Reason) Routine() bool {
	switch r {
	case ReasonTopologyChanged, ReasonAddressesChanged, ReasonDeletionScheduled, ReasonServingCertApproved,
		ReasonBackInService, ReasonCordoned, ReasonUncordoned, ReasonSwitchedOff, ReasonAddressAssigned,
		ReasonDraining, ReasonDrained:
		return true
	default:
		return false
	}
}
