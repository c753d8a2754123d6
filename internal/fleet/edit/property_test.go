package edit_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The two writers, and the id of their machine.
const person, robot, machineID = "alice", "ci", "m"

// A source applies a few files in any order and by any route, while a person edits the same record. After each step the
// record is what the model says: a file gives its values, clears what the source gave before, and spares what the person set.
func TestAnEarlierFileGivesItsValuesAndErasesNobodyElses(t *testing.T) {
	fleettest.CheckProperty(t, func(t *rapid.T, path string) {
		w := &world{Fleet: fleettest.OpenAt(t, path), files: rapid.SliceOfN(anyFile, 3, 3).Draw(t, "files")}
		defer func() { w.Close() }()
		w.model = model{values: values{"name": "'name':'n'", "providerId": "'providerId':'muster://m'"}, ofSource: map[string]bool{}}
		if rapid.Bool().Draw(t, "the source creates it") {
			w.applyFile(t)
		} else {
			w.Seed("{'id':'m','name':'n'}")
		}
		w.check(t)
		w.lastChange = "" // an undo never takes a creation back

		t.Repeat(map[string]func(*rapid.T){
			"apply a file":       w.applyFile,
			"apply another file": w.applyFile,
			"set":                w.set,
			"patch with a mask":  w.patchWithMask,
			"send back":          w.sendBack,
			"maintenance":        w.startOrEndMaintenance,
			"undo":               w.undo,
			"restart": func(*rapid.T) {
				w.Close()
				w.Fleet = fleettest.OpenAt(t, path)
			},
			"": w.check,
		})
	})
}

func anyValues(most int) *rapid.Generator[values] {
	return rapid.Custom(func(t *rapid.T) values {
		given := values{}
		for _, p := range rapid.Permutation(parts).Draw(t, "parts")[:rapid.IntRange(0, most).Draw(t, "count")] {
			given[p.name()] = rapid.SampledFrom(p.values).Draw(t, p.name())
		}
		return given
	})
}

var anyFile = rapid.Custom(func(t *rapid.T) values {
	file := values{"source": "'source':'s'", "externalId": "'externalId':'7'"}
	for _, p := range parts {
		if rapid.Bool().Draw(t, "has "+p.name()) {
			file[p.name()] = rapid.SampledFrom(p.values).Draw(t, p.name())
		}
	}
	return values{}.with(file)
})

// anyName gives the names that a person may clear. With onlyFields, it gives those that a mask may have.
func anyName(onlyFields bool) *rapid.Generator[string] {
	var all []string
	for _, p := range parts {
		names := strings.Fields(p.names)
		switch {
		case p.names == "name" || p.names == "providerId":
		case onlyFields:
			all = append(all, names[len(names)-1])
		default:
			all = append(all, slices.DeleteFunc(names, func(name string) bool { return name == "bmc" })...)
		}
	}
	return rapid.SampledFrom(all)
}

// A world is a real inventory of one machine, and its model.
type world struct {
	*fleettest.Fleet
	model model
	files []values

	// The step under way is the change with this number. The record was as before says, and had this etag.
	changes int
	before  model
	etag    string
	// lastChange is the latest that changed the record, which until then was as beforeLast says.
	lastChange string
	beforeLast model
}

func (w *world) changeID() string { return fmt.Sprint("change-", w.changes) }

func (w *world) as(name string) auth.Caller { return auth.Caller{Name: name, ChangeID: w.changeID()} }

func (w *world) instance(v values, order []string) *musterv1.Instance {
	in := &musterv1.Instance{Id: machineID}
	for _, name := range order {
		proto.Merge(in, w.Instance("{"+v[name]+"}"))
	}
	return in
}

// request returns a record with these values. Its addresses and taints are in any order.
func (w *world) request(t *rapid.T, v values) *musterv1.Instance {
	return w.instance(v, rapid.Permutation(slices.Sorted(maps.Keys(v))).Draw(t, "order"))
}

func (w *world) applyFile(t *rapid.T) {
	file := maps.Clone(w.files[rapid.IntRange(0, len(w.files)-1).Draw(t, "file")])
	route := rapid.SampledFrom([]string{"put", "declarative import", "sync", "plain import"}).Draw(t, "route")
	if w.Revision() == 0 || route == "sync" { // a sync distrusts a row that has nothing in common with its record but an id
		file["name"] = "'name':'n'"
	}
	in := w.request(t, file)
	apply := func() {
		if route == "put" {
			w.OK(w.Edits.Put(t.Context(), w.as(robot), &musterv1.PutInstanceRequest{Ref: machineID, Instance: proto.CloneOf(in)}))
			return
		}
		_, err := merge.Apply(t.Context(), w.Edits, w.as(robot), &musterv1.ImportInstancesRequest{
			Instances: []*musterv1.Instance{proto.CloneOf(in)}, Source: "s", Declarative: route == "declarative import", Follow: route == "sync",
		})
		fleettest.Must(t, err)
	}
	apply()
	w.model.sourceWrites(file, route != "plain import")

	revision := w.Revision()
	apply()
	if w.Revision() != revision {
		t.Fatalf("a second %s of the same file wrote something", route)
	}
}

// personsValues draws what a write gives, if it also clears these names. It never gives credentials to no BMC.
func (w *world) personsValues(t *rapid.T, cleared ...string) values {
	given := anyValues(4).Draw(t, "values")
	if !w.model.values.with(given, cleared...).has("bmc.url") {
		delete(given, "bmc.credentials")
	}
	return given
}

func (w *world) edit(t *rapid.T, req *musterv1.EditInstancesRequest) {
	req.Refs = []string{machineID}
	_, err := w.Edits.Edit(t.Context(), w.as(person), req)
	fleettest.Must(t, err)
}

func (w *world) set(t *rapid.T) {
	cleared := rapid.SliceOfN(anyName(false), 0, 2).Draw(t, "clear")
	given := w.personsValues(t, cleared...)
	in := w.request(t, given)
	if rapid.Bool().Draw(t, "as a PATCH") {
		w.OK(w.Edits.Update(t.Context(), w.as(person), &musterv1.UpdateInstanceRequest{Ref: machineID, Instance: in, Clear: cleared}))
	} else {
		w.edit(t, &musterv1.EditInstancesRequest{Action: &musterv1.EditInstancesRequest_Set{Set: in}, Clear: cleared})
	}
	w.model.personWrites(w.model.values.with(given, cleared...))
}

func (w *world) patchWithMask(t *rapid.T) {
	mask := rapid.SliceOfN(anyName(true), 1, 2).Draw(t, "mask")
	given := w.personsValues(t, mask...)
	w.OK(w.Edits.Update(t.Context(), w.as(person), &musterv1.UpdateInstanceRequest{
		Ref: machineID, Instance: w.request(t, given), UpdateMask: &fieldmaskpb.FieldMask{Paths: mask},
	}))
	for _, p := range parts {
		if !p.isAmong(mask) {
			delete(given, p.name())
		}
	}
	w.model.personWrites(w.model.values.with(nil, mask...).with(given))
}

// sendBack reads the record, changes it and sends it with a PUT. It names the source, but the writer is a person.
func (w *world) sendBack(t *rapid.T) {
	next := w.model.values.with(w.personsValues(t))
	in := w.request(t, next)
	in.CreateTime = w.OK(w.Get(machineID)).CreateTime
	w.OK(w.Edits.Put(t.Context(), w.as(person), &musterv1.PutInstanceRequest{Ref: machineID, Instance: in}))
	w.model.personWrites(next)
}

func (w *world) startOrEndMaintenance(t *rapid.T) {
	request, next := "{'endMaintenance':{}}", w.model.values.with(nil, "maintenance")
	if reason := rapid.SampledFrom([]string{"{'reason':'disk'}", "{'reason':'psu'}", "{}", "end"}).Draw(t, "reason"); reason != "end" {
		request, next = "{'startMaintenance':"+reason+"}", w.model.values.with(values{"maintenance": "'maintenance':" + reason})
		delete(w.model.ofSource, "maintenance") // even if that changes nothing
	}
	w.edit(t, fleettest.Parse(t, new(musterv1.EditInstancesRequest), request))
	w.model.personWrites(next)
}

// undo takes back the last change, whoever made it. What it puts back is the source's again, if it was before.
func (w *world) undo(t *rapid.T) {
	if w.lastChange == "" {
		t.Skip("there is nothing to undo")
	}
	_, err := w.Changes.Undo(t.Context(), w.as(person), &musterv1.UndoChangeRequest{Ref: w.lastChange})
	fleettest.Must(t, err)
	undone := w.model.values
	w.model.personWrites(w.beforeLast.values)
	for name := range w.beforeLast.ofSource {
		if undone[name] != w.beforeLast.values[name] && undone.has("source") {
			w.model.ofSource[name] = true
		}
	}
	w.model.maintainer = w.beforeLast.maintainer
}

// check compares the record with the model, and begins the next change.
func (w *world) check(t *rapid.T) {
	got, want := w.OK(w.Get(machineID)), w.instance(w.model.values, slices.Sorted(maps.Keys(w.model.values)))
	if want.Maintenance != nil {
		want.Maintenance.Actor = w.model.maintainer
	}
	sortParts(got)
	sortParts(want)
	diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(new(musterv1.Maintenance), "start_time"),
		protocmp.IgnoreFields(got, "state", "etag", "create_time", "update_time", "source_fields"))
	if diff != "" {
		t.Fatalf("record (-model +stored):\n%s", diff)
	}
	w.checkSourceFields(t)

	if got.Etag != w.etag {
		w.lastChange, w.beforeLast = w.changeID(), w.before
	}
	w.changes++
	w.before, w.etag = w.model, got.Etag
	w.before.ofSource = maps.Clone(w.model.ofSource)
}

// checkSourceFields checks what the record calls its source's. A stale entry clears nothing, but misleads whoever reads it.
func (w *world) checkSourceFields(t *rapid.T) {
	storedName := strings.NewReplacer("ipv4", "addresses.InternalIP.v4", "ipv6", "addresses.InternalIP.v6",
		"externalIp", "addresses.ExternalIP.v4", "internalDns", "addresses.InternalDNS").Replace
	var want []string
	for name := range w.model.ofSource {
		if name != "name" && name != "providerId" && name != "source" {
			want = append(want, storedName(name))
		}
	}
	slices.Sort(want)
	stored, err := inventory.IndexOf(w.Ledger.Latest()).Lookup(fleettest.Tester, machineID)
	fleettest.Must(t, err)
	if got := stored.Given.GetGiven(); !slices.Equal(got, want) {
		t.Fatalf("the source has %q, want %q", got, want)
	}
}

// sortParts keeps the order of the addresses within one part.
func sortParts(in *musterv1.Instance) {
	partOf := func(a *musterv1.Address) string { return fmt.Sprint(a.Type, strings.Contains(a.Address, ":")) }
	slices.SortStableFunc(in.Addresses, func(a, b *musterv1.Address) int { return strings.Compare(partOf(a), partOf(b)) })
	slices.SortFunc(in.Taints, func(a, b *musterv1.Taint) int { return strings.Compare(a.Key+":"+a.Effect, b.Key+":"+b.Effect) })
}
