package edit

import (
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An approvalRequest is the request about one machine, or the action of an edit.
type approvalRequest interface {
	GetName() string
	GetReplaces() string
	GetIpFrom() []string
}

// approve changes nothing if it is done again.
func approve(req approvalRequest) (action, error) {
	name, replaces := req.GetName(), req.GetReplaces()
	switch {
	case replaces != "" && name != "":
		return nil, refusal.OfField(refusal.Invalid, "name", "cannot be set together with replaces, whose record keeps its name; remove one of them")
	case replaces != "" && len(req.GetIpFrom()) > 0:
		return nil, refusal.OfField(refusal.Invalid, "ipFrom",
			"cannot be set together with replaces, whose record keeps its addresses; remove one of them")
	}
	pattern, err := parseNamePattern(name)
	return func(p *Plan, old *inventory.Record) (inventory.Edit, error) {
		hasName := name == "" || record.FoldName(name) == old.Name || pattern != nil && pattern.gives(old.Name)
		switch {
		case old.Active() && replaces == "" && hasName && p.hasAddressInEachSubnet(old.Instance):
			return old.Edit(musterv1.HistoryEntry_APPROVE), nil
		case old.State != record.Pending:
			return inventory.Edit{}, refusal.New(refusal.WrongState, "%s is not pending; use set or reinstate", old.Describe())
		case replaces != "":
			return replaceBoard(p, old, replaces)
		case pattern != nil:
			return p.approveAs(old, p.nextName(pattern, old))
		default:
			return p.approveAs(old, cmp.Or(name, old.Name))
		}
	}, err
}

func (p *Plan) hasAddressInEachSubnet(in *musterv1.Instance) bool {
	return !slices.ContainsFunc(p.allocations, func(a *allocation) bool {
		return !slices.ContainsFunc(a.addressesOf(in), subnet.Prefix(a.subnet).Contains)
	})
}

// approveAs plans the approval of a pending machine. If that is refused, the plan gives its name and its addresses to no
// other machine. So it gets the same ones once the cause is mended.
func (p *Plan) approveAs(old *inventory.Record, name string) (e inventory.Edit, err error) {
	e = old.Edit(musterv1.HistoryEntry_APPROVE)
	e.Next.Name = name
	e.Next, err = record.NormalizeOver(old.Instance, e.Next)
	if err != nil {
		return e, err
	}
	e.Next.State = record.Active
	if len(p.allocations) > 0 { // the addresses with which it enrolled are leases, so none stays, even of the other family
		e.Next.Addresses = slices.DeleteFunc(e.Next.Addresses, func(a *musterv1.Address) bool { return a.Type == record.InternalIP })
	}
	if err := cmp.Or(p.allocate(e.Next), p.Records.CheckRename(p.Caller, old, e.Next)); err != nil {
		return e, err
	}
	return e, p.CheckApproval(old.Name, e.Next)
}

// CheckApproval is for every kind of approval. A machine starts to install itself once it is approved, so a mistake
// must show now. enrolledAs is its name until then.
func (p *Plan) CheckApproval(enrolledAs string, next *musterv1.Instance) error {
	if err := p.checkIsNewMachine(enrolledAs, next); err != nil {
		return err
	}
	macs := next.Hardware.GetMacs()
	for _, mac := range next.Network.GetUplinks() {
		if len(macs) > 0 && !slices.Contains(macs, mac) {
			return refusal.New(refusal.WrongState, "its uplink %s is not one of the MACs that %s has reported; correct the uplink",
				mac, enrolledAs)
		}
	}
	switch err := profile.CheckFiles(p.Snapshot, next); {
	case errors.Is(err, render.ErrBusy):
		return refusal.New(refusal.TooFrequent, "%v", err)
	case err != nil:
		return refusal.New(refusal.WrongState, "%v", err)
	default:
		return nil
	}
}

// checkIsNewMachine keeps a repaired machine from being installed as a new one, over its own disk.
func (p *Plan) checkIsNewMachine(enrolledAs string, next *musterv1.Instance) error {
	former, evidence := p.formerRecordOf(next)
	switch {
	case former == nil || p.options.Force:
		return nil
	case !p.Caller.Sees(former.Cluster):
		return refusal.New(refusal.WrongState, "%s of a machine of another cluster, and an installer would erase that; "+
			"if it is another machine, use --force", evidence)
	default:
		return refusal.New(refusal.WrongState, "%[1]s of %[2]s, and an installer would erase that machine; "+
			"if it is %[2]s, run muster approve %[3]s --replaces %[2]s, and otherwise use --force", evidence, former.Name, enrolledAs)
	}
}

func (p *Plan) formerRecordOf(next *musterv1.Instance) (_ *inventory.Record, evidence string) {
	if former, shared := p.installs().FormerRecordOf(next); former != nil {
		return former, "it has " + shared
	}
	if profile.Exists(p.Snapshot, next.BootProfile) {
		for _, outage := range p.outages() {
			if outage.MayBe(next) {
				return outage.Record, "it may be a new board, since it has appeared during the outage"
			}
		}
	}
	return nil, ""
}

func (p *Plan) installs() *install.View { return install.NewView(p.Snapshot, p.Caller, p.now) }

// replaceBoard gives a pending record's hardware to an active record, and purges the pending one. The Node is not affected.
func replaceBoard(p *Plan, board *inventory.Record, ref string) (e inventory.Edit, _ error) {
	old, err := p.Records.Lookup(p.Caller, ref)
	switch {
	case err != nil:
		return e, err
	case !old.Active():
		return e, refusal.OfField(refusal.WrongState, "replaces",
			"%s is not active; name the record that is to stay, and reinstate it first if it is retired", old.Describe())
	case !inventory.SharedWith(board.Cluster).Has(old):
		return e, refusal.OfField(refusal.WrongState, "replaces",
			"%s is in the cluster %s, but the machine enrolled in %s; correct one of them", old.Name, old.Cluster, board.Cluster)
	}
	p.AddStep(inventory.Edit{Old: board}).isReplacedBoard = true
	e = old.Edit(musterv1.HistoryEntry_REPLACE_BOARD)
	e.Next.Hardware = proto.CloneOf(board.Hardware)
	dropLostUplinks(p, e.Next)
	state, _ := p.installs().StateOf(p.Records.EntryOf(old))
	if state != install.Installed && profile.Exists(p.Snapshot, old.BootProfile) {
		p.Warn("%[1]s now counts as installed; to erase it and install it, run muster reinstall %[1]s", old.Name)
	}
	e.Next, err = record.NormalizeOver(old.Instance, e.Next)
	if err != nil {
		return e, err
	}
	record.SetFacts(e.Next, board.Hardware.GetFacts())
	if url := record.ReportedBMC(board.Instance); e.Next.Bmc == nil && url != "" && url == board.Bmc.GetUrl() {
		e.Next.Bmc = &musterv1.Bmc{Url: url}
	}
	return e, nil
}

// dropLostUplinks removes the uplinks that have gone with the old board. No network-config could be made with them.
func dropLostUplinks(p *Plan, in *musterv1.Instance) {
	var kept, lost []string
	for _, mac := range in.Network.GetUplinks() {
		if slices.Contains(in.Hardware.GetMacs(), mac) {
			kept = append(kept, mac)
		} else {
			lost = append(lost, mac)
		}
	}
	if len(lost) > 0 {
		in.Network.Uplinks = kept
		p.Warn("%[1]s loses uplinks that its new board lacks: %[2]s; to name the new ones, run muster set %[1]s --uplink MAC",
			in.Name, words.FirstN(lost))
	}
}
