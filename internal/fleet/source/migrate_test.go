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
	number := func(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }
	change := func(n uint64, text string) store.Op {
		return store.Op{Bucket: "history", Key: number(1) + "i/" + number(n), Value: encode(t, new(musterv1.HistoryEntry), text)}
	}
	stored := new(musterv1.Instance)
	entries := []store.Op{
		{Bucket: "instances", Key: number(1), Value: append([]byte{4}, encode(t, stored, `{'id':'i','name':'n','state':'ACTIVE','source':'git',
			'etag':'e','updateTime':'2026-01-03T00:00:00Z','providerId':'k3s://n','zone':'z','rack':'r','notes':'never in the file',
			'labels':{'a':'1','changed':'2','own':'3'},'variables':{'disk':'sda'},'maintenance':{},
			'addresses':[{'type':'InternalIP','address':'192.0.2.1'},{'type':'ExternalIP','address':'198.51.100.1'}]}`)...)},
		change(2, `{'time':'2026-01-01T00:00:00Z','actor':'ci','changes':[{'field':'zone','newValue':'z'}]}`),
		change(3, `{'time':'2026-01-01T01:00:00Z','actor':'on-call','changes':[{'field':'maintenance'},{'field':'labels','newValue':'changed=2,own=3'}]}`),
		change(4, `{'time':'2026-01-03T00:00:00Z','actor':'ci','changes':[{'field':'rack','newValue':'r'}]}`),
		{Bucket: bucket, Key: "git ", Value: encode(t, new(musterv1.Source), `{'actor':'ci','lastImportTime':'2026-01-02T00:00:00Z','fields':
			['name','source','providerId','zone','rack','region','addresses','labels.a','labels.changed','variables','maintenance']}`)},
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
	r := slices.Collect(inventory.IndexOf(snapshot).All())[0]
	if got, want := strings.Join(r.Given.GetGiven(), " "), "addresses.InternalIP.v4 labels.a variables.disk zone"; got != want {
		t.Errorf("the source has %s, want %s", got, want)
	}
	if !proto.Equal(r.Instance, stored) {
		t.Errorf("the record became %v", r.Instance)
	}
	if again, err := RememberFields(entries); len(again) > 0 || err != nil {
		t.Errorf("a second run gives %v, %v", again, err)
	}
}
