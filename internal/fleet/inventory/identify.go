package inventory

import (
	"context"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Identify returns the record that a booting machine means by an id, name, alias,
// IP, UUID, MAC or serial, in any state. It returns nil for an unknown machine.
func (inv *Inventory) Identify(ctx context.Context, caller auth.Caller, text string) (*musterv1.Instance, error) {
	ix, err := inv.read(ctx)
	if err != nil {
		return nil, err
	}
	clues := []clue{{byID, fold(text)}, {byName, foldName(text)}, {byAlias, foldName(text)}}
	if ip, ok := parseIP(strings.TrimSpace(text)); ok {
		clues = append(clues, clue{byInternalIP, ip.String()})
	}
	mac, _ := parseMAC(text)
	clues = append(clues, hardwareClues(&musterv1.Hardware{SystemUuid: text, Serial: text, Macs: []string{mac}})...)

	for _, state := range []musterv1.Instance_State{active, pending, retired} {
		for _, c := range clues {
			found := ix.collect(c.facet, c.value, func(r *record) bool { return r.State == state && caller.Sees(r.Cluster) })
			rivals := found
			if c.facet == byUUID || c.facet == bySerial || c.facet == byMAC { // a pending record holds no address, but its board is as real as any
				rivals = ix.collect(c.facet, c.value, func(r *record) bool { return r.live() && caller.Sees(r.Cluster) })
			}
			if len(found) > 0 && len(rivals) > 1 && state == active {
				return nil, refusal.New(refusal.WrongState, "%s fits several instances: %s; ask by id or MAC", refusal.Quote(text), enumerate(rivals, (*record).describe))
			} else if len(found) > 0 {
				return foremost(found).Instance, nil
			}
		}
	}
	// Another cluster's machine must not be taken for a new one, and installed afresh.
	for _, c := range clues {
		if ix.first(c.facet, c.value, nil) != nil {
			return nil, refusal.New(refusal.Forbidden, "%s is an instance of another cluster than the token's", refusal.Quote(text))
		}
	}
	return nil, nil
}
