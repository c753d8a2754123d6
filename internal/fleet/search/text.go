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
)

// A text is what a search looks for.
type text struct {
	// spellings are in lower case. A record matches if it has any of them.
	spellings []string
	// addressCharacters is set for a whole IP, which matches only where none of these is next to it.
	// So 192.0.2.1 does not find 192.0.2.10.
	addressCharacters string
	// sameUUID has the records with that UUID, in either byte order.
	sameUUID map[*inventory.Record]bool
}

func parseText(ix *inventory.Index, q string, bad *refusal.Fields) *text {
	t, folded := new(text), record.Fold(q)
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
		t.addressCharacters = "0123456789"
		if ip.Is6() {
			t.addressCharacters += "abcdef:"
		}
	} else if uuid, isUUID := smbios.FormatUUID(folded); isUUID {
		t.spellings = append(t.spellings, uuid)
		t.sameUUID = map[*inventory.Record]bool{}
		for r := range ix.Find(record.ByUUID.Of(smbios.UUIDKey(uuid)), inventory.All) {
			t.sameUUID[r] = true
		}
	} else if mac, isMAC := parseMACOrPart(folded); isMAC {
		t.spellings = append(t.spellings, mac)
	} else if name := record.FoldName(folded); strings.Contains(name, ".") && unicode.IsLetter(rune(name[len(name)-1])) {
		t.spellings = []string{name} // without a final dot, which is a part of the search in "192.0.2."
	}
	t.spellings = slices.Compact(t.spellings)
	return t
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

func (t *text) matches(r *inventory.Record) bool {
	for _, spelling := range t.spellings {
		all := r.Text.All
		if len(spelling) < minHexBytes {
			all = r.Text.Written()
		}
		if containsAlone(all, spelling, t.addressCharacters) {
			return true
		}
	}
	return t.sameUUID[r]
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
