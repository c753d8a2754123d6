package fields

import (
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Addresses returns a record's addresses of one type, such as InternalIP.
func Addresses(in *record, addressType string) (all []string) {
	for _, a := range in.Addresses {
		if a.Type == addressType {
			all = append(all, a.Address)
		}
	}
	return all
}

// addressesOfType completes the entry for one type of address.
func addressesOfType(addressType string, f Field) *Field {
	f.Path, f.diff = "addresses", noDiff
	f.list = func(in *record) []string { return Addresses(in, addressType) }
	f.set = func(in *record, address string) error {
		in.Addresses = append(in.Addresses, &musterv1.Address{Type: addressType, Address: address})
		return nil
	}
	// The new addresses take the place of the old ones of their type, and the other types stay.
	f.edit = func(in *record, addresses []string) error {
		hasType := func(a *musterv1.Address) bool { return a.Type == addressType }
		at := slices.IndexFunc(in.Addresses, hasType)
		if at < 0 {
			at = len(in.Addresses)
		}
		in.Addresses = slices.DeleteFunc(in.Addresses, hasType)
		for i, address := range addresses {
			in.Addresses = slices.Insert(in.Addresses, at+i, &musterv1.Address{Type: addressType, Address: address})
		}
		return nil
	}
	return &f
}

func diffAddresses(a, b *record) (before, after string) { return addressesText(a), addressesText(b) }

func addressesText(in *record) string {
	var parts []string
	for _, a := range in.Addresses {
		if a.Type == "InternalIP" {
			parts = append(parts, a.Address)
		} else {
			parts = append(parts, a.Type+"="+a.Address)
		}
	}
	return strings.Join(parts, ",")
}
