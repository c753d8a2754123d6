package merge

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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

// withHost gives a BMC's URL another host, and keeps how to speak to it.
func withHost(address, host string) string {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == host {
		return address
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(host, u.Port()), ":")
	return u.String()
}
