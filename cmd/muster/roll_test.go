package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/backup"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startRollingRack has the machines n1 to n3, and a shim that drains each at once unless it is named blocked.
func startRollingRack(t *testing.T, blocked *atomic.Value) testDaemon {
	t.Parallel()
	d := startDaemon(t)
	for i := 1; i <= 3; i++ {
		d.muster("", "add", fmt.Sprint("n", i), "--cluster", "prod", "--rack", "r1", "--ip", fmt.Sprint("192.0.2.", i))
	}
	ctx := t.Context()
	var checks atomic.Pointer[musterv1.WatchDrainChecksResponse]
	report := func() error {
		asked := checks.Load().GetChecks()
		list, err := d.ListInstances(ctx, new(musterv1.ListInstancesRequest))
		if err != nil {
			return err
		}
		req := &musterv1.ReportNodesRequest{Cluster: "prod", MayDrain: true}
		for _, in := range list.Instances {
			req.Nodes = append(req.Nodes, &musterv1.Node{
				Name: in.Name, InstanceId: in.Id, Ready: true, Outcome: musterv1.InstanceNode_MANAGED, BootId: new("1"),
				Cordoned: in.Maintenance != nil, CordonedByShim: new(in.Maintenance != nil),
				Drain: &musterv1.DrainStatus{Drained: blocked.Load() != in.Name, Check: asked[in.Name]},
			})
		}
		_, err = d.ReportNodes(ctx, req)
		return err
	}
	watch := func() error {
		stream, err := d.WatchDrainChecks(ctx, &musterv1.WatchDrainChecksRequest{Cluster: "prod"})
		for err == nil {
			var list *musterv1.WatchDrainChecksResponse
			list, err = stream.Recv()
			checks.Store(list)
		}
		return err
	}
	must(t, report())
	var shim sync.WaitGroup
	t.Cleanup(shim.Wait)
	for _, work := range []func() error{report, watch} {
		shim.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(60 * time.Millisecond) {
				_ = work() // the daemon may be restarting
			}
		})
	}
	return d
}

// rollScript returns a command that logs each machine, and fails for one that has a file NAME.broken.
func rollScript(t *testing.T, d testDaemon) (dir, arguments string) {
	dir = t.TempDir()
	script := fmt.Sprintf(`cd '%s'; echo "$MUSTER_NAME $MUSTER_IP $1" >>log; test ! -e "$MUSTER_NAME.broken"`, dir)
	must(t, os.WriteFile(filepath.Join(dir, "script"), []byte(script), 0o600))
	return dir, fmt.Sprintf(" --no-reboot --plaintext --servers %s -- sh %s/script $MUSTER_NAME", d.address, dir)
}

func TestARollStopsAtAFailureAndGoesOnThroughADaemonsRestart(t *testing.T) {
	d := startRollingRack(t, new(atomic.Value))
	dir, script := rollScript(t, d)
	for arguments, want := range map[string]string{
		"run --rack r1 --dry-run" + script:                                 `would drain and run the command for 3 machines, with at most 1 Node .*\n.*\n  n1 +prod`,
		"run --rack r1" + script:                                           `^error: nothing was changed, because a roll needs a confirmation`,
		"run --rack r1 --max-unavailable 0" + script:                       `^error: --max-unavailable cannot be empty or zero`,
		"run --rack r1 n1" + script:                                        `^error: give names or filters, not both`,
		"run --rack r1":                                                    `^error: give the command after --`,
		"reboot --rack r1 --yes":                                           `^error: n1: it has no BMC with credentials`,
		"run n1" + strings.Replace(script, " sh ", " no-such-program ", 1): `^error: nothing was changed, because the command cannot be run`,
	} {
		printed, _ := d.script("roll " + arguments)
		checkMatches(t, printed, want)
	}
	checkMatches(t, d.muster("", "roll", "list"), `\A\z`)

	broken := filepath.Join(dir, "n2.broken")
	must(t, os.WriteFile(broken, nil, 0o600))
	printed, _ := d.script("roll run --rack r1 --name fw --yes" + script)
	checkMatches(t, printed, `^n1 done$`, `^error: the roll fw has stopped: n2 has failed: its command has failed: exit status 1; check the machine, `,
		`^To go on, run: muster roll run --name fw -- sh \S+ '\$MUSTER_NAME'`)
	checkMatches(t, d.muster("", "roll", "list"), `^fw +run +Failed +1/3 `)
	checkMatches(t, d.muster("", "roll", "get", "fw"), `^Progress: +1 of 3 done, 0 in progress, 1 waiting, 1 failed; about`, `n2 .* Failed +its command`)
	checkMatches(t, d.muster("", "status"), `prod: the roll fw has failed +muster roll list`)

	taken, err := backup.Read([]byte(d.muster("", "backup", "-")), tables.Migrations, tables.All)
	must(t, err)
	if stopped := roll.AllStopped(taken.Snapshot, auth.Caller{}, time.Now()); len(stopped) > 0 {
		t.Errorf("a backup has the rolls %v", stopped)
	}

	must(t, os.Remove(broken))
	printed, err = d.follow("roll run --name fw --yes"+script, step{"n2 acting", d.stop}, step{"goes on when it is back", d.resume})
	must(t, err)
	checkMatches(t, printed, `^roll/fw done$`)
	log, err := os.ReadFile(filepath.Join(dir, "log"))
	must(t, err)
	checkMatches(t, string(log), `\An1 192.0.2.1 \$MUSTER_NAME\n(n2 .*\n){2}n3 .*\n\z`)
	checkMatches(t, d.muster("", "history"), `started the roll fw`, `finished the roll fw`)
	checkMatches(t, d.muster("", "roll", "delete", "fw"), `^roll/fw deleted$`)
}

func TestAnInterruptedRollPutsBackTheMachineThatItIsDraining(t *testing.T) {
	var blocked atomic.Value
	blocked.Store("n1")
	d := startRollingRack(t, &blocked)
	_, script := rollScript(t, d)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed := &watchedText{words: "n1 draining", do: interrupt}
	err := d.execute(ctx, strings.NewReader(""), printed, printed, strings.Fields("roll run --rack r1 --yes"+script))
	checkMatches(t, fmt.Sprint(err), `^the roll run-\d{8}-\w{5} has stopped: .* has interrupted it$`)
	checkMatches(t, d.muster("", "list", "--maintenance", "-o", "name"), `\A\z`)
}

// A watchedText calls do when some words are written to it.
type watchedText struct {
	words string
	do    func()
}

func (w *watchedText) Write(text []byte) (int, error) {
	if strings.Contains(string(text), w.words) {
		w.do()
	}
	return len(text), nil
}
