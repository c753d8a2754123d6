package inventory_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

func TestHistoryAndChangesOfFormat2BecomeOneLogWhereverThatIsInterrupted(t *testing.T) {
	number := func(n int) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
	encode := func(m proto.Message, text string) []byte {
		value, err := proto.Marshal(fleettest.Parse(t, m, text))
		fleettest.Must(t, err)
		return value
	}
	history := []string{
		`{'time':'2025-01-01T00:00:00Z','actor':'first','action':'CREATE'}`,
		`{'time':'1969-01-01T00:00:00.5Z','actor':'bmc','action':'POWER','changeId':'half','changes':[{'field':'power','newValue':'ON'}]}`,
		`{'time':'2026-01-01T00:00:00Z','actor':'alice','action':'UPDATE','changeId':'job','reason':'why',
			'changes':[{'field':'zone','oldValue':'a','newValue':'b'}]}`,
	}
	part := func(key, header, item string) store.Op {
		value := protowire.AppendBytes(nil, encode(new(musterv1.Change), header))
		return store.Op{Bucket: "changes", Key: key, Value: protowire.AppendBytes(value, encode(new(musterv1.ChangeItem), item))}
	}
	const job = `{'id':'job','actor':'alice','reason':'why','time':'2026-01-01T00:00:01Z'}`
	old := []store.Op{
		{Bucket: "instances", Key: number(1), Value: append([]byte{3}, encode(new(musterv1.Instance),
			`{'id':'i','name':'n','zone':'b','state':'ACTIVE','etag':'e','createTime':'2025-01-01T00:00:00Z'}`)...)},
		part(number(1)+"\x00\x00\x00\x01", `{'id':'half'}`, `{'kind':'machine','action':'created','id':'other'}`),
		part(number(2)+"\x00\x00\x00\x00", job, `{'kind':'machine','action':'updated','id':'i','name':'n','changes':[{'field':'zone'}],
			'before':{'zone':'a','createTime':'2025-01-01T00:00:00Z'},'after':{'zone':'b'}}`),
		part(number(2)+"\x00\x00\x00\x01", job, `{'kind':'machine','action':'switched on','id':'i','name':'n'}`),
	}
	for i, text := range history {
		old = append(old, store.Op{Bucket: "history", Key: number(1) + "i/" + number(i+1), Value: encode(new(musterv1.HistoryEntry), text)})
	}
	with := func(entries, ops []store.Op) []store.Op {
		return slices.DeleteFunc(store.Coalesce(slices.Concat(entries, ops)), func(op store.Op) bool { return len(op.Value) == 0 })
	}
	migrate := func(entries []store.Op) []store.Op {
		ops, err := inventory.MergeHistoryAndChanges(entries)
		fleettest.Must(t, err)
		return ops
	}
	old = with(old, nil)
	ops := migrate(old)
	migrated := with(old, ops)
	for i := range ops {
		interrupted := with(old, ops[:i+1])
		if diff := cmp.Diff(migrated, with(interrupted, migrate(interrupted))); diff != "" {
			t.Fatalf("after op %d (-whole +resumed):\n%s", i, diff)
		}
	}
	sizes := map[store.Bucket]int{}
	for _, op := range migrated {
		sizes[op.Bucket]++
	}
	if got := fmt.Sprint(sizes); got != "map[instances:1 log:4 log-ids:2 log-state:1]" {
		t.Errorf("the store has %s, want the update only once", got)
	}

	f := fleettest.Open(t)
	_, err := f.Store.Commit(t.Context(), store.Head{}, migrated)
	fleettest.Must(t, err)
	f.RestartOn(f.Store)
	got, err := f.Inventory.History(t.Context(), fleettest.Tester, &musterv1.ListInstanceHistoryRequest{Ref: "n"})
	fleettest.Must(t, err)
	fleettest.Equal(t, got, fmt.Sprintf("{'entries':[%s,%s,%s]}", history[2], history[1], history[0]))
	list, err := f.Changes.List(t.Context(), fleettest.Tester, new(musterv1.ListChangesRequest))
	if err != nil || len(list.Changes) != 1 || list.Changes[0].Summary != "switched on n; updated n (zone)" {
		t.Errorf("the log has %v (%v)", list, err)
	}
	_, err = f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: "job"})
	fleettest.Must(t, err)
	if in, err := f.Get("n"); in.GetZone() != "a" {
		t.Errorf("after the undo the record is %v (%v)", in, err)
	}
}
