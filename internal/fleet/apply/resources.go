package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A write puts or deletes one resource, or only gives it another origin.
type write struct {
	*result
	kind *kind
	// old may not exist. next is nil for a delete, and is old itself if only the origin changes.
	old, next resource
	origin    table.Origin
	// op shows next in a snapshot. It is empty unless next differs from old.
	op store.Op
}

func (w *write) isLogged() bool {
	return w.Action != kept && (w.next != w.old || w.Source != w.origin.Source)
}

func opsOf(writes []*write) (ops []store.Op) {
	for _, w := range writes {
		if w.op.Bucket != "" {
			ops = append(ops, w.op)
		}
	}
	return ops
}

func (p *plan) originOf(k *kind, name string) table.Origin {
	return table.Origins.Get(p.stored, table.OriginKey(k.bucket, name))
}

func (p *plan) addResource(m *musterv1.Manifest) {
	i := slices.IndexFunc(kinds, func(k *kind) bool { return m.ProtoReflect().Has(k.field) })
	if i < 0 {
		p.addResult("", "", m).refuse(invalid, errors.New("it has no resource; give machine, machinePool, addressPool, subnet or bootProfile"))
		return
	}
	k := kinds[i]
	given := m.ProtoReflect().Get(k.field).Message().Interface().(resource)
	w := &write{result: p.addResult(k.name, given.GetName(), m), kind: k}
	if !p.claim(w.result, subject{k.name, w.Name}, "name") {
		return
	}
	if err := p.planPut(w, given); err != nil {
		w.refuse(invalid, err)
	}
}

func (p *plan) planPut(w *write, given resource) (err error) {
	k := w.kind
	w.old = k.find(p.stored, p.Caller, w.Name)
	var before table.Origin
	if stored := p.originOf(k, w.Name); exists(w.old) {
		w.Source = stored.Source
		if stored.Source == p.options.Source {
			before = stored
		}
	}
	if w.next, err = overlay(w.old, given, w.manifest.Clear, before); err != nil {
		return err
	}
	losesCluster := clusterOf(w.next) == "" && clusterOf(w.old) != ""
	if w.next, err = k.normalize(p.stored, p.Caller, w.next); err != nil {
		return err
	}
	if losesCluster {
		w.Warnings = append(w.Warnings, "it keeps the cluster "+clusterOf(w.old)+", which no write clears; prune it, and declare it again")
	}
	keepOrder(w.old.ProtoReflect(), w.next.ProtoReflect())
	w.origin, w.Changes, w.Action = originOf(p.options.Source, given, w.next), table.Changes(w.old, w.next, k.summary), created
	if exists(w.old) {
		p.noteSource(w.result)
	}
	if proto.Equal(w.old, w.next) {
		w.next = w.old
	} else {
		w.op, err = table.NewRows[resource](k.bucket).Put(w.Name, w.next)
	}
	p.showResource(w, w.next)
	if w.next != w.old || before.Source == "" || !maps.Equal(before.Given, w.origin.Given) {
		p.writes = append(p.writes, w)
	}
	return err
}

func (p *plan) showResource(w *write, r resource) {
	if p.options.WithResources {
		w.Resource = new(musterv1.Manifest)
		w.Resource.ProtoReflect().Set(w.kind.field, protoreflect.ValueOfMessage(w.kind.summary(r).ProtoReflect()))
	}
}

// addRemoval prunes one resource by its name. One that is gone already has no result.
func (p *plan) addRemoval(name *musterv1.ResourceName) error {
	if name.Kind == machineKind {
		old, err := p.Records.Lookup(p.Caller, name.Name)
		if err == nil && old.Live() { // it fails only if no live record has the name
			p.pruneMachine(old)
		}
		return nil
	}
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.name == name.Kind })
	if i < 0 {
		return refusal.OfField(refusal.Invalid, "remove",
			"%s is not a kind; use Machine, MachinePool, AddressPool, Subnet or BootProfile", refusal.Quote(name.Kind))
	}
	if old := kinds[i].find(p.stored, p.Caller, name.Name); exists(old) {
		p.pruneResource(kinds[i], old)
	}
	return nil
}

// checkMayPrune keeps a source from removing what another one has taken over.
func (p *plan) checkMayPrune(source string) error {
	if source == "" || source == p.options.Source || p.options.Force {
		return nil
	}
	return refusal.New(refusal.WrongState, "it is not pruned, because the source %s manages it; remove it there, or use --force", source)
}

func (p *plan) pruneResource(k *kind, old resource) {
	w := &write{result: p.addResult(k.name, old.GetName(), nil), kind: k, old: old}
	w.Action, w.Source = pruned, p.originOf(k, w.Name).Source
	if !p.claim(w.result, subject{k.name, w.Name}, "remove") {
		return
	}
	p.showResource(w, old)
	if err := p.checkMayPrune(w.Source); err != nil {
		w.refuse(kept, err)
		return
	}
	p.writes, p.PrunesResources = append(p.writes, w), true
}

// addOtherResources prunes or lists the resources that no manifest is about.
func (p *plan) addOtherResources() {
	for _, k := range kinds {
		for name := range k.names(p.stored) {
			old, source := k.find(p.stored, p.Caller, name), p.originOf(k, name).Source
			switch {
			case !exists(old) || p.named[subject{k.name, name}] != nil:
			case p.prunes() && source == p.options.Source && p.Caller.Owns(clusterOf(old)):
				p.pruneResource(k, old)
			case p.options.ListUndeclared:
				res := p.addResult(k.name, name, nil)
				res.Action, res.Source = undeclared, source
			}
		}
	}
}

// stage is a write's place in the order of the package's comment. The machines come after stage 0.
func (w *write) stage() int {
	switch {
	case w.next == nil:
		return 1 + slices.Index(kinds, w.kind)
	case w.kind == profiles:
		return 0
	default:
		return 1 + len(kinds)
	}
}

// tryWrites makes the change on a copy of the snapshot, and gives the plan those writes that pass.
func (p *plan) tryWrites(ctx context.Context) error {
	slices.SortFunc(p.writes, func(a, b *write) int {
		return cmp.Or(cmp.Compare(a.stage(), b.stage()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	tx, companions := &changelog.Tx{Snapshot: p.stored, Caller: p.Caller}, &p.Before
	for i, w := range p.writes {
		if w.stage() > 0 && companions == &p.Before {
			machines, err := p.TrySteps()
			if err != nil {
				return err
			}
			tx.Write(machines...)
			companions = &p.After
		}
		if err := cmp.Or(tx.Advance(), ctx.Err()); err != nil {
			return err
		}
		do := func(tx *changelog.Tx) error { return p.makeAmong(tx, w, p.writes[i+1:]) }
		err := do(tx)
		r, _ := errors.AsType[*refusal.Error](err)
		switch {
		case err == nil:
			effect := fmt.Sprint(w.Kind, w.Name, w.Action, w.old.GetEtag(), w.Source, w.origin, string(w.op.Value))
			*companions = append(*companions, edit.Companion{Effect: effect, Write: do})
		case w.next == nil && r != nil && r.Kind == refusal.WrongState:
			w.refuse(kept, err)
		default:
			w.refuse(invalid, profile.WithoutStoredText(err, w.manifest.GetBootProfile()))
		}
	}
	return nil
}

// makeAmong adds a write to a transaction. It is valid if it is so now, or once the later ones are made too.
func (p *plan) makeAmong(tx *changelog.Tx, w *write, later []*write) (err error) {
	if p.makeOne(tx, w) == nil {
		return nil
	}
	now := tx.Snapshot
	defer func() { tx.Snapshot = now }()
	if tx.Snapshot, err = now.With(opsOf(later)...); err != nil {
		return err
	}
	return p.makeOne(tx, w)
}

func (p *plan) makeOne(tx *changelog.Tx, w *write) error {
	current, key := w.kind.find(tx.Snapshot, p.Caller, w.Name), table.OriginKey(w.kind.bucket, w.Name)
	if current.GetEtag() != w.old.GetEtag() || exists(current) && table.Origins.Get(tx.Snapshot, key).Source != w.Source {
		return refusal.New(refusal.Stale, "the %s %s has just been changed", w.kind.noun, w.Name)
	}
	if w.next == nil {
		return w.kind.remove(tx, w.old, p.options.Force)
	}
	if w.next != w.old {
		if err := w.kind.put(tx, w.next, p.options.Force); err != nil {
			return err
		}
	}
	tx.Write(table.Origins.Put(key, w.origin))
	if exists(w.old) && w.Source != w.origin.Source {
		tx.Log(&musterv1.ChangeItem{
			Kind: w.kind.noun, Action: "adopted", Name: w.Name, Cluster: clusterOf(w.next),
			Changes: []*musterv1.FieldChange{{Field: "source", OldValue: w.Source, NewValue: w.origin.Source}},
		})
	}
	return nil
}
