package inventory_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var anyField = rapid.SampledFrom([]string{"name", "cluster", "aliases", "providerId", "addresses", "hardware"})

func anyOperation(t *rapid.T, f *fleettest.Fleet) func() (*musterv1.Instance, error) {
	ref, in, field := fleettest.AnyWord.Draw(t, "ref"), fleettest.AnyRecord.Draw(t, "record"), anyField.Draw(t, "field")
	text := func() string { return protojson.Format(in) }
	operations := []func() (*musterv1.Instance, error){
		func() (*musterv1.Instance, error) { return f.Create(text()) },
		func() (*musterv1.Instance, error) { return f.Put(in.Name, text()) },
		func() (*musterv1.Instance, error) { return f.Patch(ref, text(), field) },
		func() (*musterv1.Instance, error) { return f.Retire(ref) },
		func() (*musterv1.Instance, error) { return f.Reinstate(ref) },
		func() (*musterv1.Instance, error) { return f.Purge(ref) },
		func() (*musterv1.Instance, error) { return f.ReportPower(ref, musterv1.Power_OFF) },
		func() (*musterv1.Instance, error) {
			return f.Patch(ref, "{'zone':'z','maintenance':{'reason':'disk'}}")
		},
		func() (*musterv1.Instance, error) { return f.Patch(ref, "{}", "maintenance") },
	}
	return operations[rapid.IntRange(0, len(operations)-1).Draw(t, "operation")]
}

// Random operations, some of them concurrent, never break a uniqueness rule or
// lose a record, and the index rebuilt from disk equals the live one.
func TestRandomOperationsKeepEveryRule(t *testing.T) {
	fleettest.CheckProperty(t, func(t *rapid.T, path string) {
		f := fleettest.OpenAt(t, path)
		defer func() { f.Close() }()

		try := func(operation func() (*musterv1.Instance, error)) bool {
			_, err := operation()
			if _, isRefusal := errors.AsType[*refusal.Error](err); err != nil && !isRefusal {
				t.Errorf("not a refusal: %v", err)
			}
			return err == nil
		}
		reopen := func(t *rapid.T) {
			live := dump(f)
			f.Close()
			f = fleettest.OpenAt(t, path)
			if diff := cmp.Diff(live, dump(f), protocmp.Transform()); diff != "" {
				t.Fatalf("index (-live +rebuilt):\n%s", diff)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"one": func(t *rapid.T) {
				before, revision := f.All(), f.Revision()
				if !try(anyOperation(t, f)) && f.Revision() != revision {
					t.Fatal("a refused operation wrote something")
				}
				for _, old := range before {
					if _, err := f.Get(old.Id); err != nil && old.State == record.Active {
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
			"": func(*rapid.T) {
				f.CheckUniqueness()
				checkCounts(t, inventory.IndexOf(f.Ledger.Latest()))
			},
		})
		reopen(t)
	})
}

// checkCounts compares the index's counts, and its list of machines in maintenance, with the records.
func checkCounts(t *rapid.T, ix *inventory.Index) {
	missing, inMaintenance := map[inventory.Group]int{}, []*inventory.Entry(nil)
	for e := range ix.Unsorted() {
		missing[inventory.Group{State: e.State, Cluster: e.Cluster, Zone: e.Zone, Source: e.Source}]++
		if e.InMaintenance {
			inMaintenance = append(inMaintenance, e)
		}
	}
	for g := range ix.Groups() {
		key := inventory.Group{State: g.State, Cluster: g.Cluster, Zone: g.Zone, Source: g.Source}
		if g.Count == 0 || missing[key] != g.Count {
			t.Fatalf("the group %v has %d records", g, missing[key])
		}
		delete(missing, key)
	}
	if len(missing) > 0 || !slices.Equal(slices.Collect(ix.InMaintenance()), inMaintenance) {
		t.Fatalf("the index lacks the groups %v, or has the wrong machines in maintenance", missing)
	}
}

// dump returns all that the index can find.
func dump(f *fleettest.Fleet) map[string]any {
	ix := inventory.IndexOf(f.Ledger.Latest())
	private := func(owner any, field string) string {
		return fmt.Sprint(reflect.ValueOf(owner).Elem().FieldByName(field))
	}
	all := map[string]any{"counts": inventory.Count(f.Ledger.Latest()), "identifiers": private(ix, "identifiers")}
	for e := range ix.Listing().All() {
		r := e.Record()
		all[fmt.Sprintf("entry %d, seq %s, changes %s", len(all), private(r, "seq"), private(r, "changes"))] = r.Instance
		record.EachIdentifier(r.Instance, func(id record.Identifier) {
			for found := range ix.Find(id, inventory.All) {
				all[fmt.Sprintf("%v finds %s", id, found.Id)] = true
			}
		})
	}
	return all
}
