package source

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// encode takes JSON with ' for ".
func encode(t *testing.T, m proto.Message, text string) []byte {
	if err := protojson.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), m); err != nil {
		t.Fatal(err)
	}
	value, err := proto.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestARecordOfFormat2RemembersWhatOnlyItsSourceHasWritten(t *testing.T) {
	const (
		early, lastImport, late = "'time':'2026-01-01T00:00:00Z'", "'time':'2026-01-01T23:59:59.9Z'", "'time':'2026-01-03T00:00:00Z'"

		imported = "{'action':'CREATE','actor':'ci'," + early + "}"
		adopted  = "{'actor':'ci'," + early + ",'changes':[{'field':'source'},{'field':'zone'}]}"
		all      = "addresses.InternalIP.v4 addresses.InternalIP.v6 labels.a labels.b rack taints.t:NoSchedule variables.disk zone"
	)
	for name, c := range map[string]struct {
		history []string
		want    string
	}{
		"what it created":    {[]string{imported}, all},
		"without a history":  {nil, ""},
		"created by another": {[]string{"{'action':'CREATE','actor':'alice'," + early + "}", adopted}, "zone"},
		"created by hand":    {[]string{imported, adopted}, "zone"},
		"changed by another": {
			[]string{imported, "{'actor':'alice'," + lastImport + ",'changes':[{'field':'rack'},{'field':'labels','newValue':'b=2'},{'field':'taints'}]}"},
			"addresses.InternalIP.v4 addresses.InternalIP.v6 labels.a variables.disk zone",
		},
		"changed by hand with its token": {
			[]string{imported, "{'actor':'ci'," + early + ",'changes':[{'field':'addresses'}]}", "{'actor':'ci'," + late + ",'changes':[{'field':'rack'}]}"},
			"labels.a labels.b taints.t:NoSchedule variables.disk zone",
		},
		"an address that was changed at about the time of an import": {
			[]string{imported, "{'actor':'ci'," + lastImport + ",'changes':[{'field':'addresses'}]}"},
			"labels.a labels.b rack taints.t:NoSchedule variables.disk zone",
		},
		"what its last import wrote": {
			[]string{"{'actor':'ci'," + lastImport + ",'changes':[{'field':'addresses'},{'field':'labels','newValue':'b=2'}," +
				"{'field':'taints','oldValue':'u:NoSchedule','newValue':'u:NoSchedule,t:NoSchedule'}]}"},
			"labels.b taints.t:NoSchedule",
		},
	} {
		t.Run(name, func(t *testing.T) {
			number := func(n int) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
			stored := new(musterv1.Instance)
			entries := []store.Op{
				{Bucket: "instances", Key: number(1), Value: append([]byte{4}, encode(t, stored, `{'id':'i','name':'n','state':'ACTIVE',
					'source':'git','etag':'e','updateTime':'2026-01-03T00:00:00Z','providerId':'k3s://n','zone':'z','rack':'r',
					'notes':'never in the file','labels':{'a':'1','b':'2','own':'3'},'variables':{'disk':'sda'},
					'taints':[{'key':'t','effect':'NoSchedule'}],
					'addresses':[{'type':'InternalIP','address':'192.0.2.1'},{'type':'InternalIP','address':'2001:db8::1'}]}`)...)},
				{Bucket: bucket, Key: "git ", Value: encode(t, new(musterv1.Source), `{'actor':'ci','lastImportTime':'2026-01-02T00:00:00Z',
					'fields':['name','source','providerId','zone','rack','region','addresses','labels.a','labels.b','variables','taints']}`)},
			}
			for i, text := range c.history {
				entries = append(entries, store.Op{Bucket: "history", Key: number(1) + "i/" + number(i+1), Value: encode(t, new(musterv1.HistoryEntry), text)})
			}
			ops, err := RememberFields(entries)
			if err != nil {
				t.Fatal(err)
			}
			entries = store.Coalesce(append(entries, ops...))
			snapshot, err := ledger.Decode(entries, inventory.Schema, Schema)
			if err != nil {
				t.Fatal(err)
			}
			r := slices.Collect(inventory.IndexOf(snapshot).Unsorted())[0].Record()
			if got := strings.Join(r.Given.GetGiven(), " "); got != c.want {
				t.Errorf("the source has %s, want %s", got, c.want)
			}
			if !proto.Equal(r.Instance, stored) {
				t.Errorf("the record became %v", r.Instance)
			}
			if again, err := RememberFields(entries); len(again) > 0 || err != nil {
				t.Errorf("a second run gives %v, %v", again, err)
			}
		})
	}
}
