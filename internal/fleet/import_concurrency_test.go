package fleet

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/merge"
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

func (f *fixture) importWhile(parent context.Context, request string, do func(insideWriter bool)) (string, error) {
	req := parse(f.t, new(musterv1.ImportInstancesRequest), "{"+request+"}")
	report, err := merge.Apply(duringPlan{parent, do}, f.Service, tester, req)
	var results []string
	for _, r := range report.GetResults() {
		results = append(results, fmt.Sprint(r.Action, " ", r.Name))
	}
	return strings.Join(results, "; "), err
}

func TestAnImportSeesTheWritesThatOvertakeItsPlan(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		write   func(*fixture)
		want    string
	}{
		"an unrelated machine is added": {
			`'instances':[{'name':'new'}]`, func(f *fixture) { f.seed(`{'name':'other'}`) }, "CREATED new"},
		"the machine is added under another name": {
			`'instances':[{'name':'new','hardware':{'serial':'S9'}}]`,
			func(f *fixture) { f.seed(`{'name':'first','hardware':{'serial':'S9'}}`) }, "UPDATED new"},
		"the machine is added in a domain": {
			`'instances':[{'name':'new'}]`, func(f *fixture) { f.seed(`{'name':'new.example.com'}`) }, "UNCHANGED new.example.com"},
		"its address is taken": {
			`'skipInvalid':true,'instances':[{'name':'new',` + ip(1) + `}]`,
			func(f *fixture) { f.seed(`{'name':'other',` + ip(1) + `}`) }, "INVALID new"},
		"its record is retired": {
			`'instances':[{'name':'a','zone':'z'}]`, func(f *fixture) { f.ok(f.retire("a")) }, "SKIPPED a"},
		"a record that it would prune leaves the source": {
			`'source':'s','prune':true,'instances':[{'name':'new'}]`,
			func(f *fixture) { f.ok(f.patch("a", `{'source':'other'}`)) }, "CREATED new"},
		"a power state is reported": {
			`'instances':[{'name':'a','zone':'z'}]`, func(f *fixture) { f.ok(f.power("a", musterv1.Power_OFF)) }, "UPDATED a"},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, `{'name':'a','source':'s'}`)
			written := false
			got, err := f.importWhile(ctx, c.request, func(insideWriter bool) {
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
	f := open(t, `{'name':'a'}`)
	writes := 0
	_, err := f.importWhile(ctx, `'instances':[{'name':'a','zone':'z'}]`, func(insideWriter bool) {
		if !insideWriter {
			writes++
			f.ok(f.patch("a", fmt.Sprintf(`{'rack':'r%d'}`, writes)))
		}
	})
	must(t, err)
	if a := f.ok(f.get("a")); a.Zone != "z" || a.Rack != fmt.Sprint("r", writes) {
		t.Errorf("after %d writes: %v", writes, a)
	}
}

func TestAnImportStopsWithItsCaller(t *testing.T) {
	f := open(t)
	parent, cancel := context.WithCancel(ctx)
	defer cancel()
	asked := 0
	_, err := f.importWhile(parent, fleet(100, func(int) string { return "'zone':'z'" }), func(bool) {
		asked++
		if asked == 10 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || asked > 20 || f.revision() != 0 {
		t.Errorf("got %v after %d rows, with %d commits", err, asked, f.revision())
	}
}
