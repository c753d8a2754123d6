package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A report is a table of measurements and their targets.
type report struct{ rows [][]string }

// A measurement is a number with its unit.
type measurement struct {
	value float64
	unit  string
}

func (m measurement) String() string {
	if m.value >= 100 {
		return fmt.Sprintf("%.0f%s", m.value, m.unit)
	}
	return fmt.Sprintf("%.3g%s", m.value, m.unit)
}

// A target is an upper or lower bound, on a ratio or on a single measurement.
type target struct {
	bound float64
	upper bool
}

func atLeast(bound float64) target { return target{bound, false} }
func atMost(bound float64) target  { return target{bound, true} }

func (t target) verdict(m measurement) string {
	verdict := "met"
	if m.value != t.bound && (m.value > t.bound) == t.upper {
		verdict = "MISSED"
	}
	direction := "at least"
	if t.upper {
		direction = "at most"
	}
	return fmt.Sprintf("%s %v: %s", direction, measurement{t.bound, m.unit}, verdict)
}

func (r *report) add(cells ...string) {
	progress("  %s", strings.Join(cells, "  "))
	r.rows = append(r.rows, cells)
}

func (r *report) compare(work string, ours measurement, peer string, theirs measurement, t target) {
	ratio := measurement{ours.value / theirs.value, "x"}
	r.add(work, ours.String(), peer, theirs.String(), ratio.String(), t.verdict(ratio))
}

// A series has one measurement for each round.
type series struct {
	rounds []float64
	unit   string
}

func (s *series) add(m measurement) { s.rounds, s.unit = append(s.rounds, m.value), m.unit }

func (s series) median() measurement { return measurement{percentile(s.rounds, 50), s.unit} }

// milliseconds turns one caller's rates into the time of a call.
func (s series) milliseconds() (times series) {
	for _, rate := range s.rounds {
		times.add(measurement{1000 / rate, " ms"})
	}
	return times
}

// compareRounds divides each round by the rival's round next to it, which ran under the same conditions. It reports
// the median of those ratios, and their range.
func (r *report) compareRounds(work string, ours series, peer string, theirs series, t target) {
	var ratios series
	for i := range ours.rounds {
		ratios.add(measurement{ours.rounds[i] / theirs.rounds[i], "x"})
	}
	ratio := fmt.Sprintf("%v (%.3g to %.3g)", ratios.median(), slices.Min(ratios.rounds), slices.Max(ratios.rounds))
	r.add(work, ours.median().String(), peer, theirs.median().String(), ratio, t.verdict(ratios.median()))
}

func (r *report) addWithTarget(work string, m measurement, t target) {
	r.add(work, m.String(), "", "", "", t.verdict(m))
}

func (r *report) addValue(work string, m measurement) { r.add(work, m.String(), "", "", "", "") }

func (r *report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "WORK\tMUSTER\tBESIDE\tTHAT\tRATIO\tTARGET")
	for _, row := range r.rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}
