package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startGuardedFleet has the running machines n1 to n8, in the zone a of the cluster prod.
// If the change is to be made by an undo, the last change in the log is its opposite.
func startGuardedFleet(t *testing.T, c guardedChange, byUndo bool) testDaemon {
	d := startDaemon(t)
	rows := "id,name,cluster,zone,ip,externalIp\n"
	var nodes []*musterv1.Node
	for n := 1; n <= 8; n++ {
		name := fmt.Sprint("n", n)
		rows += fmt.Sprintf("%s,%[1]s,prod,a,192.0.2.%d,198.51.100.%[2]d\n", name, n)
		if name != c.withoutNode {
			nodes = append(nodes, &musterv1.Node{
				Name: name, InstanceId: name, ProviderId: "muster://" + name, Outcome: musterv1.InstanceNode_MANAGED, Ready: true,
			})
		}
	}
	d.muster(rows, "import", "-", "--map", "id=id", "--map", "cluster=cluster")
	for _, command := range c.prepare {
		d.muster("", strings.Fields(command)...)
	}
	if byUndo {
		command := c.command
		if command == "" {
			command = c.sheet.command(t)
		}
		d.muster("", strings.Fields(command)...)
		d.muster("", "undo", d.lastChange())
	}
	d.report("prod", nodes...)
	return d
}

// allRecords leaves out what differs between two daemons that have made the same changes.
func (d testDaemon) allRecords() (all []*musterv1.Instance) {
	every := []musterv1.Instance_State{musterv1.Instance_ACTIVE, musterv1.Instance_RETIRED}
	for in, err := range d.Instances(d.t.Context(), &musterv1.ListInstancesRequest{State: every}) {
		must(d.t, err)
		in.Etag, in.CreateTime, in.UpdateTime, in.RetireTime, in.Node, in.Install = "", nil, nil, nil, nil, nil
		if in.Maintenance != nil {
			in.Maintenance.StartTime = nil
		}
		all = append(all, in)
	}
	return all
}

// The table is guardedChanges, and the interfaces are in ways. Each case has a daemon of its own.
func TestEveryInterfaceMeetsTheSameGuard(t *testing.T) {
	for _, c := range guardedChanges {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var overREST []*musterv1.Instance
			for _, w := range ways {
				if !c.isPossibleBy(t, w) {
					continue
				}
				for _, consent := range c.consents(w) {
					t.Run(w.name+" "+consent.String(), func(t *testing.T) {
						records := c.makeBy(t, w, consent)
						if w.name == "REST" && overREST == nil {
							overREST = records
						}
						if diff := cmp.Diff(overREST, records, protocmp.Transform()); overREST != nil && diff != "" {
							t.Errorf("the records differ (-over REST +here):\n%s", diff)
						}
					})
				}
			}
		})
	}
}

// isPossibleBy fails the test if the table has neither a way nor the reason for its lack.
func (c guardedChange) isPossibleBy(t *testing.T, w way) bool {
	why := c.cannot[w.kind]
	if c.refusal == "" && w.isForOneMachine {
		why = oneAtATime
	}
	if why == "" && !w.isGiven(c) {
		t.Fatalf("the table does not say how to do this by %s, or why that is impossible", w.kind)
	}
	return why == ""
}

// consents returns each way to let the change through.
func (c guardedChange) consents(w way) []options {
	switch {
	case c.refusal != "":
		return []options{{force: true}}
	case w.alwaysPreviews: // it offers force only for a refusal
		return []options{{confirm: true}}
	default:
		return []options{{confirm: true}, {force: true}}
	}
}

// makeBy checks that the guard stops the change, then lets it through, and returns the records.
func (c guardedChange) makeBy(t *testing.T, w way, consent options) []*musterv1.Instance {
	d := startGuardedFleet(t, c, w.kind == "undo")
	records, lastChange := d.allRecords(), d.lastChange()
	withoutEffect := func(o options) answer {
		t.Helper()
		a := w.send(d, c, o)
		if d.lastChange() != lastChange || !cmp.Equal(records, d.allRecords(), protocmp.Transform()) {
			t.Fatalf("something was changed %s:\n%s", o, a.text)
		}
		return a
	}

	if c.refusal == "" {
		withoutEffect(options{}).checkStopped(t, w.asksForConfirmation(c.impact))
	} else {
		withoutEffect(options{}).checkStopped(t, c.refusal)
		withoutEffect(options{confirm: true}).checkStopped(t, c.refusal)
	}
	if c.refusal != "" && !w.isForOneMachine { // a request about one machine has only its error to show
		withoutEffect(options{preview: true}).checkShows(t, w, &musterv1.Impact{Refused: 1}, nil)
	}
	if w.hasPreview {
		withoutEffect(options{preview: true, force: consent.force}).checkShows(t, w, c.impact, c.warnings)
	}

	done := w.send(d, c, consent)
	if done.isStopped || cmp.Equal(records, d.allRecords(), protocmp.Transform()) {
		t.Fatalf("the change was not made:\n%s", done.text)
	}
	if !w.alwaysPreviews {
		done.checkShows(t, w, c.impact, c.warnings)
	}
	return d.allRecords()
}
