package changes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A reversal takes one change's items back out of one record, the last item first.
//
// It works part by part. A part is a field, one label or one taint.
type reversal struct {
	record *musterv1.Instance
	// left has the parts that the reversal must not change, and why. The reason is empty
	// if there is nothing to tell, because the part is already as it was before the change.
	left map[string]string
}

const changedSince = "has been changed again since"

// revert returns a record without a change, and says which parts of the change are still in it.
func revert(in *musterv1.Instance, items []*musterv1.ChangeItem) (_ *musterv1.Instance, left []string) {
	r := reversal{record: proto.CloneOf(in), left: map[string]string{}}
	for _, item := range slices.Backward(items) {
		for _, change := range item.Changes {
			r.field(change.Field, item)
		}
	}
	for _, part := range slices.Sorted(maps.Keys(r.left)) {
		if r.left[part] != "" {
			left = append(left, part+": "+r.left[part])
		}
	}
	return r.record, left
}

// mayPutBack decides about one part. The obstacle, unless it is empty, says why the part must stay in any case.
func (r *reversal) mayPutBack(part string, isAsChanged, isAsBefore bool, obstacle string) bool {
	_, stuck := r.left[part]
	switch {
	case isAsBefore:
		r.left[part] = ""
	case stuck || !isAsChanged:
		r.left[part] = changedSince
	case obstacle != "":
		r.left[part] = obstacle
	default:
		return true
	}
	return false
}

func (r *reversal) field(path string, item *musterv1.ChangeItem) {
	var obstacle string
	switch path {
	case "labels":
		r.record.Labels = r.keys("label", r.record.Labels, item.Before.Labels, item.After.Labels)
		return
	case "variables":
		r.record.Variables = r.keys("variable", r.record.Variables, item.Before.Variables, item.After.Variables)
		return
	case "taints":
		r.taints(item.Before.Taints, item.After.Taints)
		return
	case "state":
		r.state(item.Before, item.After)
		return
	case "power":
		obstacle = "an undo never changes a power state"
	case "bmc.credentials":
		if record.MayHaveChosenItsBMC(r.record) && r.record.Bmc.Url != item.Before.Bmc.GetUrl() {
			obstacle = "they were for another BMC address, and this one may have come from the machine"
		}
	case "providerId":
		// The cluster has been dealt with, because it comes first among a record's fields.
		if item.Before.Cluster != item.After.Cluster && r.record.Cluster != item.Before.Cluster {
			obstacle = "the earlier one belongs to the cluster that the machine has left"
		}
	}
	if r.mayPutBack(path, sameAt(r.record, item.After, path), sameAt(r.record, item.Before, path), obstacle) {
		record.CopyField(r.record.ProtoReflect(), item.Before.ProtoReflect(), path)
	}
}

// sameAt reports whether two records have the same value at a path.
func sameAt(a, b *musterv1.Instance, path string) bool {
	x, y := a.ProtoReflect(), b.ProtoReflect()
	var field protoreflect.FieldDescriptor
	for name := range strings.SplitSeq(path, ".") {
		if field != nil {
			x, y = x.Get(field).Message(), y.Get(field).Message()
		}
		field = x.Descriptor().Fields().ByJSONName(name)
	}
	return x.Has(field) == y.Has(field) && x.Get(field).Equal(y.Get(field))
}

// state reinstates a record only if it is this change that retired it.
func (r *reversal) state(before, after *musterv1.Instance) {
	isAsChanged := r.record.State == after.State && proto.Equal(r.record.RetireTime, after.RetireTime)
	var obstacle string
	if after.State != record.Retired {
		obstacle = fmt.Sprintf("an undo never takes a machine out of service; use muster retire %s", r.record.Name)
	}
	if r.mayPutBack("state", isAsChanged, r.record.State == before.State, obstacle) {
		r.record.State, r.record.RetireTime = before.State, nil
	}
}

// keys reverses a change of a map, and returns the result. It does not change its arguments.
func (r *reversal) keys(noun string, current, before, after map[string]string) map[string]string {
	result, touched := map[string]string{}, map[string]string{}
	maps.Copy(result, current)
	maps.Copy(touched, before)
	maps.Copy(touched, after)
	for key := range touched {
		same := func(a, b map[string]string) bool {
			x, inA := a[key]
			y, inB := b[key]
			return inA == inB && x == y
		}
		if same(before, after) || !r.mayPutBack(noun+" "+key, same(current, after), same(current, before), "") {
			continue
		}
		if value, had := before[key]; had {
			result[key] = value
		} else {
			delete(result, key)
		}
	}
	return result
}

func (r *reversal) taints(before, after []*musterv1.Taint) {
	current := r.record.Taints
	values := r.keys("taint", taintValues(current), taintValues(before), taintValues(after))
	// Taints have an order, which goes back too unless somebody has changed them since.
	order := slices.Concat(current, before)
	if slices.EqualFunc(current, after, func(a, b *musterv1.Taint) bool { return proto.Equal(a, b) }) {
		order = slices.Concat(before, current)
	}
	r.record.Taints = nil
	for _, t := range order {
		if value, ok := values[taintKey(t)]; ok {
			r.record.Taints = append(r.record.Taints, &musterv1.Taint{Key: t.Key, Value: value, Effect: t.Effect})
			delete(values, taintKey(t))
		}
	}
}

func taintKey(t *musterv1.Taint) string { return t.Key + ":" + t.Effect }

func taintValues(taints []*musterv1.Taint) map[string]string {
	values := map[string]string{}
	for _, t := range taints {
		values[taintKey(t)] = t.Value
	}
	return values
}
