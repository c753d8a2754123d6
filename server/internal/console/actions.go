package console

import (
	"net/url"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/rest"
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
	// field is its field in an edit's request. Its inputs are named as the fields of that one.
	field string
	// read is optional. It puts inputs that are named otherwise into the request.
	read func(*editRequest, *form)
	// An action that is no edit has no field. It has the name of its RPC, and a function that plans it for one machine.
	rpc  string
	plan func(*pageRequest, search.Machine) singleAction
}

func (a *action) isEdit() bool { return a.field != "" }

func (a *action) switchesPower() bool { return a.rpc == "SetPower" }

// fill puts the action, with what was typed, into a request.
func (a *action) fill(req *editRequest, f *form) error {
	if !a.isEdit() {
		return nil
	}
	message := req.ProtoReflect().Mutable(req.ProtoReflect().Descriptor().Fields().ByJSONName(a.field)).Message()
	if a.read != nil {
		a.read(req, f)
		return nil
	}
	values := url.Values{}
	for _, typed := range f.Inputs {
		values.Set(typed.Name, typed.Value)
		if typed.Name == "ipFrom" {
			values[typed.Name] = typed.items()
		}
	}
	values.Del("id") // it selects the machine
	return rest.ApplyQuery(values, message)
}

func (a *action) method() string {
	if !a.isEdit() {
		return a.rpc
	}
	return "UpdateInstance" // a viewer may call EditInstances, but only for a preview
}

func (a *action) send(pr *pageRequest, req *editRequest) (*musterv1.EditInstancesResponse, error) {
	if !a.isEdit() {
		return pr.sendSingle(a, req)
	}
	if req.GetPurge() != nil {
		if err := pr.limitToPending(req); err != nil {
			return nil, err
		}
	}
	return call[*musterv1.EditInstancesResponse](pr, req)
}

// limitToPending makes a purge a rejection. The daemon would erase a retired record too, which the button does not say.
func (pr *pageRequest) limitToPending(req *editRequest) error {
	if req.Filter != nil {
		req.Filter.State = []musterv1.Instance_State{musterv1.Instance_PENDING}
	}
	for _, ref := range req.Refs {
		m, err := pr.getMachine(ref)
		if err != nil {
			return err
		}
		if m.State == musterv1.Instance_RETIRED {
			return refusal.New(refusal.WrongState, "%s is retired, and only a pending machine can be rejected", m.Name)
		}
	}
	return nil
}

var actions = map[string]*action{
	"edit": {Verb: "Edit", inputs: bulkInputs, field: "set", read: setFields,
		Note: "An empty field stays as it is. Type - to clear a field. For labels or taints, that removes all of them."},
	"approve": {Verb: "Approve", inputs: approvalInputs, field: "approve",
		Note: "An approved machine is in service, so its Node is initialised, and it gets its boot profile."},
	"reject": {Verb: "Reject", Dangerous: true, field: "purge",
		Note: "The pending record is erased, and no undo brings it back. The machine can enrol again."},
	"replace": {Verb: "Replace the hardware of", Dangerous: true, inputs: replacementInputs, field: "approve",
		Note: "Use this after a new mainboard. The existing machine gets the pending one's UUID, serial, MACs and facts, and the pending record is erased."},
	"start-maintenance": {Verb: "Start maintenance of", inputs: maintenanceInputs, field: "startMaintenance",
		Note: "The shim cordons each Node. To evict its pods too, press Drain on the machine's page."},
	"drain": {Verb: "Drain", Dangerous: true, inputs: drainInputs, field: "startMaintenance", read: readDrain,
		Note: "This starts a maintenance, and the shim evicts the Node's pods within their disruption budgets. End the maintenance afterwards."},
	"end-maintenance": {Verb: "End maintenance of", field: "endMaintenance",
		Note: "The shim uncordons each Node that it has cordoned."},
	"move": {Verb: "Move", inputs: moveInputs, field: "move",
		Note: "Drain and delete the machine's Node first."},
	"retire": {Verb: "Retire", Dangerous: true, field: "retire",
		Note: "Retiring says that a machine is gone. Its addresses are freed, and its Node is deleted once it is not Ready."},
	"reinstate": {Verb: "Reinstate", field: "reinstate", Note: "The machine is in service again."},
	"match": {Verb: "Match a Node to", inputs: matchInputs, field: "matchNode",
		Note: "The machine's record gets the Node's name as an alias, and its providerID if it has one."},
	"power": {Verb: "Switch the power of", Dangerous: true, inputs: powerInputs, rpc: "SetPower", plan: (*pageRequest).planPower,
		Note: "The preview asks the BMC, and sends it no command."},
	"fence": {Verb: "Fence", Dangerous: true, inputs: fenceInputs, rpc: "FenceInstance", plan: (*pageRequest).planFence,
		Note: "You give your word that the machine is dead. Kubernetes then releases its pods and volumes. " +
			"If it still runs, two machines may write to one volume."},
	"reinstall": {Verb: "Reinstall", Dangerous: true, rpc: "ReinstallInstance", plan: (*pageRequest).planReinstall,
		Note: "The machine's next network boot erases its disk, and no undo takes that back. This does not restart it."},
}

func bulkInputs(pr *pageRequest, _ bool) []*input {
	inputs := []*input{
		{Name: "region", Label: "Region"}, {Name: "zone", Label: "Zone"}, {Name: "rack", Label: "Rack"},
		{Name: "instanceType", Label: "Type"}, {Name: "bootProfile", Label: "Boot profile"},
		{Name: "labels", Label: "Labels", Hint: "KEY=VALUE sets one, and KEY- removes it."},
		{Name: "taints", Label: "Taints", Hint: "KEY=VALUE:EFFECT sets one, and KEY- removes it."},
	}
	if pr.Caller.Grants.Have(inventory.PoolRoles...) {
		inputs = append(inputs, &input{Name: "pool", Label: "Machine pool"})
	}
	return inputs
}

func setFields(req *editRequest, f *form) {
	for _, typed := range f.Inputs {
		field, values := fieldOf(typed.Name), []string{typed.Value}
		switch {
		case typed.Value == "":
			continue
		case typed.Value == "-":
			req.Clear = append(req.Clear, field.Path)
			continue
		case field.IsList():
			values = typed.items()
		}
		cleared, err := field.ReadFlag(req.GetSet(), values...)
		if err != nil {
			typed.Error = err.Error()
		}
		req.Clear = append(req.Clear, cleared...)
	}
}

func approvalInputs(pr *pageRequest, isOneMachine bool) []*input {
	name := &input{Name: "name", Label: "New name", Hint: "Optional. In r12-n{seq:02}, the machine gets the lowest free number."}
	if !isOneMachine {
		name.Hint = "Optional. A pattern such as r12-n{seq:02} gives the lowest free numbers, by rack unit or else by order of enrolment."
	}
	var choices []string
	answer, _ := probe[*musterv1.ListSubnetsResponse](pr, new(musterv1.ListSubnetsRequest))
	for _, s := range answer.GetSubnets() {
		if s.Usage != nil {
			choices = append(choices, s.Name+" ("+words.AddressCount(s.Usage.Free)+" free)")
		}
	}
	ipFrom := &input{Name: "ipFrom", Label: "Address from the subnet", Hint: "Optional. No subnet has addresses to allocate yet."}
	if len(choices) > 0 {
		ipFrom.Hint = "Optional. A free address replaces the DHCP lease. Name one subnet, or one of each IP family: " + words.FirstN(choices) + "."
	}
	return []*input{name, ipFrom}
}

func replacementInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "replaces", Label: "The existing machine", Hint: "Its name or id.", required: true},
		{Name: "id", Label: "The pending machine", Hint: "The same machine, as it enrolled with its new board.", required: true},
	}
}

// maintenanceInputs asks for the reason before the preview, because it goes into the records.
func maintenanceInputs(pr *pageRequest, _ bool) []*input {
	reason := pr.reasonInput()
	reason.Hint = "Optional. It is shown on each machine, and kept in the change log."
	return []*input{reason}
}

func moveInputs(*pageRequest, bool) []*input {
	return []*input{{Name: "cluster", Label: "To the cluster"}}
}

func matchInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "id", Label: "Machine", Hint: "Its name or id.", required: true}, {Name: "name", Label: "The Node's name"},
		{Name: "cluster", Label: "The Node's cluster"}, {Name: "providerId", Label: "The Node's providerID"},
	}
}
