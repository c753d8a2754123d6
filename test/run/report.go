package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An event is one line of go test -json.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// A report gathers the events of several processes. It prints what go test would, and each failure at once.
type report struct {
	out io.Writer

	mu       sync.Mutex
	finished []event // of tests, without their subtests
	failed   []string
	skipped  map[string][]string // by reason
}

func newReport(out io.Writer) *report { return &report{out: out, skipped: map[string][]string{}} }

// follow reads the events of one process.
func (r *report) follow(events *json.Decoder) error {
	type test struct{ pkg, name string }
	output := map[test][]string{}
	for {
		var e event
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		key := test{e.Package, e.Test}
		switch e.Action {
		case "build-output":
			r.print(e.Output)
		case "output":
			output[key] = append(output[key], e.Output)
		case "pass", "fail", "skip":
			lines := output[key]
			delete(output, key)
			// A test that panics, or runs out of time, has no event for its end.
			for other, rest := range output {
				if e.Test == "" && other.pkg == e.Package {
					lines = slices.Concat(rest, lines)
					delete(output, other)
				}
			}
			r.finish(e, lines)
		}
	}
}

func (r *report) print(lines ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprint(r.out, strings.Join(lines, ""))
}

// logLine matches what t.Skip prints.
var logLine = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)

func (r *report) finish(e event, lines []string) {
	switch {
	case e.Action == "fail":
		r.print(lines...)
	case e.Action == "pass" && e.Test == "":
		r.print(fmt.Sprintf("ok  \t%s\t%.1fs\n", e.Package, e.Elapsed))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	isWhole := e.Test != "" && !strings.Contains(e.Test, "/")
	if isWhole {
		r.finished = append(r.finished, e)
	}
	if isWhole && e.Action == "fail" {
		r.failed = append(r.failed, e.Package+" "+e.Test)
	}
	if e.Test != "" && e.Action == "skip" {
		reason := "no reason was given"
		for _, line := range lines {
			if match := logLine.FindStringSubmatch(line); match != nil {
				reason = match[1]
			}
		}
		r.skipped[reason] = append(r.skipped[reason], e.Test)
	}
}

func (r *report) summarize() {
	if len(r.skipped) > 0 {
		fmt.Fprintln(r.out, "\nSkipped:")
		for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
			tests := r.skipped[reason]
			fmt.Fprintf(r.out, "%5d  %s (%s)\n", len(tests), reason, tests[0])
		}
		fmt.Fprintln(r.out, "To install the missing programs on Debian, run: make test-programs")
	}
	if len(r.failed) > 0 {
		fmt.Fprintf(r.out, "\nFailed:\n  %s\n", strings.Join(r.failed, "\n  "))
	}
	fmt.Fprintf(r.out, "\n%d tests, of which %d failed\n", len(r.finished), len(r.failed))
}

// times returns a table of the tests' seconds, the slowest first.
func (r *report) times() (table []byte) {
	slices.SortFunc(r.finished, func(a, b event) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	for _, e := range r.finished {
		table = fmt.Appendf(table, "%.2f\t%s\t%s\n", e.Elapsed, e.Package, e.Test)
	}
	return table
}
