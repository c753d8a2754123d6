package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/testing/netboxsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// script runs a command as a script would, without a terminal. It returns all that the command prints.
func (d testDaemon) script(command string) (string, error) {
	var printed strings.Builder
	err := d.execute(d.t.Context(), strings.NewReader(""), &printed, &printed, strings.Fields(command))
	if err != nil {
		session.PrintError(&printed, err)
	}
	return printed.String(), err
}

// reportReady gives each machine of prod a Ready Node.
func (d testDaemon) reportReady() {
	var nodes []*musterv1.Node
	for in, err := range d.Instances(d.t.Context(), &musterv1.ListInstancesRequest{Cluster: "prod"}) {
		must(d.t, err)
		nodes = append(nodes, &musterv1.Node{
			Name: in.Name, InstanceId: in.Id, ProviderId: in.ProviderId, Outcome: musterv1.InstanceNode_MANAGED, Ready: true,
		})
	}
	d.report("prod", nodes...)
}

// startSixRunningMachines also returns the id of a change that has re-zoned them all. Their source is "sheet".
func startSixRunningMachines(t *testing.T) (d testDaemon, change string) {
	d = startDaemon(t)
	d.muster("name\nn1\nn2\nn3\nn4\nn5\nn6\n", "import", "-", "--set", "cluster=prod", "--source", "sheet")
	d.muster("", "set", "--where", "cluster=prod", "--zone", "a")
	change = d.lastChange()
	d.reportReady()
	return d, change
}

func (d testDaemon) lastChange() string {
	list, err := d.ListChanges(d.t.Context(), new(musterv1.ListChangesRequest))
	must(d.t, err)
	return list.Changes[0].Id
}

const rezonedSheet = "name,zone\nn1,b\nn2,b\nn3,b\nn4,b\nn5,b\nn6,b\n"

func TestAScriptMustConfirmAChangeThatDisturbsManyMachines(t *testing.T) {
	const impact = ` 6 machines.*:\n +CLUSTER +ZONE +MACHINES\n +prod +a +6\n.*\nDisturbed in the cluster prod: 6 of 6 machines \(.+\)\.$`
	for _, command := range []string{
		"set --where cluster=prod --taint x=1:NoExecute", "retire --cluster prod", "maintenance start --cluster prod",
		"import SHEET", "undo CHANGE",
	} {
		for _, flag := range []string{" --yes", " --force"} {
			t.Run(command+flag, func(t *testing.T) {
				d, before := startSixRunningMachines(t)
				command := strings.NewReplacer("SHEET", fileWith(t, rezonedSheet), "CHANGE", before).Replace(command)

				printed, err := d.script(command + " --dry-run")
				must(t, err)
				checkMatches(t, printed, `^It would change`+impact, `^That needs a confirmation`)

				printed, _ = d.script(command)
				checkMatches(t, printed, `^This will change`+impact, `^error: nothing was changed.* give --yes$`)
				if d.lastChange() != before {
					t.Fatal("something was changed without a confirmation")
				}

				printed, err = d.script(command + flag)
				must(t, err)
				checkMatches(t, printed, `^Changed`+impact, `^To undo it: muster undo `+d.lastChange()+`$`)
			})
		}
	}
}

func TestYesDoesNotOverrideARefusalButForceDoes(t *testing.T) {
	for _, command := range []string{"set n1 --cluster stage", "move n1 --to stage", "purge n6", "import FOUR --source sheet --prune"} {
		t.Run(command, func(t *testing.T) {
			d, _ := startSixRunningMachines(t)
			d.muster("", "retire", "n6")
			before := d.lastChange()
			command := strings.Replace(command, "FOUR", fileWith(t, "name\nn1\nn2\nn3\nn4\n"), 1)
			for _, flag := range []string{" --dry-run", " --yes"} {
				printed, err := d.script(command + flag)
				if err == nil || d.lastChange() != before {
					t.Errorf("it went through with%s:\n%s", flag, printed)
				}
				checkMatches(t, printed, `\bn[156]\b.* Node .*force`)
			}
			printed, err := d.script(command + " --force")
			if err != nil || d.lastChange() == before {
				t.Errorf("it did not go through with --force:\n%s", printed)
			}
		})
	}
}

func TestAnEditChangesWhatItMayAndFailsForTheRest(t *testing.T) {
	d, _ := startSixRunningMachines(t)
	d.muster("", "add", "spare", "--cluster", "prod")
	printed, _ := d.script("move n1 spare --to stage")
	checkMatches(t, printed, `^instance/spare moved to stage$`, `^error: n1: .*its Node n1 `)
}

// A stopAtSecondSync ends a command when it begins its second sync.
type stopAtSecondSync struct {
	text strings.Builder
	stop func()
}

func (w *stopAtSecondSync) Write(text []byte) (int, error) {
	if strings.Count(w.text.String()+string(text), "Sync at ") > 1 {
		w.stop()
	}
	return w.text.Write(text)
}

func TestASyncThatRepeatsNeverConfirms(t *testing.T) {
	netbox := netboxsim.Start("4.6")
	defer netbox.Close()
	putAllIn := func(site string) {
		netbox.Edit(func(s *netboxsim.State) {
			s.Regions[site], s.Machines = "", nil
			for id := 1; id <= 6; id++ {
				s.Machines = append(s.Machines, &netboxsim.Machine{ID: id, Name: fmt.Sprint("n", id), Role: "server", Site: site})
			}
		})
	}
	t.Setenv("NETBOX_TOKEN", netboxsim.TokenV1)
	authority := fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: netbox.Certificate().Raw})))
	sync := []string{"sync", "netbox", netbox.URL, "--source", "netbox", "--netbox-ca-file", authority, "--set", "cluster=prod", "--yes"}
	d := startDaemon(t)
	putAllIn("a")
	d.muster("", sync...)
	d.reportReady()

	putAllIn("b")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed := &stopAtSecondSync{stop: stop}
	must(t, d.execute(ctx, strings.NewReader(""), printed, printed, append(sync, "--every", "1s")))
	checkMatches(t, printed.text.String(), `^error: nothing was changed.* without --every$`)
	checkMatches(t, d.muster("", "list", "--zone", "a", "-o", "name"), `\A(n\d\n){6}\z`)

	d.muster("", sync...)
	checkMatches(t, d.muster("", "list", "--zone", "b", "-o", "name"), `\A(n\d\n){6}\z`)
}
