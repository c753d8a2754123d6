package fleet

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Ids, names and aliases come from one small pool, so that they collide in every way.
var (
	anyWord  = rapid.SampledFrom([]string{"a", "B", "b", "c", "d", "e", "a.example.com"})
	anyField = rapid.SampledFrom([]string{"name", "cluster", "aliases", "providerId", "addresses", "hardware"})

	anyRecord = rapid.Custom(func(t *rapid.T) *musterv1.Instance {
		pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
		in := &musterv1.Instance{
			Id:         pick("id", "", "", "", "A", "c", "x"),
			Name:       anyWord.Draw(t, "name"),
			Aliases:    rapid.SliceOfN(anyWord, 0, 1).Draw(t, "aliases"),
			Cluster:    pick("cluster", "", "one", "two"),
			ProviderId: pick("providerId", "", "k3s://1", "k3s://2"),
			Hardware:   &musterv1.Hardware{SystemUuid: pick("uuid", "", strings.Repeat("12", 16))},
		}
		for range rapid.IntRange(0, 2).Draw(t, "addresses") {
			in.Addresses = append(in.Addresses, &musterv1.Address{Type: pick("type", "", record.ExternalIP), Address: pick("ip", "192.0.2.1", "192.0.2.1/24", "192.0.2.2", "2001:db8::1")})
		}
		return in
	})
)

func anyOperation(t *rapid.T, f *fixture) func() (*musterv1.Instance, error) {
	ref, in, field := anyWord.Draw(t, "ref"), anyRecord.Draw(t, "record"), anyField.Draw(t, "field")
	text := func() string { return protojson.Format(in) }
	operations := []func() (*musterv1.Instance, error){
		func() (*musterv1.Instance, error) { return f.create(text()) },
		func() (*musterv1.Instance, error) { return f.put(in.Name, text()) },
		func() (*musterv1.Instance, error) { return f.patch(ref, text(), field) },
		func() (*musterv1.Instance, error) { return f.retire(ref) },
		func() (*musterv1.Instance, error) { return f.reinstate(ref) },
		func() (*musterv1.Instance, error) { return f.purge(ref) },
		func() (*musterv1.Instance, error) { return f.power(ref, musterv1.Power_OFF) },
	}
	return operations[rapid.IntRange(0, len(operations)-1).Draw(t, "operation")]
}

// Random operations, some of them concurrent, never break a uniqueness rule or
// lose a record, and the index rebuilt from disk equals the live one. The seed is
// fixed; -rapid.seed picks another.
func TestRandomOperationsKeepEveryRule(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "20261225"))
	}
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		run, err := os.MkdirTemp(dir, "")
		must(t, err)
		path := filepath.Join(run, "db")
		f := openAt(t, path)
		defer func() { f.close() }()

		try := func(operation func() (*musterv1.Instance, error)) bool {
			_, err := operation()
			if _, isRefusal := errors.AsType[*refusal.Error](err); err != nil && !isRefusal {
				t.Errorf("not a refusal: %v", err)
			}
			return err == nil
		}
		reopen := func(t *rapid.T) {
			live := f.dump()
			f.close()
			f = openAt(t, path)
			if diff := cmp.Diff(live, f.dump(), protocmp.Transform()); diff != "" {
				t.Fatalf("index (-live +rebuilt):\n%s", diff)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"one": func(t *rapid.T) {
				before, revision := f.all(), f.revision()
				if !try(anyOperation(t, f)) && f.revision() != revision {
					t.Fatal("a refused operation wrote something")
				}
				for _, old := range before {
					if _, err := f.get(old.Id); err != nil && old.State == record.Active {
						t.Fatalf("%v was lost", old)
					}
				}
			},
			"several at once": func(t *rapid.T) {
				var operations []func() (*musterv1.Instance, error)
				for range 4 {
					operations = append(operations, anyOperation(t, f))
				}
				var wg sync.WaitGroup
				for _, operation := range operations {
					wg.Go(func() { try(operation) })
				}
				wg.Wait()
			},
			"": func(t *rapid.T) {
				all := f.all()
				for _, a := range all {
					for _, b := range all {
						if rule := brokenRule(a, b); a != b && rule != "" {
							t.Fatalf("%s:\n%v\n%v", rule, a, b)
						}
					}
				}
			},
		})
		reopen(t)
	})
}

// brokenRule states the rules afresh, pair by pair, without the index.
func brokenRule(a, b *musterv1.Instance) string {
	neighbours := a.State == record.Active && b.State == record.Active && (a.Cluster == b.Cluster || a.Cluster == "" || b.Cluster == "")
	switch {
	case strings.EqualFold(a.Id, b.Id):
		return "one id twice"
	case strings.EqualFold(a.Id, b.Name):
		return "a name is another's id"
	case a.Name == b.Name && a.State != record.Retired && b.State != record.Retired:
		return "one live name twice"
	case !neighbours:
		return ""
	case a.ProviderId == b.ProviderId:
		return "one providerId twice"
	case slices.ContainsFunc(a.Aliases, func(alias string) bool { return alias == b.Name || slices.Contains(b.Aliases, alias) }):
		return "one alias twice"
	}
	for _, x := range a.Addresses {
		if x.Type == record.InternalIP && slices.ContainsFunc(b.Addresses, func(y *musterv1.Address) bool { return proto.Equal(x, y) }) {
			return "one InternalIP twice"
		}
	}
	return ""
}

func (f *fixture) all() []*musterv1.Instance {
	page, err := f.List(ctx, tester, &musterv1.ListInstancesRequest{State: []musterv1.Instance_State{record.Pending, record.Active, record.Retired}})
	must(f.t, err)
	return page.Instances
}

// dump returns all that the index can find.
func (f *fixture) dump() map[string]any {
	ix := inventory.IndexOf(f.ledger.Latest())
	private := func(owner any, field string) string {
		return fmt.Sprint(reflect.ValueOf(owner).Elem().FieldByName(field))
	}
	all := map[string]any{"counts": inventory.Count(f.ledger.Latest()), "identifiers": private(ix, "identifiers")}
	for r := range ix.All() {
		all[fmt.Sprintf("entry %d, seq %s, changes %s", len(all), private(r, "seq"), private(r, "changes"))] = r.Instance
		record.EachIdentifier(r.Instance, func(id record.Identifier) {
			for found := range ix.Find(id, inventory.All) {
				all[fmt.Sprintf("%v finds %s", id, found.Id)] = true
			}
		})
	}
	return all
}
