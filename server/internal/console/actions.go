package console

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An action is something to do to one machine or to many. Each is previewed, and then confirmed.
type action struct {
	// Verb begins its title and its button. Note says what it means for the machines.
	Verb, Note string
	// method is the RPC that the visitor's role must allow.
	method string
	// Dangerous actions get a red button, and a warning about Ready Nodes.
	Dangerous bool
	// single is true if it takes only one machine.
	single bool
	// inputs is optional. If it has any, there is no preview until the form has been sent.
	inputs func(v *visit, isOneMachine bool) []*input
	// do must write nothing with validateOnly, and otherwise only if the record still has old's etag.
	do func(v *visit, f *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error)
}

var actions = map[string]*action{
	"edit": {Verb: "Edit", method: "UpdateInstance", inputs: bulkInputs, do: updating(editInBulk),
		Note: "An empty field stays as it is. Type - to clear a field. For labels or taints, that removes all of them."},
	"approve": {Verb: "Approve", method: "ApproveInstance", inputs: approvalInputs, do: approve,
		Note: "An approved machine is in service, so its Node is initialised, and it gets its boot profile."},
	"replace": {Verb: "Replace the hardware of", method: "ApproveInstance", Dangerous: true, single: true, inputs: replacementInputs, do: replace,
		Note: "Use this after a new mainboard. The existing machine gets the pending one's UUID, serial and MACs, and the pending record is erased."},
	"start-maintenance": {Verb: "Start maintenance of", method: "UpdateInstance", do: updating(startMaintenance),
		Note: "The shim cordons each Node. It evicts no pod: use kubectl drain for that."},
	"end-maintenance": {Verb: "End maintenance of", method: "UpdateInstance", do: updating(endMaintenance),
		Note: "The shim uncordons each Node that it has cordoned."},
	"move": {Verb: "Move", method: "MoveInstance", do: move,
		inputs: func(*visit, bool) []*input { return []*input{{Name: "cluster", Label: "To the cluster"}} },
		Note:   "A machine cannot be moved while its Node is Ready."},
	"retire": {Verb: "Retire", method: "RetireInstance", Dangerous: true, do: retire,
		Note: "Retiring says that a machine is gone. Its addresses are freed, and its Node is deleted once it is not Ready."},
	"reinstate": {Verb: "Reinstate", method: "ReinstateInstance", do: reinstate, Note: "The machine is in service again."},
	"match": {Verb: "Match a Node to", method: "UpdateInstance", single: true, inputs: matchInputs, do: updating(match),
		Note: "The machine's record gets the Node's name as an alias, and its providerID if it has one."},
	"power": {Verb: "Switch the power of", method: "SetPower", Dangerous: true, single: true, inputs: powerInputs, do: switchPower,
		Note: "The preview asks the BMC, and sends it no command."},
}

// write makes a call that answers with the new record.
func (v *visit) write(old *musterv1.Instance, req proto.Message) ([]*musterv1.FieldChange, error) {
	next, err := call[*musterv1.Instance](v, req)
	if err != nil {
		return nil, err
	}
	return fields.Diff(old, next), nil
}

// An edit changes a record, and returns the paths that it has set.
type edit = func(v *visit, f *form, in *musterv1.Instance, validateOnly bool) (paths []string)

func updating(change edit) func(*visit, *form, *musterv1.Instance, bool) ([]*musterv1.FieldChange, error) {
	return func(v *visit, f *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
		in := proto.CloneOf(old)
		paths := change(v, f, in, validateOnly)
		if len(paths) == 0 {
			return nil, nil
		}
		return v.write(old, &musterv1.UpdateInstanceRequest{
			Ref: old.Id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Etag: old.Etag, ValidateOnly: validateOnly,
		})
	}
}

func bulkInputs(v *visit, _ bool) []*input {
	inputs := []*input{
		{Name: "region", Label: "Region"}, {Name: "zone", Label: "Zone"}, {Name: "rack", Label: "Rack"},
		{Name: "instanceType", Label: "Type"}, {Name: "bootProfile", Label: "Boot profile"},
		{Name: "labels", Label: "Labels", Hint: "KEY=VALUE sets one, and KEY- removes it."},
		{Name: "taints", Label: "Taints", Hint: "KEY=VALUE:EFFECT sets one, and KEY- removes it."},
	}
	if v.Caller.MayOperate {
		inputs = append(inputs, &input{Name: "pool", Label: "Machine pool"})
	}
	return inputs
}

func editInBulk(_ *visit, f *form, in *musterv1.Instance, _ bool) (paths []string) {
	for _, typed := range f.Inputs {
		field, err := fieldOf(typed.Name), error(nil)
		switch {
		case typed.Value == "":
			continue
		case typed.Value == "-":
			err = field.Replace(in, "")
		case field.IsList():
			err = field.SetFlag(in, strings.Fields(strings.ReplaceAll(typed.Value, ",", " "))...)
		default:
			err = field.SetFlag(in, typed.Value)
		}
		if err != nil {
			typed.Error = err.Error()
		}
		paths = append(paths, field.Path)
	}
	return paths
}

// startMaintenance leaves somebody else's maintenance as it is. The reason is typed after the preview, so that has none.
func startMaintenance(v *visit, _ *form, in *musterv1.Instance, validateOnly bool) []string {
	if in.Maintenance != nil {
		return nil
	}
	if in.Maintenance = new(musterv1.Maintenance); !validateOnly {
		in.Maintenance.Reason = v.reason
	}
	return []string{"maintenance"}
}

func endMaintenance(_ *visit, _ *form, in *musterv1.Instance, _ bool) []string {
	in.Maintenance = nil
	return []string{"maintenance"}
}

func matchInputs(*visit, bool) []*input {
	return []*input{
		{Name: "id", Label: "Machine", Hint: "Its name or id."}, {Name: "aliases", Label: "The Node's name"},
		{Name: "cluster", Label: "The Node's cluster"}, {Name: "providerId", Label: "The Node's providerID"},
	}
}

func match(v *visit, f *form, in *musterv1.Instance, _ bool) []string {
	switch typed := f.Input("id"); {
	case in.State != musterv1.Instance_ACTIVE:
		typed.Error = in.Name + " is " + strings.ToLower(in.State.String()) + ", so no Node can match it"
	case in.Cluster != "" && in.Cluster != v.Value("cluster"):
		typed.Error = in.Name + " belongs to the cluster " + in.Cluster + ", and the Node does not"
	case in.Node.GetName() != "":
		typed.Error = in.Name + " already has the Node " + in.Node.Name
	}
	if name := v.Value("aliases"); name != "" && name != in.Name && !slices.Contains(in.Aliases, name) {
		in.Aliases = append(in.Aliases, name)
	}
	in.ProviderId = cmp.Or(v.Value("providerId"), in.ProviderId)
	return []string{"aliases", "providerId"}
}

func approvalInputs(_ *visit, isOneMachine bool) []*input {
	if !isOneMachine {
		return nil
	}
	return []*input{{Name: "name", Label: "New name", Hint: "Optional."}}
}

func approve(v *visit, f *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	req := &musterv1.ApproveInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: validateOnly}
	if name := f.Input("name"); name != nil {
		req.Name = name.Value
	}
	return v.write(old, req)
}

func replacementInputs(*visit, bool) []*input {
	return []*input{
		{Name: "id", Label: "The existing machine", Hint: "Its name or id."},
		{Name: "pending", Label: "The pending machine", Hint: "The same machine, as it enrolled with its new board."},
	}
}

func replace(v *visit, _ *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	pending, err := v.getMachine(v.Value("pending"))
	if err != nil {
		return nil, refusal.OfField(refusal.NotFound, "pending", "%s", messageOf(err))
	}
	return v.write(old, &musterv1.ApproveInstanceRequest{Ref: pending.Id, Etag: pending.Etag, Replaces: old.Id, ValidateOnly: validateOnly})
}

func move(v *visit, _ *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	return v.write(old, &musterv1.MoveInstanceRequest{Ref: old.Id, Cluster: v.Value("cluster"), Etag: old.Etag, ValidateOnly: validateOnly})
}

func retire(v *visit, _ *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	return v.write(old, &musterv1.RetireInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: validateOnly})
}

func reinstate(v *visit, _ *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	return v.write(old, &musterv1.ReinstateInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: validateOnly})
}

var powerActions = options("ON", "Switch on", "SHUTDOWN", "Shut down", "OFF", "Cut the power", "CYCLE", "Cut the power, and switch on")

var powerButtons = map[string]string{"ON": "Switch on", "SHUTDOWN": "Shut down", "OFF": "Cut the power of", "CYCLE": "Power-cycle"}

func powerInputs(*visit, bool) []*input {
	return []*input{
		{Name: "action", Label: "Command", Kind: "radio", Options: powerActions},
		{Name: "networkBoot", Label: "Boot from the network, this once", Kind: "checkbox", Hint: "Its boot profile may erase its disk."},
		{Name: "force", Label: "Force", Kind: "checkbox", Hint: "Go on even if its Node may have work on it, or there is no UUID to show that this is the right BMC."},
	}
}

func switchPower(v *visit, _ *form, old *musterv1.Instance, validateOnly bool) ([]*musterv1.FieldChange, error) {
	req := &musterv1.SetPowerRequest{
		Ref: old.Id, Action: musterv1.SetPowerRequest_Action(musterv1.SetPowerRequest_Action_value[v.Value("action")]),
		NetworkBoot: v.Value("networkBoot") != "", Force: v.Value("force") != "", Etag: old.Etag, ValidateOnly: validateOnly,
	}
	resp, err := call[*musterv1.SetPowerResponse](v, req)
	if err != nil || resp.Unchanged {
		return nil, err
	}
	command := powerActions[req.Action-1].Label
	if req.NetworkBoot {
		command += "; boot from the network"
	}
	if req.Force {
		command += " (forced)"
	}
	return []*musterv1.FieldChange{{Field: "power", OldValue: powerMark(resp.Power).Label, NewValue: command}}, nil
}
