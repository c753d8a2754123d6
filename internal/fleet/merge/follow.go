package merge

import (
	"fmt"
	"net"
	"net/url"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what is different when an import follows a system of record, as muster sync does.

// newFile gives the matcher the rows that may find a record by its names or hardware.
func (p *plan) newFile() *match.File {
	rows := func(yield func(*musterv1.Instance) bool) {
		for r := range p.allRows {
			if !p.isOnlyByID(r) && !yield(r.facts) {
				return
			}
		}
	}
	file := match.NewFile(p.index, p.caller, rows)
	if p.Options.Follow {
		ids := map[string]bool{}
		for r := range p.allRows {
			ids[record.ExternalKey(r.facts)] = !r.Deleted
		}
		file.Follow(ids, rows)
	}
	return file
}

// isOnlyByID reports whether a row may have only the record with its externalId. A machine
// that is out of service in its source often has the name or the serial of its successor.
func (p *plan) isOnlyByID(r *row) bool {
	return p.Options.Follow && (r.Filtered || r.Intent != musterv1.ImportRow_INTENT_UNSPECIFIED)
}

// match finds a row's record. It returns false if the row is to be passed over in silence.
func (p *plan) match(r *row, file *match.File) (_ match.Row, matters bool) {
	if p.Options.Approve {
		return file.ByHardware(r.facts), true
	}
	if !p.Options.Follow {
		return file.Match(r.facts, r.nodeName), true
	}
	found, isKnown := file.ByExternalID(r.facts)
	if p.isOnlyByID(r) {
		return found, len(found.Live) > 0
	}
	if isKnown {
		return found, true
	}
	found = file.Match(r.facts, r.nodeName)
	if len(found.Live) > 0 && found.Doubt == "" {
		if other := found.Live[0]; other.ExternalId != "" && other.Source != p.Options.Source {
			found.Doubt = fmt.Sprintf("it seems to be %s, which the source %s follows; to hand it over, run muster set %s --external-id ''",
				other.DescribeTo(p.caller), other.Source, other.Name)
		}
	}
	return found, true
}

// addRetirements is called after the other rows. One of those may have taken over the record: a machine that is
// deleted in its source and entered again has a new id there, and is still the same machine.
func (p *plan) addRetirements(file *match.File) {
	for r := range p.allRows {
		if r.Intent != musterv1.ImportRow_RETIRE || r.Filtered {
			continue
		}
		found, matters := p.match(r, file)
		if !matters || found.Doubt != "" || p.mentioned[found.Live[0]] {
			continue
		}
		old := found.Live[0]
		p.mentioned[old] = true
		s := &step{ImportResult: &musterv1.ImportResult{Location: r.Location, Name: old.Name, Action: musterv1.ImportResult_RETIRED}}
		s.edit = new(inventory.Retirement(old))
		if err := s.edit.Confine(p.caller); err != nil {
			s.refuse(musterv1.ImportResult_INVALID, err.Error())
		}
		p.steps = append(p.steps, s)
	}
}

// follow corrects the merged record of a row. It returns a note for the user, or an error if the row must be left out.
func (p *plan) follow(r *row, old, next *musterv1.Instance) (note string, _ error) {
	if next.Cluster != old.Cluster && next.Cluster != "" {
		if err := p.nodes.CheckMove(old, next.Cluster); err != nil {
			return "", fmt.Errorf("cluster: it is not moved to %s, because %w", next.Cluster, err)
		}
		next.ProviderId = p.nodes.ProviderIDAfterMove(old, next.Cluster)
	}
	if r.bareBMC && old.Bmc.GetUrl() != "" {
		next.Bmc.Url = withHost(old.Bmc.Url, hostOf(r.values.Bmc.Url))
	}
	if describesFormerBoard(r.values.Hardware, old.Hardware, inventory.FormerBoards.Get(p.snapshot, old.Id)) {
		next.Hardware = proto.CloneOf(old.Hardware)
		return "its board has been replaced, and the source still has the old serial or MACs; the record keeps the new ones", nil
	}
	return "", nil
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
