package merge_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// duringPlan is a context that runs a function whenever an import asks it, while planning, whether to stop.
type duringPlan struct {
	context.Context
	do func(insideWriter bool)
}

func (c duringPlan) Err() error {
	if stack := string(debug.Stack()); strings.Contains(stack, "merge.(*plan).addRows(") {
		c.do(strings.Contains(stack, "ledger.(*Ledger).commitWrites("))
	}
	return c.Context.Err()
}

func importWhile(parent context.Context, f *fleettest.Fleet, request string, do func(insideWriter bool)) (string, error) {
	req := fleettest.Parse(f.T, new(musterv1.ImportInstancesRequest), "{"+request+"}")
	report, err := merge.Apply(duringPlan{parent, do}, f.Edits, fleettest.Tester, req)
	var results []string
	for _, r := range report.GetResults() {
		results = append(results, fmt.Sprint(r.Action, " ", r.Name))
	}
	return strings.Join(results, "; "), err
}

func TestAnImportSeesTheWritesThatOvertakeItsPlan(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		write   func(*fleettest.Fleet)
		want    string
	}{
		"an unrelated machine is added": {
			`'instances':[{'name':'new'}]`, func(f *fleettest.Fleet) { f.Seed(`{'name':'other'}`) }, "CREATED new"},
		"the machine is added under another name": {
			`'instances':[{'name':'new','hardware':{'serial':'S9'}}]`,
			func(f *fleettest.Fleet) { f.Seed(`{'name':'first','hardware':{'serial':'S9'}}`) }, "UPDATED new"},
		"the machine is added in a domain": {
			`'instances':[{'name':'new'}]`, func(f *fleettest.Fleet) { f.Seed(`{'name':'new.example.com'}`) }, "UNCHANGED new.example.com"},
		"its address is taken": {
			`'skipInvalid':true,'instances':[{'name':'new',` + fleettest.IP(1) + `}]`,
			func(f *fleettest.Fleet) { f.Seed(`{'name':'other',` + fleettest.IP(1) + `}`) }, "INVALID new"},
		"its record is retired": {
			`'instances':[{'name':'a','zone':'z'}]`, func(f *fleettest.Fleet) { f.OK(f.Retire("a")) }, "SKIPPED a"},
		"a record that it would prune leaves the source": {
			`'source':'s','prune':true,'instances':[{'name':'new'}]`,
			func(f *fleettest.Fleet) { f.OK(f.Patch("a", `{'source':'other'}`)) }, "CREATED new"},
		"a power state is reported": {
			`'instances':[{'name':'a','zone':'z'}]`, func(f *fleettest.Fleet) { f.OK(f.ReportPower("a", musterv1.Power_OFF)) }, "UPDATED a"},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Open(t, `{'name':'a','source':'s'}`)
			written := false
			got, err := importWhile(t.Context(), f, c.request, func(insideWriter bool) {
				if insideWriter {
					t.Error("the import was planned inside the writer")
				} else if !written {
					written = true
					c.write(f)
				}
			})
			if err != nil || got != c.want || !written {
				t.Errorf("got %q (%v), want %q", got, err, c.want)
			}
		})
	}
}

func TestAnImportThatIsAlwaysOvertakenStillSucceedsAndLosesNoWrite(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`)
	writes := 0
	_, err := importWhile(t.Context(), f, `'instances':[{'name':'a','zone':'z'}]`, func(insideWriter bool) {
		if !insideWriter {
			writes++
			f.OK(f.Patch("a", fmt.Sprintf(`{'rack':'r%d'}`, writes)))
		}
	})
	fleettest.Must(t, err)
	if a := f.OK(f.Get("a")); a.Zone != "z" || a.Rack != fmt.Sprint("r", writes) {
		t.Errorf("after %d writes: %v", writes, a)
	}
}

func TestAnImportStopsWithItsCaller(t *testing.T) {
	f := fleettest.Open(t)
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	asked := 0
	_, err := importWhile(parent, f, fleettest.Instances(100, func(int) string { return "'zone':'z'" }), func(bool) {
		asked++
		if asked == 10 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || asked > 20 || f.Revision() != 0 {
		t.Errorf("got %v after %d rows, with %d commits", err, asked, f.Revision())
	}
}
