package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A report is a table of figures beside their targets.
type report struct{ rows [][]string }

// A figure is a number with its unit.
type figure struct {
	value float64
	unit  string
}

func (f figure) String() string {
	if f.value >= 100 {
		return fmt.Sprintf("%.0f%s", f.value, f.unit)
	}
	return fmt.Sprintf("%.3g%s", f.value, f.unit)
}

// A target is a bound on a ratio, or on a figure that stands alone.
type target struct {
	bound float64
	upper bool
}

func atLeast(bound float64) target { return target{bound, false} }
func atMost(bound float64) target  { return target{bound, true} }

func (t target) judge(f figure) string {
	verdict := "met"
	if f.value != t.bound && (f.value > t.bound) == t.upper {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%s %v: %s", map[bool]string{true: "at most", false: "at least"}[t.upper], figure{t.bound, f.unit}, verdict)
}

func (r *report) add(cells ...string) {
	progress("  %s", strings.Join(cells, "  "))
	r.rows = append(r.rows, cells)
}

func (r *report) compare(work string, ours figure, peer string, theirs figure, t target) {
	ratio := figure{ours.value / theirs.value, "x"}
	r.add(work, ours.String(), peer, theirs.String(), ratio.String(), t.judge(ratio))
}

func (r *report) bound(work string, f figure, t target) {
	r.add(work, f.String(), "", "", "", t.judge(f))
}

func (r *report) note(work string, f figure) { r.add(work, f.String(), "", "", "", "") }

func (r *report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "WORK\tMUSTER\tBESIDE\tTHAT\tRATIO\tTARGET")
	for _, row := range r.rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}
