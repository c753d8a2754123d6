package merge

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A policy is what differs between the four kinds of merge: an import, a sync, an approval and a seed. The other three
// embed importing, and replace what they do in another way.
type policy interface {
	checkOptions(*record.Checker, *options)
	// newFile gives the matcher the rows that may find a record by their names or hardware.
	newFile(*matching, []*row) *match.File
	// find matches a row. It returns false if the row is to be passed over in silence. It changes nothing, since
	// several rows are matched at once.
	find(*matching, *row) (_ match.Row, matters bool)
	// skips reports whether a row is left out because of the state that its file gives it.
	skips(r *row, isNew bool) bool
	// update returns the edit of a row's record. It may change the write, and add to the result.
	update(*plan, *result, edit.Write, *inventory.Record) (inventory.Edit, error)
	// retire adds the retirements, after all the other rows.
	retire(*matching)
	// advice says what to do about invalid rows.
	advice() string
}

type options = musterv1.ImportInstancesRequest

func policyOf(o *options) policy {
	switch {
	case o.Approve:
		return approving{}
	case o.Follow:
		return syncing{}
	case o.CreateOnly:
		return seeding{}
	default:
		return importing{}
	}
}

// importing merges a file, as muster import does.
type importing struct{}

func (importing) checkOptions(c *record.Checker, o *options) {
	if o.Prune && o.Source == "" {
		c.Add("prune", "needs a source, whose records are the ones to prune")
	}
}

func (importing) newFile(p *matching, all []*row) *match.File {
	return match.NewFile(p.Records, p.Caller, factsOf(all, func(*row) bool { return true }))
}

func (importing) find(p *matching, r *row) (match.Row, bool) {
	return p.file.Match(r.facts, r.nodeName), true
}

func (importing) skips(r *row, isNew bool) bool {
	return isNew && (r.state == record.Retired || r.state == record.Pending)
}

func (importing) update(_ *plan, _ *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	return w.Update(old)
}

// retire prunes the source's records that no row is about.
func (importing) retire(p *matching) {
	// An empty file is more likely a failed export than a wish to retire everything.
	if !p.Options.Prune || p.uncertain || p.Len() == 0 {
		return
	}
	var missing []*inventory.Record
	for e := range p.Records.Listing().All() {
		if e.Active() && e.Source == p.Options.Source && p.Caller.Owns(e.Cluster) && !p.mentioned[e.ID] {
			missing = append(missing, e.Record())
		}
	}
	if p.refusePruningIfCut(missing) {
		return
	}
	for _, r := range missing {
		p.addRetirement(r, "").Prunes = true
	}
}

func (importing) advice() string {
	return "correct the invalid rows, or take the rest with --skip-invalid"
}

// seeding only registers new machines, as a daemon's seed and import --create-only do.
type seeding struct{ importing }

func (seeding) checkOptions(c *record.Checker, o *options) {
	if o.Prune {
		c.Add("prune", "changes records, which createOnly forbids; keep one")
	}
}

func (seeding) update(_ *plan, res *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	e, err := w.Update(old)
	if err == nil && e.ChangesRecord() {
		res.refuse(musterv1.ImportResult_SKIPPED,
			"it differs from the record of "+old.Name+", and only new machines are taken; change that record itself")
	}
	return old.Edit(musterv1.HistoryEntry_UPDATE), err
}

// approving puts pending machines into service, as muster approve --file does.
type approving struct{ importing }

func (approving) checkOptions(c *record.Checker, o *options) {
	if o.Follow || o.Prune || o.CreateOnly || o.NamePrefix != "" {
		c.Add("approve", "does not go with follow, prune, createOnly or namePrefix")
	}
}

func (approving) find(p *matching, r *row) (match.Row, bool) { return p.file.ByHardware(r.facts), true }

func (approving) skips(r *row, _ bool) bool { return r.state == record.Retired }

func (approving) advice() string { return "correct or remove the invalid rows" }

// update accepts a row about an active machine only if it changes nothing, as when a file is given twice.
func (approving) update(p *plan, _ *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	keepHardware(&w) // the row has only enough of it to find the machine
	w.ClearLeases()
	e, err := w.Update(old)
	if err != nil {
		return e, err
	}
	if old.Active() && e.ChangesRecord() {
		return e, errors.New("it is " + old.Name + ", which is in service and differs from the row; " +
			"remove the row, or change that record with set or import")
	}
	e.Action, e.Next.State = musterv1.HistoryEntry_APPROVE, record.Active
	if old.Active() {
		return e, nil
	}
	return e, p.CheckApproval(old.Name, e.Next)
}

// syncing follows a system of record, as muster sync does.
type syncing struct{ importing }

func (syncing) checkOptions(c *record.Checker, o *options) {
	if o.Source == "" || o.Prune || o.CreateOnly || o.NamePrefix != "" || len(o.Only) > 0 {
		c.Add("follow", "needs a source, and does not go with prune, createOnly, namePrefix or only")
	}
}

func (syncing) newFile(p *matching, all []*row) *match.File {
	rows := factsOf(all, func(r *row) bool { return !r.isOnlyByID() })
	ids := map[string]bool{}
	for _, r := range all {
		ids[record.ExternalKey(r.facts)] = !r.Deleted
	}
	file := match.NewFile(p.Records, p.Caller, rows)
	file.Follow(ids, rows)
	return file
}

// isOnlyByID reports whether a row of a sync may have only the record with its externalId. A machine
// that is out of service in its source often has the name or the serial of its successor.
func (r *row) isOnlyByID() bool {
	return r.Filtered || r.Intent != musterv1.ImportRow_INTENT_UNSPECIFIED
}

func (syncing) find(p *matching, r *row) (_ match.Row, matters bool) {
	if r.Intent == musterv1.ImportRow_RETIRE {
		return match.Row{}, false
	}
	found, isKnown := p.file.ByExternalID(r.facts)
	if r.isOnlyByID() {
		return found, len(found.Live) > 0
	}
	if isKnown {
		return found, true
	}
	found = p.file.Match(r.facts, r.nodeName)
	switch {
	case r.facts.ExternalId == "":
		found.Doubt = "externalId: is required with follow"
	case len(found.Live) == 0 || found.Doubt != "":
	case found.Live[0].ExternalId != "" && found.Live[0].Source != p.Options.Source:
		other := found.Live[0]
		found.Doubt = fmt.Sprintf("it seems to be %s, which the source %s follows; to hand it over, run muster set %s --external-id ''",
			other.DescribeTo(p.Caller), other.Source, other.Name)
	}
	return found, true
}

// retire comes after the other rows, since one of those may have taken over the record: a machine that is
// deleted in its source and entered again has a new id there, and is still the same machine.
func (syncing) retire(p *matching) {
	for _, r := range p.storedRows() {
		if r.Intent != musterv1.ImportRow_RETIRE || r.Filtered {
			continue
		}
		found, _ := p.file.ByExternalID(r.decode().facts)
		if len(found.Live) > 0 && found.Doubt == "" && !p.mentioned[found.Live[0].Id] {
			p.mentioned[found.Live[0].Id] = true
			// A status is somebody's word that the machine is gone. A missing one may only be hidden from the sync's token.
			p.addRetirement(found.Live[0], r.Location).Prunes = r.Deleted
		}
	}
}

func (syncing) update(p *plan, res *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	p.FollowMove(w, old)
	if res.row.bareBMC && old.Bmc.GetUrl() != "" {
		w.Values.Bmc.Url = withHost(old.Bmc.Url, hostOf(w.Values.Bmc.Url))
	}
	// A source can only infer the mode from a LAG, and the wrong one takes the machine off the network at its next install.
	if w.Values.Network != nil && old.Network.GetBondMode() != "" && !slices.Contains(old.Given.GetGiven(), "network.bondMode") {
		w.Values.Network.BondMode = ""
	}
	res.Warning = KeepNewBoard(p.Snapshot, &w, old)
	return w.Update(old)
}

// KeepNewBoard keeps a source's write from giving a record its former board again. It then returns a warning.
func KeepNewBoard(s *ledger.Snapshot, w *edit.Write, old *inventory.Record) *string {
	former := inventory.FormerBoards.Get(s, old.Id)
	if former == nil || !describesFormerBoard(w.Values.Hardware, old.Hardware, former) {
		return nil
	}
	keepHardware(w)
	if len(w.Values.Network.GetUplinks()) > 0 { // those are the old board's too
		w.Values.Network.Uplinks = slices.Clone(old.Network.GetUplinks())
	}
	return new("its board has been replaced, and the source still has the old serial or MACs; the record keeps the new ones")
}

// withHost gives a BMC's URL another host, and keeps how to speak to it.
func withHost(address, host string) string {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == host {
		return address
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(host, u.Port()), ":")
	return u.String()
}

// describesFormerBoard reports whether given has a serial or a MAC that the record had only before its board was replaced.
// That is harmless if given has all of the new board's too, because a card may have stayed.
func describesFormerBoard(given, current, former *musterv1.Hardware) bool {
	identifiers := func(h *musterv1.Hardware) sets.Set[record.Identifier] {
		return sets.New(record.HardwareIdentifiers(&musterv1.Hardware{Serial: h.GetSerial(), Macs: h.GetMacs()})...)
	}
	givenIDs, currentIDs, formerIDs := identifiers(given), identifiers(current), identifiers(former)
	knowsNewBoard := !formerIDs.IsSuperset(currentIDs) && givenIDs.IsSuperset(currentIDs)
	return !knowsNewBoard && givenIDs.Intersection(formerIDs).Difference(currentIDs).Len() > 0
}
