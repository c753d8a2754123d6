package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These tests find the record's fields in the proto, so they fail for a new field until it works everywhere.

// fullRecord has a value for every field, spelled as the daemon stores it. Add each new field here.
func fullRecord(t *testing.T) *musterv1.Instance {
	in := new(musterv1.Instance)
	must(t, protojson.Unmarshal([]byte(`{
		"id": "asset-7", "name": "r12-n07", "aliases": ["n7", "seven"],
		"cluster": "prod", "region": "fra", "zone": "fra-a", "rack": "r12", "instanceType": "r650",
		"addresses": [
			{"type": "InternalIP", "address": "192.0.2.7"},
			{"type": "InternalIP", "address": "2001:db8::7"},
			{"type": "ExternalIP", "address": "203.0.113.7"},
			{"type": "InternalDNS", "address": "n7.internal.example.com"},
			{"type": "ExternalDNS", "address": "n7.example.com"},
			{"type": "Hostname", "address": "host7"}
		],
		"hardware": {
			"systemUuid": "4c4c4544-0042-3510-8054-b4c04f564433", "serial": "0123",
			"macs": ["00:00:5e:00:53:01", "00:00:5e:00:53:02"], "facts": {"cpuModel": "made-up"}
		},
		"labels": {"example.com/gpu": "a100", "spare": ""},
		"taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}, {"key": "slow", "effect": "NoExecute"}],
		"providerId": "k3s://r12-n07",
		"bmc": {"url": "redfish://192.0.2.207", "credentials": "fra", "bootMode": "legacy"},
		"bootProfile": "worker", "source": "sheet", "state": "ACTIVE",
		"notes": "=fan 3 is loud,\n\"ticket\" 41", "rackUnit": 12, "externalId": "device/7", "pool": "gpu",
		"variables": {"disk": "/dev/sda", "motd": "a, b=c\n\"d\""},
		"network": {"uplinks": ["00:00:5e:00:53:01", "00:00:5e:00:53:02"], "bondMode": "802.3ad"},
		"maintenance": {"reason": "no: disk swap", "drain": {"deleteUnmanagedPods": true, "deleteEmptydirData": true},
			"startTime": "2001-01-01T00:00:00Z", "actor": "made-up"},

		"power": {"state": "OFF"}, "etag": "made-up", "node": {"name": "made-up"}, "poolStatus": {"state": "SERVING"}, "warning": "made-up",
		"sourceFields": {"given": ["made-up"]}, "impact": {"machines": 99}, "warnings": ["made-up"], "nodeStatus": "made-up",
		"install": {"problem": "made-up"},
		"createTime": "2001-01-01T00:00:00Z", "updateTime": "2001-01-01T00:00:00Z", "retireTime": "2001-01-01T00:00:00Z"
	}`), in))
	return in
}

// A leaf is a field that has no fields of its own, with the fields that lead to it from the record.
// A field that is output only counts as one leaf.
type leaf []protoreflect.FieldDescriptor

func allLeaves() []leaf { return leavesOf(new(musterv1.Instance).ProtoReflect().Descriptor(), nil) }

func leavesOf(message protoreflect.MessageDescriptor, parents leaf) (all []leaf) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		l := append(slices.Clone(parents), field)
		if field.Message() == nil || field.IsMap() || l.outputOnly() {
			all = append(all, l)
		} else {
			all = append(all, leavesOf(field.Message(), l)...)
		}
	}
	return all
}

// String returns a path such as hardware.serial or taints.effect.
func (l leaf) String() string {
	var names []string
	for _, field := range l {
		names = append(names, field.JSONName())
	}
	return strings.Join(names, ".")
}

// hasEntry reports whether the table has a wanted entry for the leaf, or for a field that contains it.
func (l leaf) hasEntry(wanted func(*fields.Field) bool) bool {
	return slices.ContainsFunc(fields.All, func(f *fields.Field) bool {
		return strings.HasPrefix(l.String()+".", f.Path+".") && wanted(f)
	})
}

func (l leaf) outputOnly() bool {
	return l.hasEntry(func(f *fields.Field) bool { return f.OutputOnly })
}

// holders returns the messages in which the leaf is set. Within a list there may be several.
func (l leaf) holders(message protoreflect.Message) (all []protoreflect.Message) {
	switch {
	case !message.Has(l[0]):
		return nil
	case len(l) == 1:
		return []protoreflect.Message{message}
	case !l[0].IsList():
		return l[1:].holders(message.Get(l[0]).Message())
	}
	list := message.Get(l[0]).List()
	for i := range list.Len() {
		all = append(all, l[1:].holders(list.Get(i).Message())...)
	}
	return all
}

// valuesIn returns the leaf's values in a record, as JSON.
func (l leaf) valuesIn(in *musterv1.Instance) (values []string) {
	field := l[len(l)-1]
	for _, holder := range l.holders(in.ProtoReflect()) {
		alone := holder.New()
		alone.Set(field, holder.Get(field))
		values = append(values, protojson.MarshalOptions{}.Format(alone.Interface()))
	}
	return values
}

// checkStored checks that the daemon has every field of want, except those that are output only.
func (d testDaemon) checkStored(want *musterv1.Instance) {
	d.t.Helper()
	got, err := d.GetInstance(d.t.Context(), &musterv1.GetInstanceRequest{Ref: want.Id})
	must(d.t, err)
	for _, l := range allLeaves() {
		survived := slices.Equal(l.valuesIn(got), l.valuesIn(want))
		switch {
		case l.outputOnly() && l.valuesIn(want) == nil:
		case l.outputOnly() && survived:
			d.t.Errorf("%s is marked OutputOnly, but the daemon has stored what was sent", l)
		case !l.outputOnly() && !survived:
			d.t.Errorf("%s did not survive: got %s, want %s", l, l.valuesIn(got), l.valuesIn(want))
		}
	}
}

func (d testDaemon) create(in *musterv1.Instance) {
	d.t.Helper()
	_, err := d.CreateInstance(d.t.Context(), &musterv1.CreateInstanceRequest{Instance: in})
	must(d.t, err)
}

// startDaemonWithBareRecord starts a daemon that has only the id and the name of a record.
func startDaemonWithBareRecord(t *testing.T, in *musterv1.Instance) testDaemon {
	d := startDaemon(t)
	d.create(&musterv1.Instance{Id: in.Id, Name: in.Name})
	return d
}

func TestEveryFieldIsInTheTableAndInTheFullRecord(t *testing.T) {
	for _, l := range allLeaves() {
		if !l.hasEntry(func(*fields.Field) bool { return true }) {
			t.Errorf("%s has no entry in fields.All", l)
		}
		if l.valuesIn(fullRecord(t)) == nil {
			t.Errorf("%s has no value in this test's fullRecord", l)
		}
	}
}

func TestEveryFieldSurvivesAWrite(t *testing.T) {
	full := fullRecord(t)
	withoutEtag := fullRecord(t)
	withoutEtag.Etag = "" // in a change it would be a condition

	t.Run("create", func(t *testing.T) {
		d := startDaemon(t)
		d.create(full)
		d.checkStored(full)
	})
	t.Run("put", func(t *testing.T) {
		d := startDaemonWithBareRecord(t, full)
		_, err := d.PutInstance(t.Context(), &musterv1.PutInstanceRequest{Ref: full.Name, Instance: withoutEtag})
		must(t, err)
		d.checkStored(full)
	})
	t.Run("update", func(t *testing.T) {
		mask := new(fieldmaskpb.FieldMask)
		for _, f := range fields.All {
			mask.Paths = append(mask.Paths, f.Path)
		}
		d := startDaemonWithBareRecord(t, full)
		_, err := d.UpdateInstance(t.Context(),
			&musterv1.UpdateInstanceRequest{Ref: full.Id, Instance: withoutEtag, UpdateMask: mask})
		must(t, err)
		d.checkStored(full)
	})
}

func TestEveryFieldCanBeGivenByAFlag(t *testing.T) {
	want := fullRecord(t)
	want.Addresses = slices.DeleteFunc(want.Addresses, func(a *musterv1.Address) bool { return a.Type == "Hostname" })
	want.Maintenance = nil // it has a command of its own
	var flags []string
	for _, f := range fields.All {
		if f.Flag == "" {
			continue
		}
		value := f.Cell(want)
		if f.IsList() {
			value = strings.ReplaceAll(value, " ", ",")
		}
		flags = append(flags, fmt.Sprintf("--%s=%s", f.Flag, value))
	}

	t.Run("add", func(t *testing.T) {
		d := startDaemon(t)
		d.muster("", append([]string{"add", want.Name, "--id", want.Id}, flags...)...)
		d.checkStored(want)
	})
	t.Run("set", func(t *testing.T) {
		d := startDaemonWithBareRecord(t, want)
		d.muster("", append([]string{"set", want.Name}, flags...)...)
		d.checkStored(want)
	})
}

func TestEveryFieldShowsInADiff(t *testing.T) {
	for _, l := range allLeaves() {
		if l.outputOnly() || l.String() == "id" { // an id never changes
			continue
		}
		without := fullRecord(t)
		for _, holder := range l.holders(without.ProtoReflect()) {
			holder.Clear(l[len(l)-1])
		}
		changes := fields.Diff(without, fullRecord(t))
		if len(changes) != 1 || !strings.HasPrefix(l.String()+".", changes[0].Field+".") {
			t.Errorf("a change of %s shows as %v", l, changes)
		}
	}
}

func TestEveryFieldSurvivesAnExportAndAnImport(t *testing.T) {
	full := fullRecord(t)
	source := startDaemon(t)
	source.create(full)
	for _, format := range []string{"yaml", "json", "jsonl", "csv"} {
		export := source.muster("", "export", "-o", format)
		t.Run(format+" creates the record", func(t *testing.T) {
			d := startDaemon(t)
			d.muster(export, "import", "-")
			d.checkStored(full)
		})
		t.Run(format+" fills in a bare record", func(t *testing.T) {
			d := startDaemonWithBareRecord(t, full)
			for range 2 { // the second time must not add to a list
				d.muster(export, "import", "-")
				d.checkStored(full)
			}
		})
	}
}

func TestAPutKeepsTheFieldsThatItLeavesOut(t *testing.T) {
	d, full, older := startDaemon(t), fullRecord(t), fullRecord(t)
	d.create(full)
	older.Etag = ""
	for field := range full.ProtoReflect().Range {
		if field.Number() > full.ProtoReflect().Descriptor().Fields().ByName("retire_time").Number() {
			older.ProtoReflect().Clear(field)
		}
	}
	_, err := d.PutInstance(t.Context(), &musterv1.PutInstanceRequest{Ref: full.Name, Instance: older})
	must(t, err)
	d.checkStored(full)
}
