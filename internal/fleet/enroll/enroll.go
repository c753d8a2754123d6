// Package enroll lets machines register themselves.
package enroll

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// MaxPending limits how much a leaked enrolment token can put into the store. It counts
// for each cluster, so that one cluster's token cannot use up another cluster's share.
const MaxPending = 1000

// A Service enrols machines.
type Service struct{ Edits edit.Service }

// Terms are what a token says about the machines that enrol with it.
type Terms struct {
	Region, Zone, Rack, BootProfile string
	AutoApprove                     bool
	// Pass is set if the machine has one in place of a token.
	Pass *install.Pass
}

// Enroll takes a machine's own facts. It is safe on every boot, because it overwrites nothing but hardware.facts.
func (s Service) Enroll(ctx context.Context, caller auth.Caller, terms Terms,
	req *musterv1.EnrollInstanceRequest,
) (*musterv1.EnrollInstanceResponse, error) {
	resp, err := s.enroll(ctx, caller, terms, req)
	if err != nil && terms.Pass != nil && !req.ValidateOnly {
		err = cmp.Or(terms.Pass.NoteRefusal(ctx, s.Edits.Ledger, err, s.Edits.Now()), err)
	}
	return resp, err
}

func (s Service) enroll(ctx context.Context, caller auth.Caller, terms Terms,
	req *musterv1.EnrollInstanceRequest,
) (*musterv1.EnrollInstanceResponse, error) {
	facts, conversions, err := readFacts(req.Instance)
	if err != nil {
		return nil, err
	}
	if facts.Cluster, err = caller.Scope(""); err != nil {
		return nil, err
	}
	facts.Region, facts.Zone = terms.Region, terms.Zone
	facts.Rack, facts.BootProfile = terms.Rack, terms.BootProfile

	caller.Automatic = true

	var notes []string
	var in *musterv1.Instance
	p, err := s.Edits.Run(ctx, caller, edit.Request{
		Options: edit.Options{ValidateOnly: req.ValidateOnly},
		Check:   edit.RefuseWhole,
		AddSteps: func(p *edit.Plan) error {
			known, mayWrite, err := findWithPass(p, terms.Pass, facts, s.Edits.Now())
			if err != nil {
				return err
			}
			if !mayWrite {
				in, notes = known.Instance, nil
				return nil
			}
			var e inventory.Edit
			e, notes, err = decide(p, known, facts, terms)
			if err != nil {
				return err
			}
			notes = append(notes, fillBMC(p, e.Next)...)
			if !e.ChangesRecord() {
				e.Action = musterv1.HistoryEntry_POWER
			}
			if e.Next.Power.GetState() != musterv1.Power_ON {
				e.Next.Power = &musterv1.Power{State: musterv1.Power_ON, Source: musterv1.Power_REPORTED}
			}
			if e.Confine(caller) == nil {
				p.AddStep(e)
				return nil
			}
			// A boot hook must go on, so the call succeeds with the record as it is.
			in, notes = e.Old.Instance, nil
			if e.ChangesRecord() {
				notes = []string{fmt.Sprintf("the record of %[1]s is left as it is, since it has no cluster and the token %[2]s "+
					"changes only the records of %[3]s; if the machine belongs there, run: muster set %[1]s --cluster %[3]s",
					e.Old.Name, caller.Name, caller.Clusters)}
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	if len(p.Steps) > 0 {
		in = p.Steps[0].Record()
	}
	if len(p.Steps) > 0 && p.Steps[0].Limit != "" { // the other notes are about what the guard has left out
		notes = []string{p.Steps[0].Limit}
	}
	resp := answer(in, facts, slices.Concat(conversions, notes))
	resp.Impact, resp.Warnings = p.Impact, p.Warnings
	return resp, nil
}

// find returns the record of an enrolling machine, or nil.
func find(p *edit.Plan, facts *musterv1.Instance) *inventory.Record {
	known := match.Enrolling(p.Records, facts)
	if known == nil || len(record.HardwareIdentifiers(known.Hardware)) > 0 {
		return known
	}
	// Only a name has found the record, and its Node may show that it is another machine's.
	if _, differs := p.Nodes.CompareUUID(known.Instance, facts.Hardware.SystemUuid); differs && known.Live() {
		return nil
	}
	return known
}

func decide(p *edit.Plan, known *inventory.Record, facts *musterv1.Instance, terms Terms) (e inventory.Edit, notes []string, err error) {
	ix, caller := p.Records, p.Caller
	switch {
	case known == nil:
		e, notes = newMachine(p, facts, terms)
		if e.Next.State == record.Pending && ix.CountByCluster(record.Pending)[facts.Cluster] >= MaxPending {
			err = errTooManyPending(facts.Cluster)
		}
	case !caller.Sees(known.Cluster):
		err = refusal.New(refusal.Forbidden,
			"this machine belongs to another cluster than the token's; use that cluster's token, or change the record")
	case known.Retired():
		err = inventory.RetiredError(caller, known)
	default:
		e, notes = fillEmptyFields(ix, known, facts)
	}
	return e, notes, err
}

func answer(in, facts *musterv1.Instance, notes []string) *musterv1.EnrollInstanceResponse {
	resp := &musterv1.EnrollInstanceResponse{Id: in.Id, Name: in.Name, State: in.State, ProviderId: in.ProviderId, Notes: notes}
	for _, a := range in.Addresses {
		if record.HasAddress(facts.Addresses, a) {
			resp.NodeIps = append(resp.NodeIps, a.Address)
		}
	}
	if len(resp.NodeIps) == 0 && len(facts.Addresses) > 0 && len(in.Addresses) > 0 {
		resp.Notes = append(resp.Notes, "the record has none of this machine's addresses; check it with: muster get "+in.Name)
	}
	return resp
}

func errTooManyPending(cluster string) error {
	whose := "without a cluster"
	if cluster != "" {
		whose = "of the cluster " + cluster
	}
	return refusal.New(refusal.WrongState, "%d machines %s await approval, which is the limit; approve or purge some", MaxPending, whose)
}

// readFacts takes only what a machine can know about itself. It may not choose its own place or labels.
func readFacts(in *musterv1.Instance) (facts *musterv1.Instance, notes []string, err error) {
	facts = &musterv1.Instance{
		Name: in.GetName(), InstanceType: in.GetInstanceType(), Addresses: in.GetAddresses(), Hardware: in.GetHardware(),
	}
	if in != nil && !proto.Equal(facts, in) {
		return nil, nil, refusal.OfField(refusal.Invalid, "instance",
			"may have only name, instanceType, addresses and hardware; the token gives the rest")
	}
	if word := record.PlainWord(facts.InstanceType); word != facts.InstanceType {
		notes = []string{fmt.Sprintf("instanceType %s is taken as %q", refusal.Quote(facts.InstanceType), word)}
		facts.InstanceType = word
	}
	facts.Name = record.FoldName(facts.Name)
	if !record.IsName(facts.Name) {
		facts.Name = cmp.Or(strings.ReplaceAll(record.PlainName(facts.Name), ".", "-"), "localhost")
	}

	var c record.Checker
	facts = c.Instance(facts)
	record.SetFacts(facts, record.FitFacts(in.GetHardware().GetFacts()))
	if len(record.HardwareIdentifiers(facts.Hardware)) == 0 {
		c.Add("hardware", "needs a systemUuid, serial or MAC that is not a placeholder, so that the machine can be recognised again")
	}
	if slices.ContainsFunc(facts.Addresses, func(a *musterv1.Address) bool { return a.Type != record.InternalIP }) {
		c.Add("addresses", "may be only InternalIPs, since a recorded name can go into a certificate")
	}
	return facts, notes, c.Err(refusal.Invalid)
}

func newMachine(p *edit.Plan, facts *musterv1.Instance, terms Terms) (e inventory.Edit, notes []string) {
	ix := p.Records
	next := facts.CloneVT()
	if terms.Pass != nil {
		next.Id = terms.Pass.RecordID()
	}
	e = inventory.Creation(next)
	short, _ := record.ShortName(facts.Name)
	nameTaken := slices.ContainsFunc([]record.Kind{record.ByName, record.ByAlias, record.ByID}, func(kind record.Kind) bool {
		return ix.First(kind.Of(facts.Name), inventory.All) != nil
	})
	if nameTaken || short == "localhost" {
		e.Next.Name = record.PlainName(short[:min(len(short), 40)]) + "-" + e.Next.Id[len(e.Next.Id)-8:]
		notes = append(notes, fmt.Sprintf("the name %s is not unique, so this machine is registered as %s", facts.Name, e.Next.Name))
	}

	const notApproved = "it is not approved automatically, since "
	switch {
	case !terms.AutoApprove:
	case ix.HasConflict(e):
		notes = append(notes, notApproved+"one of its addresses belongs to another machine")
	case ix.CheckNotRevived(auth.Caller{}, &musterv1.Instance{Name: e.Next.Name, Hardware: facts.Hardware}) != nil:
		notes = append(notes, notApproved+"a retired machine has its UUID")
	case match.MayBeRecorded(ix, facts):
		notes = append(notes, notApproved+"another record has one of its MACs and may be the same machine")
	default:
		err := p.CheckApproval(e.Next.Name, e.Next)
		if err == nil {
			return e, notes
		}
		notes = append(notes, notApproved+err.Error())
	}
	e.Next.State = record.Pending
	return e, notes
}

func fillEmptyFields(ix *inventory.Index, old *inventory.Record, facts *musterv1.Instance) (e inventory.Edit, notes []string) {
	e = old.Edit(musterv1.HistoryEntry_ENROLL)
	next, had := e.Next, old.Hardware
	// Cluster is not filled in, because an empty cluster means any cluster.
	// Nor are Rack and BootProfile: a running machine of any rack may get a new rack's token, through the profile discovery.
	next.InstanceType = cmp.Or(next.InstanceType, facts.InstanceType)
	next.Region, next.Zone = cmp.Or(next.Region, facts.Region), cmp.Or(next.Zone, facts.Zone)
	next.Hardware = &musterv1.Hardware{
		SystemUuid: cmp.Or(had.GetSystemUuid(), facts.Hardware.SystemUuid),
		Serial:     cmp.Or(had.GetSerial(), facts.Hardware.Serial),
		Macs:       had.GetMacs(),
		Facts:      cmp.Or(facts.Hardware.Facts, had.GetFacts()), // a script may send none
	}
	if len(next.Hardware.Macs) == 0 {
		next.Hardware.Macs = facts.Hardware.Macs
	}

	recorded := next.Addresses
	hasIP := slices.ContainsFunc(recorded, func(a *musterv1.Address) bool { return a.Type == record.InternalIP })
	if !hasIP && len(recorded)+len(facts.Addresses) <= record.MaxAddresses {
		next.Addresses = slices.Concat(facts.Addresses, recorded)
		if ix.HasConflict(e) {
			next.Addresses = recorded
			notes = []string{"its addresses are not recorded, since one of them belongs to another machine"}
		} else if len(facts.Addresses) > 0 {
			notes = []string{fmt.Sprintf("the record had no IP, and now has %s; if that is only a DHCP lease, "+
				"run muster set %s --ip ADDRESS, and enrol such machines with --no-addresses", facts.Addresses[0].Address, old.Name)}
		}
	}
	isUnrecorded := func(mac string) bool { return !slices.Contains(next.Hardware.Macs, mac) }
	if i := slices.IndexFunc(facts.Hardware.Macs, isUnrecorded); i >= 0 && old.BootProfile != "" {
		notes = append(notes, fmt.Sprintf("the record lacks the MAC %s, so at a network boot from that NIC the machine is unknown; "+
			"run muster set %s --mac %s", facts.Hardware.Macs[i], old.Name, strings.Join(facts.Hardware.Macs, ",")))
	}
	return e, notes
}
