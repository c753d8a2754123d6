package fleet

import (
	"encoding/binary"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

func addUnknown(m proto.Message, text string) {
	m.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 900, protowire.BytesType), text))
}

// writtenByALaterDaemon has a record with an unknown field in each of its messages.
func writtenByALaterDaemon(t *testing.T) *fixture {
	f := open(t, `{'id':'i','name':'n','cluster':'prod',`+ip(1)+`,'taints':[{'key':'k','effect':'NoSchedule'}],
		'hardware':{'serial':'S1'},'bmc':{'url':'ipmi://192.0.2.200'}}`)
	f.ok(f.power("n", musterv1.Power_OFF))
	r := proto.CloneOf(f.ok(f.get("n")))
	for place, m := range map[string]proto.Message{
		"top": r, "address": r.Addresses[0], "taint": r.Taints[0], "hardware": r.Hardware, "bmc": r.Bmc, "power": r.Power,
	} {
		addUnknown(m, "later-"+place)
	}
	const seq, changes = 1, 2
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{changes}, r)
	must(t, err)
	op := store.Op{Bucket: "instances", Key: string(binary.BigEndian.AppendUint64(nil, seq)), Value: value}
	must(t, f.ledger.Write(ctx, func(*ledger.Snapshot) ([]store.Op, error) { return []store.Op{op}, nil }))
	return f
}

func TestAWriteKeepsStoredFieldsThatItDoesNotKnow(t *testing.T) {
	const same = `'taints':[{'key':'k','effect':'NoSchedule'}],'bmc':{'url':'ipmi://192.0.2.200'}`
	for name, c := range map[string]struct {
		write func(*fixture)
		loses string
	}{
		"patch": {write: func(f *fixture) { f.ok(f.patch("n", `{'zone':'z','hardware':{'serial':'S2'}}`)) }},
		"put": {write: func(f *fixture) {
			f.ok(f.put("n", `{'zone':'z',`+same+`,'addresses':[{'address':'192.0.2.2'},{'address':'192.0.2.1'}]}`))
		}},
		"power":  {write: func(f *fixture) { f.ok(f.power("n", musterv1.Power_ON)) }},
		"retire": {write: func(f *fixture) { f.ok(f.retire("n")); f.ok(f.reinstate("n")) }},
		"enrol":  {write: func(f *fixture) { f.enrolled(`'name':'n','hardware':{'serial':'S1','macs':['02005e000001']}`) }},
		"approve": {write: func(f *fixture) {
			f.ok(f.enrolment().Approve(ctx, tester, &musterv1.ApproveInstanceRequest{Ref: f.enrolled(board(2, 2)).Id, Replaces: "n"}))
		}},
		"import": {write: func(f *fixture) {
			_, err := f.imports(tester, `'instances':[{'name':'n','zone':'z',`+same+`,`+ip(1)+`}]`)
			must(t, err)
		}},
		"removing an entry removes all of it": {func(f *fixture) { f.ok(f.patch("n", `{`+ip(2)+`}`)) }, "address"},
		"and so does clearing a message":      {func(f *fixture) { f.ok(f.patch("n", `{}`, "bmc")) }, "bmc"},
	} {
		t.Run(name, func(t *testing.T) {
			f := writtenByALaterDaemon(t)
			before := f.revision()
			c.write(f)
			stored, err := proto.Marshal(f.ok(f.get("i")))
			if must(t, err); f.revision() == before {
				t.Error("nothing was written")
			}
			for _, place := range []string{"top", "address", "taint", "hardware", "bmc", "power"} {
				if count := strings.Count(string(stored), "later-"+place); (count == 1) == (place == c.loses) {
					t.Errorf("the unknown field of the %s is there %d times", place, count)
				}
			}
		})
	}
}

func TestUnknownFieldsAloneAreNoChange(t *testing.T) {
	f := writtenByALaterDaemon(t)
	before := f.revision()
	f.ok(f.patch("n", `{'cluster':'prod'}`))
	if report, err := f.imports(tester, `'instances':[{'name':'n',`+ip(1)+`}]`); report != "UNCHANGED n" || f.revision() != before {
		t.Errorf("got %q, %v, and %d commits", report, err, f.revision()-before)
	}
	if resp := f.enrolled(`'name':'n','hardware':{'serial':'S1'},` + ip(1)); len(resp.NodeIps) != 1 {
		t.Errorf("the machine's address was not recognised: %v", resp)
	}
}

func TestARecordCanBeSentBackButItsUnknownFieldsCannotBeChanged(t *testing.T) {
	f := writtenByALaterDaemon(t)
	read := proto.CloneOf(f.ok(f.get("n")))
	read.Etag, read.Zone = "", "z"
	send := func(ref string) (put, update error) {
		_, put = f.Put(ctx, tester, &musterv1.PutInstanceRequest{Ref: ref, Instance: read})
		_, update = f.Update(ctx, tester, &musterv1.UpdateInstanceRequest{Ref: "n", Instance: read, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"zone"}}})
		return put, update
	}
	if put, update := send("n"); put != nil || update != nil {
		t.Fatalf("got %v and %v", put, update)
	}
	addUnknown(read.Addresses[0], "changed")
	for _, ref := range []string{"n", "new"} {
		put, update := send(ref)
		refused(t, put, refusal.Invalid, "upgrade the daemon")
		refused(t, update, refusal.Invalid, "upgrade the daemon")
	}
}
