package merge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A client can only suspect that a file is damaged or cut. Here the records decide whether that matters.

// openDoubts returns the problems of the row's doubts that its record does not settle.
func (r *row) openDoubts(found []*inventory.Record) (problems []string) {
	for _, doubt := range r.Doubts {
		if len(found) == 0 || doubt.Field != "" && !agreeIn(doubt.Field, r.values, found[0].Instance) {
			problems = append(problems, doubt.Problem)
		}
	}
	return problems
}

// agreeIn reports whether a record has what a row gives for a field.
func agreeIn(field string, values, recorded *musterv1.Instance) bool {
	selected, _ := fields.Select([]string{field})
	stored, agree := fields.Parts(recorded), false
	for part, value := range fields.Parts(values) {
		if selected.Has(part) {
			if value != stored[part] {
				return false
			}
			agree = true
		}
	}
	return agree
}

// checkNotCut refuses a change that a cut within the row would explain.
func (r *row) checkNotCut(old, next *musterv1.Instance) error {
	if r.MayBeCut == "" {
		return nil
	}
	before, after := fields.Parts(old), fields.Parts(next)
	for _, part := range slices.Sorted(maps.Keys(before)) {
		was, is := before[part], after[part]
		if part == "bmc.url" && r.bareBMC {
			was, is = hostOf(was), hostOf(is)
		}
		if was != is && isWhatIsLeftOf(is, was) {
			field, _, _ := strings.Cut(part, ".")
			return fmt.Errorf("%s: %s would become %s, and the file may be cut: %s",
				field, refusal.Quote(strings.TrimSpace(was)), refusal.Quote(strings.TrimSpace(is)), r.MayBeCut)
		}
	}
	return nil
}

// isWhatIsLeftOf reports whether a value is shorter than another, and has only its items or their beginnings.
func isWhatIsLeftOf(short, whole string) bool {
	items := strings.Fields(whole)
	for _, start := range strings.Fields(short) {
		if !slices.ContainsFunc(items, func(item string) bool { return strings.HasPrefix(item, start) }) {
			return false
		}
	}
	return len(short) < len(whole)
}

// refusePruningIfCut keeps the records that the file lacks if their rows may have been cut off, and reports whether it has.
func (p *matching) refusePruningIfCut(missing []*inventory.Record) bool {
	rows := p.storedRows()
	i := slices.IndexFunc(rows, func(r *storedRow) bool { return r.MayBeCut != "" })
	if i < 0 || len(missing) == 0 {
		return false
	}
	what := missing[0].Name
	if len(missing) > 1 {
		what += fmt.Sprintf(" and %d more", len(missing)-1)
	}
	res := &result{ImportResult: &musterv1.ImportResult{Location: rows[i].Location, Name: missing[0].Name}}
	res.refuse(musterv1.ImportResult_INVALID, what+" would be pruned, and the file may be cut: "+rows[i].MayBeCut)
	p.results = append(p.results, res)
	return true
}
