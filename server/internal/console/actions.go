package console

import (
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type editRequest = musterv1.EditInstancesRequest

// An action is something to do to one machine or to many. Each is previewed, and then confirmed.
type action struct {
	// Verb begins its title and its button. Note says what it means for the machines.
	Verb, Note string
	// Dangerous actions get a red button.
	Dangerous bool
	// inputs is optional. If it has any, there is no preview until the form has been sent.
	inputs func(pr *pageRequest, isOneMachine bool) []*input
	// fill puts the action into a request that has its machines.
	fill func(*pageRequest, *form, *editRequest)
	// switchesPower marks the one action that is not an edit of records.
	switchesPower bool
}

func (a *action) method() string {
	if a.switchesPower {
		return "SetPower"
	}
	return "UpdateInstance" // a viewer may call EditInstances, but only for a preview
}

func (a *action) send(pr *pageRequest, req *editRequest) (*musterv1.EditInstancesResponse, error) {
	if a.switchesPower {
		return pr.switchPower(req)
	}
	return call[*musterv1.EditInstancesResponse](pr, req)
}

var actions = map[string]*action{
	"edit": {Verb: "Edit", inputs: bulkInputs, fill: setFields,
		Note: "An empty field stays as it is. Type - to clear a field. For labels or taints, that removes all of them."},
	"approve": {Verb: "Approve", inputs: approvalInputs, fill: approve,
		Note: "An approved machine is in service, so its Node is initialised, and it gets its boot profile."},
	"replace": {Verb: "Replace the hardware of", Dangerous: true, inputs: replacementInputs, fill: approve,
		Note: "Use this after a new mainboard. The existing machine gets the pending one's UUID, serial and MACs, and the pending record is erased."},
	"start-maintenance": {Verb: "Start maintenance of", inputs: maintenanceInputs, fill: startMaintenance,
		Note: "The shim cordons each Node. It evicts no pod: use kubectl drain for that."},
	"end-maintenance": {Verb: "End maintenance of", fill: endMaintenance,
		Note: "The shim uncordons each Node that it has cordoned."},
	"move": {Verb: "Move", inputs: moveInputs, fill: move,
		Note: "Drain and delete the machine's Node first."},
	"retire": {Verb: "Retire", Dangerous: true, fill: retire,
		Note: "Retiring says that a machine is gone. Its addresses are freed, and its Node is deleted once it is not Ready."},
	"reinstate": {Verb: "Reinstate", fill: reinstate, Note: "The machine is in service again."},
	"match": {Verb: "Match a Node to", inputs: matchInputs, fill: matchNode,
		Note: "The machine's record gets the Node's name as an alias, and its providerID if it has one."},
	"power": {Verb: "Switch the power of", Dangerous: true, inputs: powerInputs, switchesPower: true,
		Note: "The preview asks the BMC, and sends it no command."},
}

func bulkInputs(pr *pageRequest, _ bool) []*input {
	inputs := []*input{
		{Name: "region", Label: "Region"}, {Name: "zone", Label: "Zone"}, {Name: "rack", Label: "Rack"},
		{Name: "instanceType", Label: "Type"}, {Name: "bootProfile", Label: "Boot profile"},
		{Name: "labels", Label: "Labels", Hint: "KEY=VALUE sets one, and KEY- removes it."},
		{Name: "taints", Label: "Taints", Hint: "KEY=VALUE:EFFECT sets one, and KEY- removes it."},
	}
	if pr.Caller.MayOperate {
		inputs = append(inputs, &input{Name: "pool", Label: "Machine pool"})
	}
	return inputs
}

func setFields(_ *pageRequest, f *form, req *editRequest) {
	set := new(musterv1.Instance)
	req.Action = &musterv1.EditInstancesRequest_Set{Set: set}
	for _, typed := range f.Inputs {
		field, values := fieldOf(typed.Name), []string{typed.Value}
		switch {
		case typed.Value == "":
			continue
		case typed.Value == "-":
			req.Clear = append(req.Clear, field.Path)
			continue
		case field.IsList():
			values = strings.Fields(strings.ReplaceAll(typed.Value, ",", " "))
		}
		cleared, err := field.ReadFlag(set, values...)
		if err != nil {
			typed.Error = err.Error()
		}
		req.Clear = append(req.Clear, cleared...)
	}
}

func approvalInputs(_ *pageRequest, isOneMachine bool) []*input {
	if !isOneMachine {
		return nil
	}
	return []*input{{Name: "name", Label: "New name", Hint: "Optional."}}
}

func replacementInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "replaces", Label: "The existing machine", Hint: "Its name or id."},
		{Name: "id", Label: "The pending machine", Hint: "The same machine, as it enrolled with its new board."},
	}
}

func approve(pr *pageRequest, f *form, req *editRequest) {
	approval := new(musterv1.EditInstancesRequest_Approve)
	if name := f.Input("name"); name != nil {
		approval.Name = name.Value
	}
	if replaces := f.Input("replaces"); replaces != nil {
		approval.Replaces = replaces.Value
		if replaces.Value == "" && pr.Value("filledIn") != "" { // without it, this would be a plain approval
			replaces.Error = "name the machine that has the new board"
		}
	}
	req.Action = &musterv1.EditInstancesRequest_Approve_{Approve: approval}
}

// maintenanceInputs asks for the reason before the preview, because it goes into the records.
func maintenanceInputs(pr *pageRequest, _ bool) []*input {
	reason := pr.reasonInput()
	reason.Hint = "Optional. It is shown on each machine, and kept in the change log."
	return []*input{reason}
}

func startMaintenance(pr *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_StartMaintenance_{
		StartMaintenance: &musterv1.EditInstancesRequest_StartMaintenance{Reason: pr.reason},
	}
}

func endMaintenance(_ *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_EndMaintenance_{EndMaintenance: new(musterv1.EditInstancesRequest_EndMaintenance)}
}

func moveInputs(*pageRequest, bool) []*input {
	return []*input{{Name: "cluster", Label: "To the cluster"}}
}

func move(pr *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_Move_{Move: &musterv1.EditInstancesRequest_Move{Cluster: pr.Value("cluster")}}
}

func retire(_ *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_Retire_{Retire: new(musterv1.EditInstancesRequest_Retire)}
}

func reinstate(_ *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_Reinstate_{Reinstate: new(musterv1.EditInstancesRequest_Reinstate)}
}

func matchInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "id", Label: "Machine", Hint: "Its name or id."}, {Name: "name", Label: "The Node's name"},
		{Name: "cluster", Label: "The Node's cluster"}, {Name: "providerId", Label: "The Node's providerID"},
	}
}

func matchNode(pr *pageRequest, _ *form, req *editRequest) {
	req.Action = &musterv1.EditInstancesRequest_MatchNode_{MatchNode: &musterv1.EditInstancesRequest_MatchNode{
		Name: pr.Value("name"), Cluster: pr.Value("cluster"), ProviderId: pr.Value("providerId"),
	}}
}
