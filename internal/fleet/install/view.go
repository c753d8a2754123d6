package install

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A View is the installations of one snapshot, at one time.
type View struct {
	snapshot *ledger.Snapshot
	records  *inventory.Index
	nodes    *nodes.View
	now      time.Time
}

// NewView returns a view. The caller decides only what a message may name.
func NewView(s *ledger.Snapshot, caller auth.Caller, now time.Time) *View {
	return &View{snapshot: s, records: inventory.IndexOf(s), nodes: nodes.NewView(s, caller, now), now: now}
}

// progressOf is the one place that says which state a machine is in.
func (v *View) progressOf(e *inventory.Entry) progress {
	p := v.progressWithoutNodes(e)
	if p.State != Installed {
		for _, n := range v.nodes.NodesOfEntry(e) {
			p = p.withNode(n, v.now)
		}
	}
	return p
}

func (v *View) progressWithoutNodes(e *inventory.Entry) progress {
	p, era := storedOf(v.snapshot, e.ID).progress, eraOf(v.snapshot)
	if p.State == 0 || p.State == Wanted && !p.IsReinstall && !p.IsEveryBoot { // only the record has asked
		p.State, p.Era = Wanted, e.InstallEra
		if e.State == record.Pending { // its approval will ask
			p.Era = era
		}
	}
	if p.JoinCluster != e.Cluster { // the machine has moved, and must not join its former cluster
		p.Join = nil
	}
	isLate := !p.Deadline.IsZero() && v.now.After(p.Deadline)
	switch {
	case !p.isOpen():
		return p
	case p.Era == 0:
		return p.ended(Installed, p.Since, "")
	case p.Era != era && p.State == Wanted && !profile.Exists(v.snapshot, e.BootProfile):
		return p // nothing can install it, so a restore need not end it until it has a profile
	case p.IsEveryBoot && (p.Era != era || isLate):
		return p.ended(Installed, p.Since, "")
	case p.Era != era:
		return p.ended(Failed, p.Since, "a backup was restored, so muster cannot tell whether it has been installed since; "+
			"if it has not, run muster reinstall "+e.Name+", and otherwise add --cancel")
	case isLate:
		failed := p.ended(Failed, p.Deadline, fmt.Sprintf("%s; correct that, and run muster reinstall %s", p.whyLate(), e.Name))
		failed.HasOldSystem = p.HasOldSystem
		return failed
	default:
		return p
	}
}

func (p progress) whyLate() string {
	switch {
	case p.State == Wanted:
		return "it did not fetch its installer in time, so it may not have booted from the network"
	case !p.HasUserData:
		return "it got its iPXE script and never fetched its user-data, so its installer may not have started"
	default:
		return "it fetched its user-data, and then neither became a Node nor posted to its DoneURL in time"
	}
}

// StateOf returns a machine's state and its problem. Only an active machine has a state.
func (v *View) StateOf(e *inventory.Entry) (_ musterv1.Install_State, problem string) {
	if !e.Active() {
		return 0, ""
	}
	p := v.progressOf(e)
	return p.State, v.problemOf(e, p)
}

// WasUnfinished reports whether a retired machine's installation was open, or had failed.
func (v *View) WasUnfinished(r *inventory.Record) bool {
	return v.progressOf(v.records.EntryOf(r)).State != Installed
}

// usualJoinWait is how long a machine may wait for its join token before that is a problem.
const usualJoinWait = 30 * time.Second

func (v *View) problemOf(e *inventory.Entry, p progress) string {
	switch {
	case !p.isOpen():
		return p.Problem
	case p.Join == nil && v.now.Sub(p.JoinAsked) < usualJoinWait:
		return ""
	default:
		return storedOf(v.snapshot, e.ID).Refusal
	}
}

func (v *View) entryOf(id string) *inventory.Entry {
	if r := v.records.First(record.ByID.Of(record.Fold(id)), inventory.All); r != nil {
		return v.records.EntryOf(r)
	}
	return nil
}

// Of returns a record's field install, without its requests. It is nil unless the machine is stored and active.
func (v *View) Of(in *musterv1.Instance) *musterv1.Install {
	e := v.entryOf(in.Id)
	if e == nil || !e.Active() {
		return nil
	}
	p := v.progressOf(e)
	hasProfile := profile.Exists(v.snapshot, e.BootProfile)
	since := timestamppb.New(cmp.Or(p.Since, in.CreateTime.AsTime()))
	return &musterv1.Install{State: p.State, SinceTime: since, Problem: v.problemOf(e, p), HasProfile: hasProfile}
}

// WithRequests is Of with the machine's latest requests. A pending or retired machine may have those too.
func (v *View) WithRequests(in *musterv1.Instance) *musterv1.Install {
	out := v.Of(in)
	for _, r := range storedOf(v.snapshot, in.Id).Requests {
		out = cmp.Or(out, new(musterv1.Install))
		out.Requests = append(out.Requests, &musterv1.Install_Request{Time: timestamppb.New(r.Time), File: r.File, Answer: r.Answer})
	}
	return out
}
