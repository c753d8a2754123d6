package inventory

import (
	"encoding/hex"
	"net"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (c *checker) hardware(in *musterv1.Hardware) *musterv1.Hardware {
	out := &musterv1.Hardware{Serial: c.text("hardware.serial", in.GetSerial())}
	if value := strings.TrimSpace(in.GetSystemUuid()); value != "" {
		if id, ok := parseUUID(value); ok {
			out.SystemUuid = id.String()
		} else {
			c.Add("hardware.systemUuid", "%s is not a UUID; give the 32 hex digits in /sys/class/dmi/id/product_uuid", refusal.Quote(value))
		}
	}
	if c.within("hardware.macs", len(in.GetMacs()), maxMACs) {
		for i, value := range in.GetMacs() {
			if mac, ok := parseMAC(value); !ok {
				c.Add(item("hardware.macs", i), "%s is not a MAC address; write it like 00:00:5e:00:53:07", refusal.Quote(value))
			} else if !slices.Contains(out.Macs, mac) {
				out.Macs = append(out.Macs, mac)
			}
		}
	}
	if out.SystemUuid == "" && out.Serial == "" && len(out.Macs) == 0 {
		return nil
	}
	return out
}

type uuid [16]byte

// parseUUID accepts any case and grouping, braces and a URN. A kubelet on a host
// without SMBIOS reports its machine-id, which is 32 bare digits.
func parseUUID(value string) (id uuid, ok bool) {
	digits := make([]byte, 0, 2*len(id))
	for _, b := range []byte(strings.TrimPrefix(fold(value), "urn:uuid:")) {
		if b != '-' && b != ' ' && b != '{' && b != '}' {
			digits = append(digits, b)
		}
	}
	if len(digits) != 2*len(id) {
		return id, false
	}
	_, err := hex.Decode(id[:], digits)
	return id, err == nil
}

func (id uuid) String() string {
	s := hex.EncodeToString(id[:])
	return s[:8] + "-" + s[8:12] + "-" + s[12:16] + "-" + s[16:20] + "-" + s[20:]
}

// identity is the same for both byte orders of the first three fields. Tools
// disagree on the order, and a BIOS update can flip it.
func (id uuid) identity() string {
	flipped := id
	slices.Reverse(flipped[0:4])
	slices.Reverse(flipped[4:6])
	slices.Reverse(flipped[6:8])
	if slices.Compare(flipped[:], id[:]) < 0 {
		id = flipped
	}
	return string(id[:])
}

// placeholderUUIDs are what boards report when their maker left the field unset.
var placeholderUUIDs = func() map[string]bool {
	set := map[string]bool{}
	for _, value := range []string{
		"00000000-0000-0000-0000-000000000000",
		"ffffffff-ffff-ffff-ffff-ffffffffffff",
		"01010101-0101-0101-0101-010101010101",
		"03000200-0400-0500-0006-000700080009",
		"03020100-0504-0706-0809-0a0b0c0d0e0f",
		"10000000-0000-8000-0040-000000000000",
	} {
		id, _ := parseUUID(value)
		set[id.identity()] = true
	}
	return set
}()

// uuidIdentity returns what a UUID is compared by, or "" if it identifies nothing.
func uuidIdentity(value string) string {
	id, ok := parseUUID(value)
	if identity := id.identity(); ok && !placeholderUUIDs[identity] {
		return identity
	}
	return ""
}

var placeholderSerials = []string{
	"to be filled by o.e.m.", "default string", "system serial number", "chassis serial number", "not specified",
	"not available", "not present", "n/a", "none", "unknown", "tbd", "tba", "na", "0123456789", "123456789", "1234567890",
}

// serialIdentity returns what a serial is compared by, or "" if it identifies nothing.
func serialIdentity(serial string) string {
	serial = fold(serial)
	if serial == "" || strings.Trim(serial, serial[:1]) == "" || strings.HasPrefix(serial, "ds=nocloud") || slices.Contains(placeholderSerials, serial) {
		return ""
	}
	return serial
}

// The last is that of a BMC's USB NIC, on many unrelated hosts.
var placeholderMACs = []string{"00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "be:3a:f2:b6:05:9f"}

// appendIdentities adds the values of one facet that may identify a machine, placeholders apart.
func appendIdentities(values []string, h *musterv1.Hardware, f facet) []string {
	var identity string
	switch f {
	case byUUID:
		identity = uuidIdentity(h.GetSystemUuid())
	case bySerial:
		identity = serialIdentity(h.GetSerial())
	case byMAC:
		for _, mac := range h.GetMacs() {
			if mac != "" && !slices.Contains(placeholderMACs, mac) {
				values = append(values, mac)
			}
		}
	}
	if identity != "" {
		values = append(values, identity)
	}
	return values
}

func hardwareClues(h *musterv1.Hardware) (clues []clue) {
	for _, f := range []facet{byUUID, bySerial, byMAC} {
		for _, value := range appendIdentities(nil, h, f) {
			clues = append(clues, clue{f, value})
		}
	}
	return clues
}

// otherUUID reports whether both have a UUID that identifies them, and the two differ.
func otherUUID(a, b *musterv1.Hardware) bool {
	x, y := uuidIdentity(a.GetSystemUuid()), uuidIdentity(b.GetSystemUuid())
	return x != "" && y != "" && x != y
}

// otherMACs reports whether each has a MAC that the other lacks. A MAC that they
// have in common then proves little, since many USB NICs are made with the same one.
func otherMACs(a, b *musterv1.Hardware) bool {
	x, y := appendIdentities(nil, a, byMAC), appendIdentities(nil, b, byMAC)
	hasMore := func(these, those []string) bool {
		return slices.ContainsFunc(these, func(mac string) bool { return !slices.Contains(those, mac) })
	}
	return hasMore(x, y) && hasMore(y, x)
}

// parseMAC accepts colons, hyphens, Cisco's dots, bare digits and dropped leading zeros.
func parseMAC(value string) (string, bool) {
	value = strings.TrimSpace(value)
	if octets := strings.Split(value, ":"); len(octets) == 6 {
		for i, octet := range octets {
			if len(octet) == 1 {
				octets[i] = "0" + octet
			}
		}
		value = strings.Join(octets, ":")
	}
	mac, err := net.ParseMAC(value)
	return mac.String(), err == nil
}
