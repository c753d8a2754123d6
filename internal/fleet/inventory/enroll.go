package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxPending bounds what a leaked enrolment token can fill the store with. It counts
// for each cluster, so that one cluster's token cannot use up another's room.
const maxPending = 1000

// Enrolment is what a token says about the machines that enrol with it.
type Enrolment struct {
	Region, Zone string
	AutoApprove  bool
}

// Enroll takes a machine's own facts. It is safe on every boot: it overwrites nothing.
func (inv *Inventory) Enroll(ctx context.Context, caller auth.Caller, terms Enrolment, req *musterv1.EnrollInstanceRequest) (*musterv1.EnrollInstanceResponse, error) {
	facts, converted, err := readFacts(req.Instance)
	if err != nil {
		return nil, err
	}
	facts.Cluster, facts.Region, facts.Zone = caller.Cluster, terms.Region, terms.Zone

	var notes []string
	var untouched *musterv1.Instance
	in, err := inv.writeAll(ctx, caller, req, func(ix *index) ([]edit, error) {
		var e edit
		untouched = nil
		switch known := ix.recognise(facts); {
		case known == nil:
			e, notes = ix.newcomer(facts, terms.AutoApprove)
		case !caller.Sees(known.Cluster):
			return nil, refusal.New(refusal.Forbidden, "this machine is an instance of another cluster than the token's; use that cluster's token, or change the record")
		case !known.live():
			return nil, errRetired(caller, known)
		default:
			e, notes = ix.fillBlanks(known, facts)
		}
		if e.old == nil && e.next.State == pending && ix.pendingIn(facts.Cluster) >= maxPending {
			return nil, errTooManyPending(facts.Cluster)
		}
		if e.next.Power.GetState() != musterv1.Power_ON {
			e.next.Power = &musterv1.Power{State: musterv1.Power_ON, Source: musterv1.Power_REPORTED}
		}
		if e.confine(caller) != nil {
			// A boot hook must go on, so the call succeeds with the record as it is.
			untouched, notes = e.old.Instance, nil
			if e.changesRecord() {
				notes = []string{fmt.Sprintf("the record of %[1]s is left as it is, since it has no cluster and the token %[2]s changes only "+
					"the records of %[3]s; if the machine belongs there, run: muster set %[1]s --cluster %[3]s", e.old.Name, caller.Name, caller.Cluster)}
			}
			return nil, nil
		}
		return []edit{e}, nil
	})
	if err != nil {
		return nil, err
	}

	in = cmp.Or(untouched, in)
	resp := &musterv1.EnrollInstanceResponse{Id: in.Id, Name: in.Name, State: in.State, ProviderId: in.ProviderId, Notes: append(converted, notes...)}
	for _, a := range in.Addresses {
		if hasAddress(facts.Addresses, a) {
			resp.NodeIps = append(resp.NodeIps, a.Address)
		}
	}
	if len(resp.NodeIps) == 0 && len(facts.Addresses) > 0 && len(in.Addresses) > 0 {
		resp.Notes = append(resp.Notes, fmt.Sprintf("the record has none of this machine's addresses; check it with: muster get %s", in.Name))
	}
	return resp, nil
}

func errTooManyPending(cluster string) error {
	whose := "without a cluster"
	if cluster != "" {
		whose = "of the cluster " + cluster
	}
	return refusal.New(refusal.WrongState, "%d machines %s await approval, which is the limit; approve or purge some", maxPending, whose)
}

// readFacts takes only what a machine can know about itself. Its place and its labels are not for it to choose.
func readFacts(in *musterv1.Instance) (facts *musterv1.Instance, notes []string, err error) {
	facts = &musterv1.Instance{Name: in.GetName(), InstanceType: in.GetInstanceType(), Addresses: in.GetAddresses(), Hardware: in.GetHardware()}
	if in != nil && !proto.Equal(facts, in) {
		return nil, nil, refusal.OfField(refusal.Invalid, "instance", "may have only name, instanceType, addresses and hardware; the token gives the rest")
	}
	if word := plainWord(facts.InstanceType); word != facts.InstanceType {
		facts.InstanceType, notes = word, []string{fmt.Sprintf("instanceType %s is taken as %q", refusal.Quote(facts.InstanceType), word)}
	}
	if facts.Name = foldName(facts.Name); !isName(facts.Name) {
		facts.Name = cmp.Or(strings.ReplaceAll(slug(facts.Name, notInName), ".", "-"), "localhost")
	}

	var c checker
	facts = c.instance(facts)
	if len(hardwareClues(facts.Hardware)) == 0 {
		c.Add("hardware", "needs a systemUuid, serial or MAC that is no placeholder, by which the machine is known again")
	}
	if slices.ContainsFunc(facts.Addresses, func(a *musterv1.Address) bool { return a.Type != internalIP }) {
		c.Add("addresses", "may be only InternalIPs, since a recorded name can go into a certificate")
	}
	return facts, notes, c.Err(refusal.Invalid)
}

func isName(name string) bool {
	var c checker
	c.dnsName("", name)
	return len(c.Fields) == 0
}

func (ix *index) newcomer(facts *musterv1.Instance, approve bool) (e edit, notes []string) {
	e = creation(facts)
	name := facts.Name
	if short, _ := shortName(name); short == "localhost" || ix.withName(nodeFacts{name: name}, nil) != nil || ix.first(byID, name, nil) != nil {
		e.next.Name = slug(short[:min(len(short), 40)], notInName) + "-" + e.next.Id[len(e.next.Id)-8:]
		notes = append(notes, fmt.Sprintf("the name %s is not this machine's alone, so it is registered as %s", name, e.next.Name))
	}
	if approve && ix.checkUnique(auth.Caller{}, e.record(0)) != nil {
		approve, notes = false, append(notes, "it is not approved automatically, since one of its addresses belongs to another instance")
	}
	if approve && ix.checkNotRevived(auth.Caller{}, &musterv1.Instance{Name: e.next.Name, Hardware: facts.Hardware}) != nil {
		approve, notes = false, append(notes, "it is not approved automatically, since a retired machine has its UUID")
	}
	if approve && ix.withSharedMAC(facts.Hardware) != nil {
		approve, notes = false, append(notes, "it is not approved automatically, since another record has one of its MACs and may be the same machine")
	}
	if !approve {
		e.next.State = pending
	}
	return e, notes
}

func (ix *index) fillBlanks(old *record, facts *musterv1.Instance) (e edit, notes []string) {
	next, had := proto.CloneOf(old.Instance), old.Hardware
	next.InstanceType = cmp.Or(next.InstanceType, facts.InstanceType) // a blank cluster is no blank: it means any
	next.Region, next.Zone = cmp.Or(next.Region, facts.Region), cmp.Or(next.Zone, facts.Zone)
	next.Hardware = &musterv1.Hardware{
		SystemUuid: cmp.Or(had.GetSystemUuid(), facts.Hardware.SystemUuid), Serial: cmp.Or(had.GetSerial(), facts.Hardware.Serial), Macs: had.GetMacs(),
	}
	if len(next.Hardware.Macs) == 0 {
		next.Hardware.Macs = facts.Hardware.Macs
	}
	e = edit{musterv1.HistoryEntry_ENROLL, old, next}

	hasIP := slices.ContainsFunc(next.Addresses, func(a *musterv1.Address) bool { return a.Type == internalIP })
	if kept := next.Addresses; !hasIP && len(kept)+len(facts.Addresses) <= maxAddresses {
		if next.Addresses = append(slices.Clone(facts.Addresses), kept...); ix.checkUnique(auth.Caller{}, e.record(0)) != nil {
			next.Addresses, notes = kept, []string{"its addresses are not recorded, since one of them belongs to another instance"}
		}
	}
	e.next = wire.KeepUnknown(next, old.Instance)
	if !e.changesRecord() {
		e.action = musterv1.HistoryEntry_POWER
	}
	return e, notes
}
