package match

import (
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Booting returns the record, in any state, that a booting machine means by an id, name,
// alias, IP, UUID, MAC or serial. It returns nil for an unknown machine.
func Booting(ix *inventory.Index, caller auth.Caller, text string) (*musterv1.Instance, error) {
	visible := inventory.VisibleTo(caller)
	facts, ids := meaningsOf(text)
	// A pending record reserves no name or address. But it is a real machine, so a UUID or MAC that it also has is shared.
	s := newSearch(ix, facts, visible.Where((*inventory.Record).Live))

	for _, state := range []musterv1.Instance_State{record.Active, record.Pending, record.Retired} {
		inState := visible.Where(func(r *inventory.Record) bool { return r.State == state })
		for _, id := range ids {
			c := preferActive(s.gather(inState, id))
			if c == nil {
				continue
			}
			holders := c.sharedBy
			if !c.shared() { // machines of different clusters may also have the same alias or IP
				holders = inventory.Few(ix.Find(id, inState))
			}
			if c.Active() && len(holders) > 1 {
				return nil, refusal.New(refusal.WrongState, "%s fits several machines: %s; ask by id or MAC",
					refusal.Quote(text), inventory.Enumerate(holders, (*inventory.Record).Describe))
			}
			return c.Instance, nil
		}
	}
	// Another cluster's machine must not be taken for a new one, and installed afresh.
	if first(s.gather(inventory.All, ids...)) != nil {
		return nil, refusal.New(refusal.Forbidden, "%s belongs to another cluster than the token's; use that cluster's token", refusal.Quote(text))
	}
	return nil, nil
}

// Answers reports whether a booting machine may mean these facts by a text.
func Answers(facts *musterv1.Instance, text string) bool {
	_, ids := meaningsOf(text)
	return slices.ContainsFunc(ids, func(id record.Identifier) bool { return id.Value != "" && record.Has(facts, id) })
}

// meaningsOf returns a text as hardware, and as each identifier that it may be, from the strongest down.
func meaningsOf(text string) (facts *musterv1.Instance, ids []record.Identifier) {
	mac, isMAC := record.ParseMAC(text)
	if !isMAC { // PXELINUX puts the type of hardware first, and 01 is Ethernet
		mac, _ = record.ParseMAC(strings.TrimPrefix(text, "01-"))
	}
	facts = &musterv1.Instance{Hardware: &musterv1.Hardware{SystemUuid: text, Serial: text, Macs: []string{mac}}}

	name := record.FoldName(text)
	ids = []record.Identifier{record.ByID.Of(record.Fold(text)), record.ByName.Of(name), record.ByAlias.Of(name)}
	if ip, ok := record.ParseIP(strings.TrimSpace(text)); ok {
		ids = append(ids, record.ByInternalIP.Of(ip.String()))
	}
	return facts, append(ids, record.HardwareIdentifiers(facts.Hardware)...)
}
