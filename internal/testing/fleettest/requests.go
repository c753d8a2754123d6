package fleettest

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Seed stores a record in the state that it names.
func (f *Fleet) Seed(text string) *musterv1.Instance {
	f.T.Helper()
	in := f.Instance(text)
	normal, err := record.Normalize(in)
	Must(f.T, err)
	e := inventory.Creation(normal)
	if in.State == record.Pending {
		e.Next.State = record.Pending
	}
	Must(f.T, f.Write(Tester, e))
	if in.State == record.Retired {
		return f.OK(f.Retire(e.Next.Id))
	}
	return e.Next
}

// Write takes one edit through the guard, and commits it.
func (f *Fleet) Write(caller auth.Caller, e inventory.Edit) error {
	_, err := f.Edits.Run(f.T.Context(), caller, edit.Request{Check: edit.RefuseWhole, AddSteps: func(p *edit.Plan) error {
		p.AddStep(e)
		return nil
	}})
	return err
}

// Get reads a record.
func (f *Fleet) Get(ref string) (*musterv1.Instance, error) {
	return f.Inventory.Get(f.T.Context(), Tester, &musterv1.GetInstanceRequest{Ref: ref})
}

// All returns the records of every state.
func (f *Fleet) All() []*musterv1.Instance {
	states := []musterv1.Instance_State{record.Pending, record.Active, record.Retired}
	page, err := f.Search.List(f.T.Context(), Tester, &musterv1.ListInstancesRequest{State: states})
	Must(f.T, err)
	return page.Instances
}

// Create registers a machine.
func (f *Fleet) Create(text string) (*musterv1.Instance, error) {
	return f.Edits.Create(f.T.Context(), Tester, &musterv1.CreateInstanceRequest{Instance: f.Instance(text)})
}

// Put creates a record, or writes to it.
func (f *Fleet) Put(ref, text string) (*musterv1.Instance, error) {
	return f.Edits.Put(f.T.Context(), Tester, &musterv1.PutInstanceRequest{Ref: ref, Instance: f.Instance(text)})
}

// Patch writes to a record. The paths are the update's mask.
func (f *Fleet) Patch(ref, text string, paths ...string) (*musterv1.Instance, error) {
	return f.PatchAs(Tester, ref, text, paths...)
}

// PatchAs is Patch for any caller.
func (f *Fleet) PatchAs(caller auth.Caller, ref, text string, paths ...string) (*musterv1.Instance, error) {
	return f.Edits.Update(f.T.Context(), caller, &musterv1.UpdateInstanceRequest{
		Ref: ref, Instance: f.Instance(text), UpdateMask: &fieldmaskpb.FieldMask{Paths: paths},
	})
}

// Move takes a MoveInstanceRequest.
func (f *Fleet) Move(caller auth.Caller, request string) (*musterv1.Instance, error) {
	return f.Edits.Move(f.T.Context(), caller, Parse(f.T, new(musterv1.MoveInstanceRequest), request))
}

// Retire marks a machine as gone.
func (f *Fleet) Retire(ref string) (*musterv1.Instance, error) { return f.RetireAs(Tester, ref) }

// RetireAs is Retire for any caller.
func (f *Fleet) RetireAs(caller auth.Caller, ref string) (*musterv1.Instance, error) {
	return f.Edits.Retire(f.T.Context(), caller, &musterv1.RetireInstanceRequest{Ref: ref})
}

// Reinstate returns a retired machine to service.
func (f *Fleet) Reinstate(ref string) (*musterv1.Instance, error) {
	return f.Edits.Reinstate(f.T.Context(), Tester, &musterv1.ReinstateInstanceRequest{Ref: ref})
}

// Purge erases a record.
func (f *Fleet) Purge(ref string) (*musterv1.Instance, error) {
	return f.Edits.Purge(f.T.Context(), Tester, &musterv1.PurgeInstanceRequest{Ref: ref})
}

// ReportPower says whether a machine is on.
func (f *Fleet) ReportPower(ref string, state musterv1.Power_State) (*musterv1.Instance, error) {
	return f.ReportPowerAs(Tester, ref, state)
}

// ReportPowerAs is ReportPower for any caller.
func (f *Fleet) ReportPowerAs(caller auth.Caller, ref string, state musterv1.Power_State) (*musterv1.Instance, error) {
	return f.Power.Report(f.T.Context(), caller, &musterv1.ReportPowerRequest{Ref: ref, State: state})
}

// Import takes the fields of an ImportInstancesRequest, and returns its report in brief.
func (f *Fleet) Import(caller auth.Caller, request string) (string, error) {
	req := Parse(f.T, new(musterv1.ImportInstancesRequest), "{"+request+"}")
	report, err := merge.Apply(f.T.Context(), f.Edits, caller, req)
	var lines []string
	for _, r := range report.GetResults() {
		line := fmt.Sprint(r.Action, " ", r.Name)
		for _, c := range r.Changes {
			if r.Action == musterv1.ImportResult_UPDATED {
				line += fmt.Sprintf(" %s:%s>%s", c.Field, c.OldValue, c.NewValue)
			}
		}
		lines = append(lines, strings.Join(append([]string{line}, r.Notes...), " / "))
	}
	return strings.Join(lines, "; "), err
}

// PutProfile writes some fields of a boot profile.
func (f *Fleet) PutProfile(name, fields string) {
	f.T.Helper()
	req := Parse(f.T, new(musterv1.PutBootProfileRequest), "{'ref':'"+name+"','profile':{"+fields+"}}")
	_, err := profile.Profiles{Ledger: f.Ledger}.Put(f.T.Context(), Tester, req)
	Must(f.T, err)
}

// Report is a shim's request, which must succeed. Its Nodes have the hash 0 unless they say otherwise, and so the digests agree.
func (f *Fleet) Report(request string) *musterv1.ReportNodesResponse {
	f.T.Helper()
	resp, err := f.ReportAs(Tester, request)
	Must(f.T, err)
	return resp
}

// ReportAs takes a ReportNodesRequest.
func (f *Fleet) ReportAs(caller auth.Caller, request string) (*musterv1.ReportNodesResponse, error) {
	return f.Nodes.Report(f.T.Context(), caller, Parse(f.T, new(musterv1.ReportNodesRequest), request))
}

// RunNodes reports a Ready Node for each of these machines.
func (f *Fleet) RunNodes(cluster string, machines ...*musterv1.Instance) {
	req := &musterv1.ReportNodesRequest{Cluster: cluster}
	for _, in := range machines {
		req.Nodes = append(req.Nodes, &musterv1.Node{
			Name: in.Name, InstanceId: in.Id, ProviderId: in.ProviderId, Ready: true, Outcome: musterv1.InstanceNode_MANAGED,
		})
	}
	_, err := f.Nodes.Report(f.T.Context(), Tester, req)
	Must(f.T, err)
}
