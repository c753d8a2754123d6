package fleettest

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckProperty runs a property test, and gives each run the path for a new store. The seed is fixed; -rapid.seed picks another.
func CheckProperty(t *testing.T, property func(t *rapid.T, path string)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		Must(t, flag.Set("rapid.seed", "20261225"))
	}
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		run, err := os.MkdirTemp(dir, "")
		Must(t, err)
		property(t, filepath.Join(run, "db"))
	})
}

// AnyWord gives ids, names and aliases from one small pool, so that they collide in every way.
var AnyWord = rapid.SampledFrom([]string{"a", "B", "b", "c", "d", "e", "a.example.com"})

// AnyRecord gives records that have only the fields by which a machine is found.
var AnyRecord = rapid.Custom(func(t *rapid.T) *musterv1.Instance {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	in := &musterv1.Instance{
		Id:         pick("id", "", "", "", "A", "c", "x"),
		Name:       AnyWord.Draw(t, "name"),
		Aliases:    rapid.SliceOfN(AnyWord, 0, 1).Draw(t, "aliases"),
		Cluster:    pick("cluster", "", "one", "two"),
		ProviderId: pick("providerId", "", "k3s://1", "k3s://2"),
		Hardware:   &musterv1.Hardware{SystemUuid: pick("uuid", "", strings.Repeat("12", 16))},
	}
	for range rapid.IntRange(0, 2).Draw(t, "addresses") {
		in.Addresses = append(in.Addresses, &musterv1.Address{Type: pick("type", "", record.ExternalIP), Address: pick("ip", "192.0.2.1", "192.0.2.1/24", "192.0.2.2", "2001:db8::1")})
	}
	return in
})
