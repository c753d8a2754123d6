package edit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxMachines limits one edit, as it does one import.
const maxMachines = 200_000

// Edit does one action to any number of machines, as one change.
func (s Service) Edit(ctx context.Context, caller auth.Caller, req *musterv1.EditInstancesRequest) (*musterv1.EditInstancesResponse, error) {
	reason := cmp.Or(req.GetStartMaintenance().GetReason(), caller.Reason)
	do, err := readAction(req, reason)
	if err := cmp.Or(checkEdit(req), err); err != nil {
		return nil, err
	}
	p, err := s.Run(ctx, caller, Request{
		Options: Options{Force: req.Force, Confirm: req.Confirm, ValidateOnly: req.ValidateOnly, IPFrom: req.GetApprove().GetIpFrom()},
		Large:   true,
		Check:   checkSomethingIsDone,
		AddSteps: func(p *Plan) error {
			records, err := s.selectRecords(p, req)
			if err != nil {
				return err
			}
			if a := req.GetApprove(); a.GetName() != "" || len(a.GetIpFrom()) > 0 {
				slices.SortFunc(records, inventory.CompareRackPositions)
			}
			for _, old := range records {
				e, err := do(p, old)
				if err != nil {
					e = inventory.Edit{Old: old}
				}
				p.AddStep(e).Refusal = err
			}
			if start := req.GetStartMaintenance(); start != nil {
				p.warnAboutEarlierMaintenance(reason, start.Drain)
			}
			return ctx.Err()
		},
	})
	if err != nil {
		return nil, err
	}
	return s.answer(p, req.WithRecords), nil
}

func checkEdit(req *musterv1.EditInstancesRequest) error {
	var bad refusal.Fields
	if (len(req.Refs) == 0) == (req.Filter == nil) {
		bad.Add("refs", "or filter is required, and not both; name the machines, or give a filter")
	}
	if req.Filter.GetPageSize() != 0 || req.Filter.GetPageToken() != "" {
		bad.Add("filter", "has pageSize or pageToken, but an edit takes every machine that matches; remove them")
	}
	if selector := req.Filter.GetLabelSelector(); selector != "" && strings.TrimSpace(selector) == "" {
		bad.Add("filter.labelSelector", "is blank; give it a value, or remove it")
	}
	if len(req.Clear) > 0 && req.GetSet() == nil {
		bad.Add("clear", `goes only with set; add "set": {}`)
	}
	forOne := req.Etag + req.GetSet().GetEtag() + req.GetSet().GetName() + req.GetApprove().GetReplaces()
	if len(req.Refs) != 1 && (forOne != "" || req.GetMatchNode() != nil) {
		bad.Add("refs", "must name exactly one machine, since an etag, a name, replaces and matchNode are about one")
	}
	if name := req.GetApprove().GetName(); len(req.Refs) != 1 && name != "" && !isNamePattern(name) {
		bad.Add("name", "%s can name only one machine; name exactly one, or add {seq}, as in r12-n{seq:02}", refusal.Quote(name))
	}
	return bad.Err(refusal.Invalid)
}

func readAction(req *musterv1.EditInstancesRequest, maintenanceReason string) (action, error) {
	switch a := req.Action.(type) {
	case *musterv1.EditInstancesRequest_Set:
		return set(a.Set, req.Clear)
	case *musterv1.EditInstancesRequest_Move_:
		return move(a.Move.GetCluster())
	case *musterv1.EditInstancesRequest_Retire_:
		return retire, nil
	case *musterv1.EditInstancesRequest_Reinstate_:
		return reinstate, nil
	case *musterv1.EditInstancesRequest_Purge_:
		return purge, nil
	case *musterv1.EditInstancesRequest_Approve_:
		return approve(a.Approve)
	case *musterv1.EditInstancesRequest_StartMaintenance_:
		return startMaintenance(maintenanceReason, a.StartMaintenance.GetDrain(), len(req.Refs) > 0)
	case *musterv1.EditInstancesRequest_EndMaintenance_:
		return endMaintenance, nil
	case *musterv1.EditInstancesRequest_ConfirmRestored_:
		return confirm, nil
	case *musterv1.EditInstancesRequest_MatchNode_:
		return matchNode(a.MatchNode)
	default:
		return nil, refusal.OfField(refusal.Invalid, "action", `is required; add one such as "set": {"zone": "fra-b"} or "retire": {}`)
	}
}

func (s Service) selectRecords(p *Plan, req *musterv1.EditInstancesRequest) ([]*inventory.Record, error) {
	if req.Filter == nil {
		return lookUpEach(p, req.Refs, req.Etag, req.GetSet().GetEtag())
	}
	filter := proto.CloneOf(req.Filter)
	switch {
	case proto.Size(filter) == 0 || len(filter.State) > 0:
	case req.GetApprove() != nil:
		filter.State = []musterv1.Instance_State{record.Pending}
	case req.GetReinstate() != nil:
		filter.State = []musterv1.Instance_State{record.Retired}
	}
	records, err := s.Search.Select(p.Snapshot, p.Caller, filter)
	switch {
	case err != nil:
		return nil, err
	case len(records) == 0:
		return nil, refusal.New(refusal.NotFound, "no machine matches the filters")
	case len(records) > maxMachines:
		return nil, refusal.OfField(refusal.Invalid, "filter", "matches %d machines, and an edit takes at most %d; narrow it", len(records), maxMachines)
	case req.GetEndMaintenance() != nil && filter.Maintenance == nil:
		err = checkOneMaintenance(records)
	}
	s.warnAboutFilter(p, filter, records)
	return records, err
}

// lookUpEach returns the record of each ref once. It reports every ref that is wrong.
func lookUpEach(p *Plan, refs []string, etags ...string) (records []*inventory.Record, _ error) {
	seen := map[*inventory.Record]bool{}
	var problems []error
	for _, ref := range refs {
		r, err := p.Records.Target(p.Caller, ref, etags...)
		if err != nil {
			problems = append(problems, err)
		} else if !seen[r] {
			records, seen[r] = append(records, r), true
		}
	}
	return records, refusal.Join(problems)
}

// warnAboutFilter says where a filter may find more or less than was meant.
func (s Service) warnAboutFilter(p *Plan, filter *musterv1.ListInstancesRequest, records []*inventory.Record) {
	zones := map[string]bool{}
	for _, r := range records {
		zones[cmp.Or(r.Zone, "<none>")] = true
	}
	if filter.Rack != "" && len(zones) > 1 {
		p.Warn("there is a rack %s in %d zones (%s); to pick one, filter by zone too",
			filter.Rack, len(zones), words.FirstN(slices.Sorted(maps.Keys(zones))))
	}
	if filter.Node == "" || strings.EqualFold(filter.Node, string(nodes.Unknown)) {
		return
	}
	filter.Node = string(nodes.Unknown)
	if unknown, _ := s.Search.Select(p.Snapshot, p.Caller, filter); len(unknown) > 0 { // the filter has been checked
		p.Warn("--node leaves out %s whose Node is unknown; muster status says why", words.Count(len(unknown), "machine"))
	}
}

// checkSomethingIsDone fails an edit that has nothing but refusals to show, since a script may look only at the status.
func checkSomethingIsDone(p *Plan) error {
	if p.Steps[0].isReplacedBoard { // its two steps go together
		return RefuseWhole(p)
	}
	if p.options.ValidateOnly || p.Impact.Machines > 0 {
		return nil
	}
	var problems []error
	for _, step := range p.Steps {
		if r, isRefused := errors.AsType[*refusal.Error](step.Refusal); isRefused {
			problems = append(problems, &refusal.Error{Kind: r.Kind, Message: step.Old.Name + ": " + r.Message, Fields: r.Fields})
		}
	}
	return refusal.Join(problems)
}

func (s Service) answer(p *Plan, withRecords bool) *musterv1.EditInstancesResponse {
	resp := &musterv1.EditInstancesResponse{Impact: p.Impact, Warnings: p.Warnings, Digest: p.Digest, ChangeId: p.ChangeID}
	snapshot := s.Ledger.Latest()
	reports, pools := p.viewOf(snapshot), s.Search.Pools.View(snapshot, p.Caller)
	for _, step := range p.Steps {
		in := step.Record()
		result := &musterv1.EditResult{Id: in.Id, Name: in.Name, Outcome: musterv1.EditResult_UNCHANGED}
		switch {
		case step.isReplacedBoard:
			continue
		case step.Refusal != nil:
			result.Outcome, result.Refusal = musterv1.EditResult_REFUSED, step.Refusal.Error()
		case step.IsChange():
			result.Outcome, result.Changes, result.Warning = musterv1.EditResult_CHANGED, step.Changes, WarningOf(snapshot, p.Caller, in)
		}
		if withRecords {
			result.Instance = pools.WithStatus(reports.WithNode(in))
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
