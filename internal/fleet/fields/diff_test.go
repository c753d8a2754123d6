package fields

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func typicalRecord() *musterv1.Instance {
	return &musterv1.Instance{
		Id: "i-1", Name: "r12-n07", Cluster: "prod", Zone: "fra-a", Rack: "r12", State: musterv1.Instance_ACTIVE,
		Addresses: []*musterv1.Address{{Type: "InternalIP", Address: "192.0.2.7"}},
		Hardware:  &musterv1.Hardware{Serial: "S1", Macs: []string{"00:00:5e:00:53:01", "00:00:5e:00:53:02"}},
		Labels:    map[string]string{"a": "1", "b": "2"},
	}
}

func TestDiffShowsWhatChangedInTheOrderOfTheRecord(t *testing.T) {
	before, after := typicalRecord(), typicalRecord()
	after.Id, after.Etag = "i-2", "2"
	after.Aliases = []string{"x", "y"}
	after.Addresses = append(after.Addresses, &musterv1.Address{Type: "ExternalIP", Address: "203.0.113.7"})
	after.Hardware = nil
	after.Labels = map[string]string{"a": "1", "b": "3", "c": ""}
	after.Taints = []*musterv1.Taint{{Key: "k", Effect: "NoSchedule"}, {Key: "l", Value: "v", Effect: "NoExecute"}}
	after.Source = strings.Repeat("s", 511) + "é"
	after.State = musterv1.Instance_RETIRED
	after.Power = &musterv1.Power{State: musterv1.Power_OFF}

	var got strings.Builder
	for _, change := range Diff(before, after) {
		fmt.Fprintf(&got, "\n%s: %s -> %s", change.Field, change.OldValue, change.NewValue)
	}
	want := strings.Join([]string{
		"",
		"aliases:  -> x,y",
		"addresses: 192.0.2.7 -> 192.0.2.7,ExternalIP=203.0.113.7",
		"hardware.serial: S1 -> ",
		"hardware.macs: 00:00:5e:00:53:01,00:00:5e:00:53:02 -> ",
		"labels: b=2 -> b=3,c=",
		"taints:  -> k:NoSchedule,l=v:NoExecute",
		"source:  -> " + strings.Repeat("s", 511) + "…",
		"state: ACTIVE -> RETIRED",
		"power:  -> OFF",
	}, "\n")
	if got.String() != want {
		t.Errorf("got:%s\nwant:%s", &got, want)
	}
}

// An import calls Diff for every row.
func BenchmarkDiff(b *testing.B) {
	record := typicalRecord()
	moved := proto.CloneOf(record)
	moved.Zone = "fra-b"
	for name, before := range map[string]*musterv1.Instance{"created": {}, "unchanged": record, "changed": moved} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Diff(before, record)
			}
		})
	}
}
