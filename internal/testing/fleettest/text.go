package fleettest

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Parse fills a message from its text.
func Parse[M proto.Message](t T, m M, text string) M {
	t.Helper()
	Must(t, protojson.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), m))
	return m
}

// Instance parses a record.
func (f *Fleet) Instance(text string) *musterv1.Instance {
	f.T.Helper()
	return Parse(f.T, new(musterv1.Instance), text)
}

// IP is the field of a record whose address is 192.0.2.n.
func IP(n int) string { return fmt.Sprintf(`'addresses':[{'address':'192.0.2.%d'}]`, n) }

// NICs is hardware with a MAC of its own, one that all share, and more fields.
func NICs(own int, more ...string) string {
	macs := fmt.Sprintf(`'macs':['02005e%06d','02005e000009']`, own)
	return `'hardware':{` + strings.Join(append(more, macs), ",") + `}`
}

// Instances is the field of an import that has the machines n0, n1 and so on.
func Instances(count int, fieldsOf func(i int) string) string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("{'name':'n%d',%s}", i, fieldsOf(i)))
	}
	return "'instances':[" + strings.Join(all, ",") + "]"
}

// Names returns the names on a page, separated by spaces.
func Names(page *musterv1.ListInstancesResponse) string {
	var all []string
	for _, in := range page.GetInstances() {
		all = append(all, in.Name)
	}
	return strings.Join(all, " ")
}

// AddressesText is a list of addresses as the history shows it.
func AddressesText(addresses []*musterv1.Address) string {
	for _, change := range fields.Diff(new(musterv1.Instance), &musterv1.Instance{Addresses: addresses}) {
		return change.NewValue
	}
	return ""
}
