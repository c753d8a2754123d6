package search

import (
	"encoding/hex"
	"net"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
)

const (
	maxTextBytes = 512
	// Shorter text is not looked for in generated ids, UUIDs and MACs, where "db1" would match by chance.
	minHexBytes = 5
	// Shorter text is more likely a part of a name than a whole serial, even if a record has such a serial.
	minSerialBytes = 6
)

// A text is what a search looks for.
type text struct {
	// spellings are in lower case. A record matches if it has any of them.
	spellings []string
	// addressCharacters is set for a whole IP, which matches only where none of these is next to it.
	// So 192.0.2.1 does not find 192.0.2.10.
	addressCharacters string
	// whole has the identifiers that the text may be the whole of.
	whole []record.Identifier
	// holders has the ids of the records that have one of those.
	holders map[string]bool
}

func parseText(q string, bad *refusal.Fields) *text {
	t, folded := &text{holders: map[string]bool{}}, record.Fold(q)
	switch {
	case q == "":
		return t
	case len(q) > maxTextBytes:
		bad.Add("q", "%d bytes are over the limit of %d; search for less", len(q), maxTextBytes)
		return t
	case folded == "" || strings.ContainsFunc(folded, unicode.IsControl):
		bad.Add("q", "%s is blank or has control characters; give one line of text", refusal.Quote(q))
		return t
	}

	t.spellings = []string{folded}
	if ip, isIP := record.ParseIP(strings.Trim(folded, "[]")); isIP {
		t.spellings = append(t.spellings, ip.String())
		for _, kind := range record.IPKinds {
			t.whole = append(t.whole, kind.Of(ip.String()))
		}
		t.addressCharacters = "0123456789"
		if ip.Is6() {
			t.addressCharacters += "abcdef:"
		}
	} else if uuid, isUUID := smbios.FormatUUID(folded); isUUID {
		t.spellings = append(t.spellings, uuid)
		t.whole = append(t.whole, record.ByUUID.Of(smbios.UUIDKey(uuid))) // in either byte order
	} else if mac, isMAC := parseMACOrPart(folded); isMAC {
		t.spellings = append(t.spellings, mac)
		t.whole = append(t.whole, record.ByMAC.Of(mac))
	} else if name := record.FoldName(folded); strings.Contains(name, ".") && unicode.IsLetter(rune(name[len(name)-1])) {
		t.spellings = []string{name} // without a final dot, which is a part of the search in "192.0.2."
	}
	if len(folded) >= minSerialBytes {
		t.whole = append(t.whole, record.BySerial.Of(smbios.SerialKey(folded)))
	}
	t.spellings = slices.Compact(t.spellings)
	return t
}

// candidates returns the entries that may match. If the text is the whole MAC, serial, UUID or IP of some records, those are
// these records, the ones that are named so, and the ones that have it in their notes. Otherwise they are all.
func (t *text) candidates(ix *inventory.Index, among inventory.Selection) inventory.Listing {
	var found []*inventory.Entry
	add := func(id record.Identifier) {
		for r := range ix.Find(id, among) {
			found, t.holders[r.Id] = append(found, ix.EntryOf(r)), true
		}
	}
	for _, id := range t.whole {
		add(id)
	}
	if len(found) == 0 {
		return ix.Listing()
	}
	for _, kind := range []record.Kind{record.ByID, record.ByName, record.ByAlias, record.ByShortName} {
		add(kind.Of(t.spellings[0]))
	}
	for e := range ix.WithNotes() {
		if t.matches(e) {
			found = append(found, e)
		}
	}
	return inventory.ListingOf(found)
}

// startOfIP matches text such as 10.20.30, which could also be a part of a MAC.
var startOfIP = regexp.MustCompile(`^\d{1,3}(\.\d{0,3}){1,3}$`)

// parseMACOrPart also takes three or more octets of a MAC, such as a vendor's prefix. It returns them with colons.
func parseMACOrPart(value string) (string, bool) {
	parts := strings.FieldsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("-:.", r) })
	if mac, ok := record.ParseMAC(strings.Join(parts, ":")); ok {
		return mac, true
	}
	octets, err := hex.DecodeString(strings.Join(parts, ""))
	return net.HardwareAddr(octets).String(), err == nil && len(octets) >= 3 && !startOfIP.MatchString(value)
}

func (t *text) matches(e *inventory.Entry) bool {
	found := t.holders[e.ID]
	for _, spelling := range t.spellings {
		if !e.MayHaveText(spelling) {
			continue
		}
		if containsAlone(e.Name, spelling, t.addressCharacters) { // most matches, which are worth not decoding
			return true
		}
		inventory.EachText(e.Record().Instance, func(text string, isHex bool) {
			isSearched := !isHex || len(spelling) >= minHexBytes
			found = found || isSearched && containsAlone(strings.ToLower(text), spelling, t.addressCharacters)
		})
	}
	return found
}

// containsAlone reports whether all has a part, at a place where none of some characters is next to it.
func containsAlone(all, part, notBeside string) bool {
	isBeside := func(i int) bool { return 0 <= i && i < len(all) && strings.IndexByte(notBeside, all[i]) >= 0 }
	for from := 0; ; {
		i := strings.Index(all[from:], part)
		if i < 0 {
			return false
		}
		start := from + i
		if !isBeside(start-1) && !isBeside(start+len(part)) {
			return true
		}
		from = start + 1
	}
}
