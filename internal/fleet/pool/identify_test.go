package pool_test

import (
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/identify"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These tests of the package identify are here because they need a pool.

// withoutUUID returns a machine that has joined, and whose record has only a serial.
func (f *fixture) withoutUUID() *machine {
	m := f.add("n1", true)
	f.set(m, "hardware", "'hardware':{'serial':'S1'}")
	m.join("first")
	return m
}

// identify advances a machine as the daemon's API does, and returns its record's hardware.
func (f *fixture) identify(m *machine) *musterv1.Hardware {
	s := identify.Service{Pools: f.Service, Edits: edit.Service{Ledger: f.Ledger, Now: f.Now}}
	_, err := s.Advance(ctx, shim, &musterv1.AdvancePoolMemberRequest{Ref: "p", Observation: f.observe(m)})
	f.must(err)
	in, err := f.records.Get(ctx, admin, &musterv1.GetInstanceRequest{Ref: m.name})
	f.must(err)
	return in.Hardware
}

func TestAMemberGetsTheUUIDOnWhichItsNodeAndItsBMCAgree(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.withoutUUID()
	m.node.SystemUuid = strings.ToUpper(m.UUID)
	if got := f.identify(m); got.SystemUuid != m.UUID || got.Serial != "S1" {
		t.Fatalf("its hardware is %v", got)
	}
	history, err := f.records.History(ctx, admin, &musterv1.ListInstanceHistoryRequest{Ref: m.name})
	f.must(err)
	if text := history.String(); !strings.Contains(text, "its Node and its BMC give this UUID") {
		t.Errorf("its history is %s", text)
	}
	f.settle(m)
	m.drain()
	f.must(f.release(m))
	f.settle(m)
	f.expect(m, "STOPPING", "", bmcsim.Shutdown)
}

func TestAMemberGetsNoUUIDThatIsInDoubt(t *testing.T) {
	const placeholder = "03000200-0400-0500-0006-000700080009"
	for name, spoil := range map[string]func(*fixture, *machine){
		"it has no Node":       func(_ *fixture, m *machine) { m.node = nil },
		"its Node is frozen":   func(_ *fixture, m *machine) { m.node.Managed = false },
		"it has two Nodes":     func(_ *fixture, m *machine) { m.node.Duplicated = true },
		"its Node has another": func(_ *fixture, m *machine) { m.node.SystemUuid = strangeUUID },
		"its BMC has another":  func(_ *fixture, m *machine) { m.bmc.Attach(bmcsim.NewMachine(strangeUUID, true)) },
		"its BMC has none":     func(_ *fixture, m *machine) { m.bmc.Attach(bmcsim.NewMachine("", true)) },
		"its BMC is silent":    func(_ *fixture, m *machine) { m.bmc.Close() },
		"it has no BMC":        func(f *fixture, m *machine) { f.set(m, "bmc", "") },
		"both give a placeholder": func(_ *fixture, m *machine) {
			m.node.SystemUuid = placeholder
			m.bmc.Attach(bmcsim.NewMachine(placeholder, true))
		},
		"another record has it": func(f *fixture, m *machine) {
			f.set(f.add("twin", false), "hardware", "'hardware':{'systemUuid':'"+m.UUID+"'}")
		},
		"its record has another": func(f *fixture, m *machine) { f.set(m, "hardware", "'hardware':{'systemUuid':'"+strangeUUID+"'}") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "", 0)
			m := f.withoutUUID()
			spoil(f, m)
			before := f.observe(m).Etag
			if got := f.identify(m); f.observe(m).Etag != before {
				t.Errorf("its hardware has become %v", got)
			}
		})
	}
}
