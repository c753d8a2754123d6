package install_test

import (
	"fmt"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what happens to records and Nodes in a random history.

// changeNode lets something happen in the cluster. The daemon may hear of it much later.
func (h *history) changeNode(m *machine) {
	n := m.actual
	m.lives++
	switch what := pick(h, "restart", "rename", "flap", "flap", "cordon", "delete", "delete"); {
	case n == node{} || what == "rename":
		n = node{name: fmt.Sprint("node-", m.id, "-", pick(h, 0, m.lives)), boot: m.lives, ready: h.random.IntN(3) > 0, life: m.lives}
	case n.cordoned && n.ready && h.random.IntN(2) == 0:
		n.cordoned = false
	case what == "restart":
		n.boot, n.life = m.lives, m.lives
	case what == "flap" && n.ready:
		n.ready = false
	case what == "flap":
		n.ready, n.life = true, m.lives
	case what == "cordon":
		n.cordoned = true
	default:
		n = node{}
	}
	m.actual, m.late = n, append(m.late, n)
	if h.random.IntN(2) == 0 {
		h.report(m)
	}
}

// report gives the daemon the oldest news of a machine, or repeats the last.
func (h *history) report(m *machine) {
	n := m.reported
	if len(m.late) > 0 {
		n, m.late = m.late[0], m.late[1:]
	}
	h.note(m.id, "is reported as", fmt.Sprintf("%+v", n))
	req := &musterv1.ReportNodesRequest{Cluster: "prod"}
	if m.reported.name != "" && m.reported.name != n.name {
		req.Deleted = []string{m.reported.name}
	}
	if n != (node{}) {
		sent := &musterv1.Node{
			Name: n.name, Ready: n.ready, Cordoned: n.cordoned, BootId: new(fmt.Sprint(n.boot)), SystemUuid: m.uuid,
			Outcome: musterv1.InstanceNode_UNMANAGED,
		}
		if m.isManaged {
			sent.InstanceId, sent.Outcome = m.id, musterv1.InstanceNode_MANAGED
		}
		req.Nodes = []*musterv1.Node{sent}
	}
	_, err := h.replica().Nodes.Report(h.t.Context(), fleettest.Tester, req)
	fleettest.Must(h.t, err)
	m.tell(n)
	h.hearing = hearing{hasReported: true, isKnown: true, at: h.later}
}

func (h *history) create(m *machine) {
	state := pick(h, "ACTIVE", "PENDING")
	h.note(m.id, "is created", state)
	h.replica().Seed(fmt.Sprintf("{'id':'%[1]s','name':'%[1]s','state':'%s','cluster':'prod',"+
		"'hardware':{'macs':['%s'],'systemUuid':'%s'},'addresses':[{'address':'%s'}]}", m.id, state, m.references[0], m.uuid, m.references[1]))
	h.readRecord(m)
	m.ask(false)
}

// newChange returns the caller of a change that may be undone.
func (h *history) newChange() auth.Caller {
	caller := fleettest.Tester
	caller.ChangeID = changeid.New()
	return caller
}

func (h *history) edit(m *machine) {
	ctx, caller, edits := h.t.Context(), h.newChange(), h.replica().Edits
	update := func(in *musterv1.Instance, path string) (*musterv1.Instance, error) {
		req := &musterv1.UpdateInstanceRequest{Ref: m.id, Instance: in, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{path}}}
		return edits.Update(ctx, caller, req)
	}
	what := pick(h, map[string][]string{
		"":        {"rename"},
		"PENDING": {"approve", "approve", "approve", "purge"},
		"ACTIVE":  {"rename", "maintenance", "profile", "retire"},
		"RETIRED": {"reinstate", "reinstate", "purge"},
	}[m.state]...)
	if m.lacksProfile && m.state == "ACTIVE" {
		what = "profile"
	}
	h.note(what, m.id, "as change", len(h.changes))
	var err error
	switch what {
	case "approve":
		_, err = edits.Approve(ctx, caller, &musterv1.ApproveInstanceRequest{Ref: m.id})
	case "purge":
		_, err = edits.Purge(ctx, caller, &musterv1.PurgeInstanceRequest{Ref: m.id, Force: true})
	case "retire":
		_, err = edits.Retire(ctx, caller, &musterv1.RetireInstanceRequest{Ref: m.id})
	case "reinstate":
		_, err = edits.Reinstate(ctx, caller, &musterv1.ReinstateInstanceRequest{Ref: m.id})
	case "rename":
		_, err = update(&musterv1.Instance{Name: fmt.Sprint("renamed-", len(h.log))}, "name")
	case "maintenance":
		_, err = update(&musterv1.Instance{Maintenance: pick(h, nil, &musterv1.Maintenance{Reason: "work"})}, "maintenance")
	case "profile":
		_, err = update(&musterv1.Instance{BootProfile: map[bool]string{false: "missing"}[m.lacksProfile]}, "bootProfile")
	}
	h.afterChange(caller, err)
}

func (h *history) undo() {
	if len(h.changes) == 0 {
		return
	}
	at, caller := max(0, len(h.changes)-1-h.random.IntN(4)), h.newChange()
	h.note("undo", at, "as change", len(h.changes))
	_, err := h.replica().Changes.Undo(h.t.Context(), caller, &musterv1.UndoChangeRequest{Ref: h.changes[at], Force: true})
	if err == nil {
		h.seen["undo"]++
	}
	h.afterChange(caller, err)
}

// afterChange tells the model of each approval and each purge.
func (h *history) afterChange(caller auth.Caller, err error) {
	if h.tolerate(err) {
		h.changes = append(h.changes, caller.ChangeID)
	}
	for _, m := range h.machines {
		before := m.state
		h.readRecord(m)
		switch {
		case before == m.state:
		case m.state == "":
			m.request = new(request)
		case before == "PENDING" && m.state == "ACTIVE":
			m.approve()
		case before == "RETIRED":
			m.isOpen = false
		}
	}
}
