package main

import (
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startInstalledRack has n1 to n3, which are installed and have lost their Nodes, and busy, which has a Ready one.
func startInstalledRack(t *testing.T) testDaemon {
	d := startDaemon(t)
	d.putProfile(&musterv1.BootProfile{Name: "default", Ipxe: new("#!ipxe\nboot\n"), UserData: "#cloud-config\n"})
	var nodes []*musterv1.Node
	for _, name := range []string{"busy", "n1", "n2", "n3"} {
		d.create(&musterv1.Instance{Id: name, Name: name, Cluster: "prod", Rack: "r1"})
		nodes = append(nodes, &musterv1.Node{Name: name, InstanceId: name, Ready: true, Outcome: musterv1.InstanceNode_MANAGED})
	}
	d.report("prod", nodes...)
	_, err := d.ReportNodes(t.Context(), &musterv1.ReportNodesRequest{Cluster: "prod", ShimVersion: "v9", Deleted: []string{"n1", "n2", "n3"}})
	must(t, err)
	return d
}

func (d testDaemon) wanted() string {
	return strings.Join(strings.Fields(d.muster("", "list", "--install", "wanted", "-o", "name")), " ")
}

func TestWhatAScriptReinstalls(t *testing.T) {
	const unconfirmed = `^error: nothing was changed.* give --yes$`
	for _, c := range []struct {
		promise, arguments, wanted, prints string
		fails                              bool
	}{
		{"one name needs no confirmation", "n1", "n1", `run: muster power n1 --cycle --network-boot$`, false},
		{"two names do", "n1 n2", "", unconfirmed, true},
		{"and so does a filter", "--node none", "", unconfirmed, true},
		{"--yes confirms", "--install installed --node none --yes", "n1 n2 n3", `erases the disk of n1, n2,? (and )?n3\.$`, false},
		{"a dry run changes nothing", "n1 n2 --dry-run", "", `^It would reinstall 2 machines\.$`, false},
		{"a running machine is refused", "busy", "", `^error: busy may have work on it`, true},
		{"and the others go on", "--rack r1 --yes", "n1 n2 n3", `^This will reinstall 3 machines; the daemon refuses 1 more\.$`, true},
		{"--force overrides that", "busy --force", "busy", `^Running, with a Ready Node: 1\.$`, false},
		{"a wrong name stops everything", "n1 n9 --yes", "", `^error: .*n9`, true},
		{"so does a wrong state", "--install broken --yes", "", `install is wanted, installing, installed or failed`, true},
	} {
		t.Run(c.promise, func(t *testing.T) {
			t.Parallel()
			d := startInstalledRack(t)
			printed, err := d.script("reinstall " + c.arguments)
			if wanted := d.wanted(); wanted != c.wanted || (err != nil) != c.fails {
				t.Errorf("wanted: %q, error: %v\n%s", wanted, err, printed)
			}
			checkMatches(t, printed, c.prints)
		})
	}
}

func TestCancelTakesAReinstallBack(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	d.muster("", "reinstall", "n1", "n2", "--yes")
	d.muster("", "reinstall", "n2", "--cancel", "--dry-run")
	checkMatches(t, d.muster("", "reinstall", "n1", "--cancel"), `^instance/n1 will get no installer$`)
	if wanted := d.wanted(); wanted != "n2" {
		t.Errorf("wanted: %q", wanted)
	}
}

func TestEveryBootNeedsForceForANode(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	printed, _ := d.script("profile set default --every-boot")
	checkMatches(t, printed, `^error: .*boot: busy;.*--force`)
	checkMatches(t, d.muster("", "profile", "set", "default", "--every-boot", "--force"), `^profile/default set$`)
}
