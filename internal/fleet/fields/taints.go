package fields

import (
	"fmt"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func taintItems(in *record) (all []string) {
	for _, t := range in.Taints {
		all = append(all, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
	}
	return all
}

// parseTaint reads KEY[=VALUE][:EFFECT].
func parseTaint(text string) *musterv1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return &musterv1.Taint{Key: key, Value: value, Effect: effect}
}

func addTaint(in *record, item string) error {
	in.Taints = append(in.Taints, parseTaint(item))
	return nil
}

func editTaints(in *record, edits []string) error {
	for _, edit := range edits {
		text, remove := strings.CutSuffix(edit, "-")
		taint, hasEffect := parseTaint(text), strings.Contains(text, ":")
		same := func(t *musterv1.Taint) bool {
			return t.Key == taint.Key && (!hasEffect || strings.EqualFold(t.Effect, taint.Effect))
		}
		existing := slices.IndexFunc(in.Taints, same)
		switch {
		case remove:
			in.Taints = slices.DeleteFunc(in.Taints, same)
		case !hasEffect:
			return fmt.Errorf("%q has no effect; write it like %s:NoSchedule", edit, edit)
		case existing >= 0:
			in.Taints[existing].Value = taint.Value
		default:
			in.Taints = append(in.Taints, taint)
		}
	}
	return nil
}
