package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Label returns the column labels.KEY, which holds the value of one label.
func Label(key string) *Field {
	return &Field{
		Path: "labels", Column: "labels." + key,
		text: func(in *record) string { return in.Labels[key] },
		set:  func(in *record, value string) error { return addLabel(in, key+"="+value) },
	}
}

func labelItems(in *record) []string { return labelsOnlyIn(in.Labels, nil) }

// diffLabels leaves out the labels that have not changed.
func diffLabels(a, b *record) (before, after string) {
	return diffLists(labelsOnlyIn(a.Labels, b.Labels), labelsOnlyIn(b.Labels, a.Labels))
}

// labelsOnlyIn returns KEY=VALUE, in the order of the keys, for each label that other lacks or has another value for.
func labelsOnlyIn(labels, other map[string]string) (items []string) {
	if len(labels) == 0 || maps.Equal(labels, other) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if value, ok := other[key]; !ok || value != labels[key] {
			items = append(items, key+"="+labels[key])
		}
	}
	return items
}

func addLabel(in *record, item string) error {
	key, value, ok := strings.Cut(item, "=")
	if !ok {
		return fmt.Errorf("%s is not KEY=VALUE", refusal.Quote(item))
	}
	if in.Labels == nil {
		in.Labels = map[string]string{}
	}
	in.Labels[key] = value
	return nil
}

func editLabels(in *record, edits []string) error {
	for _, edit := range edits {
		key, remove := strings.CutSuffix(edit, "-")
		if remove && !strings.Contains(edit, "=") {
			delete(in.Labels, key)
			continue
		}
		if err := addLabel(in, edit); err != nil {
			return fmt.Errorf("%q is neither KEY=VALUE nor KEY-", edit)
		}
	}
	return nil
}
