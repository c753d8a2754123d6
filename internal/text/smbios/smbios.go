// Package smbios reads the system UUIDs and serial numbers that firmware reports.
// Tools spell them in many ways, and many boards report a placeholder.
package smbios

import (
	"encoding/hex"
	"slices"
	"strings"
)

type uuid [16]byte

// parseUUID accepts any case and grouping, braces and a URN. A kubelet on a host
// without SMBIOS reports its machine-id, which is 32 bare digits.
func parseUUID(value string) (id uuid, ok bool) {
	const urn = "urn:uuid:"
	value = strings.TrimSpace(value)
	if len(value) > len(urn) && strings.EqualFold(value[:len(urn)], urn) {
		value = value[len(urn):]
	}
	digits := make([]byte, 0, 2*len(id))
	for _, b := range []byte(value) {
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

// FormatUUID returns a UUID in its usual spelling, and reports whether the value is a UUID.
func FormatUUID(value string) (string, bool) {
	id, ok := parseUUID(value)
	s := hex.EncodeToString(id[:])
	return s[:8] + "-" + s[8:12] + "-" + s[12:16] + "-" + s[16:20] + "-" + s[20:], ok
}

// key is the same for both byte orders of the first three fields. Tools
// disagree on the order, and a BIOS update can flip it.
func (id uuid) key() string {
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
		set[id.key()] = true
	}
	return set
}()

// UUIDKey returns the form in which UUIDs are compared. It returns "" for a placeholder, and for what is not a UUID.
func UUIDKey(value string) string {
	id, ok := parseUUID(value)
	key := id.key()
	if !ok || placeholderUUIDs[key] {
		return ""
	}
	return key
}

// DifferentUUIDs reports whether two UUIDs prove that their boards are different. A placeholder proves nothing.
func DifferentUUIDs(a, b string) bool {
	a, b = UUIDKey(a), UUIDKey(b)
	return a != "" && b != "" && a != b
}

var placeholderSerials = []string{
	"to be filled by o.e.m.", "default string", "system serial number", "chassis serial number", "not specified",
	"not available", "not present", "n/a", "none", "unknown", "tbd", "tba", "na", "0123456789", "123456789", "1234567890",
}

// SerialKey returns the form in which serial numbers are compared, or "" for a placeholder.
func SerialKey(serial string) string {
	serial = strings.ToLower(strings.TrimSpace(serial))
	if serial == "" || slices.Contains(placeholderSerials, serial) {
		return ""
	}
	repeatsOneCharacter := strings.Trim(serial, serial[:1]) == ""
	isCloudInitHint := strings.HasPrefix(serial, "ds=nocloud")
	if repeatsOneCharacter || isCloudInitHint {
		return ""
	}
	return serial
}
