package fields

import (
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Diff describes, for people, how two versions of a record differ. Its size is
// bounded however large they are, since it is what the history stores.
func Diff(a, b *musterv1.Instance) (changes []*musterv1.FieldChange) {
	for _, f := range All {
		var before, after string
		switch {
		case f.diff != nil:
			before, after = f.diff(a, b)
		case f.text != nil:
			before, after = f.text(a), f.text(b)
		case f.list != nil:
			before, after = diffLists(f.list(a), f.list(b))
		}
		if before != after {
			changes = append(changes, &musterv1.FieldChange{Field: f.Path, OldValue: clip(before), NewValue: clip(after)})
		}
	}
	return changes
}

func diffLists(a, b []string) (before, after string) {
	if slices.Equal(a, b) {
		return "", ""
	}
	return strings.Join(a, ","), strings.Join(b, ",")
}

func noDiff(_, _ *record) (before, after string) { return "", "" }

func clip(value string) string {
	const maxText = 512
	if len(value) > maxText {
		return strings.ToValidUTF8(value[:maxText], "") + "…"
	}
	return value
}
