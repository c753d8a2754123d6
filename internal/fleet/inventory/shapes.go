package inventory

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Shape is what the members of a pool must agree on, because the autoscaler takes any of them for any other.
type Shape struct{ zone, instanceType, taints string }

// ShapeOf returns a record's shape.
func ShapeOf(in *musterv1.Instance) Shape {
	taints := fields.TaintTexts(in)
	slices.Sort(taints)
	return Shape{in.Zone, in.InstanceType, strings.Join(taints, ",")}
}

// Disagreement says how a record's shape differs from that of another member. It is nil if they agree.
func Disagreement(in, other *musterv1.Instance) error {
	var bad refusal.Fields
	compare := func(field, value, otherValue string) {
		if value != otherValue {
			bad.Add(field, "%s has %s, and %s of the same pool has %s; make them equal, or use two pools",
				in.Name, refusal.Quote(value), other.Name, refusal.Quote(otherValue))
		}
	}
	a, b := ShapeOf(in), ShapeOf(other)
	compare("zone", a.zone, b.zone)
	compare("instanceType", a.instanceType, b.instanceType)
	compare("taints", a.taints, b.taints)
	return bad.Err(refusal.WrongState)
}

// A shapeSlot is where a pool's member is listed by shape. With a seq of 0, it stands for all the members of that shape.
type shapeSlot struct {
	pool, cluster string
	Shape
	seq uint64
	// members is their number in a slot that stands for all. It is not a part of the order.
	members int
}

func compareShapeSlots(a, b shapeSlot) int {
	return cmp.Or(strings.Compare(a.pool, b.pool), strings.Compare(a.cluster, b.cluster), strings.Compare(a.zone, b.zone),
		strings.Compare(a.instanceType, b.instanceType), strings.Compare(a.taints, b.taints), cmp.Compare(a.seq, b.seq))
}

// countMember adds an active record to its pool's slots if change is +1, and takes it away if change is -1.
func (ix *Index) countMember(e *Entry, change int) {
	if e.Pool == "" {
		return
	}
	shape := Shape{e.Zone, e.InstanceType, ShapeOf(e.Record().Instance).taints} // it keeps no part of the entry's value
	slot := shapeSlot{pool: e.Pool, cluster: e.Cluster, Shape: shape, seq: uint64(e.seq)}
	if change > 0 {
		ix.shapes.Set(slot)
	} else {
		ix.shapes.Delete(slot)
	}
	slot.seq = 0
	before, _ := ix.shapes.Get(slot)
	slot.members = before.members + change
	if slot.members > 0 {
		ix.shapes.Set(slot)
	} else {
		ix.shapes.Delete(slot)
	}
}

// UsualMember returns the oldest member of a pool that has its most common shape, or nil if the pool is empty.
// It looks at one member of each shape.
func (ix *Index) UsualMember(pool, cluster string) *Record {
	slots := ix.shapes.Iter()
	defer slots.Release()
	var usual shapeSlot
	for next := (shapeSlot{pool: pool, cluster: cluster}); slots.Seek(next); next.seq = math.MaxUint64 {
		next = slots.Item()
		if next.pool != pool || next.cluster != cluster {
			break
		}
		slots.Next()
		next.seq = slots.Item().seq
		if next.members > usual.members || next.members == usual.members && next.seq < usual.seq {
			usual = next
		}
	}
	return ix.at(usual.seq)
}
