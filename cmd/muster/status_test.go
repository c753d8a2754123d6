package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// report sends what a cluster's shim would. The Nodes have no hashes, so the digest is zero.
func (d testDaemon) report(cluster string, nodes ...*musterv1.Node) {
	d.t.Helper()
	_, err := d.ReportNodes(d.t.Context(), &musterv1.ReportNodesRequest{Cluster: cluster, ShimVersion: "v9", Nodes: nodes})
	must(d.t, err)
}

func checkMatches(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("no match for %s in:\n%s", pattern, output)
		}
	}
}

// startTroubledFleet has one of everything that needs attention.
func startTroubledFleet(t *testing.T) testDaemon {
	d := startDaemon(t)
	for _, name := range []string{"up", "down", "absent", "frozen"} {
		d.create(&musterv1.Instance{Id: name, Name: name, Cluster: "prod"})
	}
	d.create(&musterv1.Instance{Name: "far", Cluster: "edge"})
	d.create(&musterv1.Instance{Id: "gone", Name: "gone", Cluster: "prod"})
	d.muster("", "retire", "gone")
	d.muster("", "maintenance", "start", "down", "--reason", "disk")
	_, err := d.EnrollInstance(t.Context(), &musterv1.EnrollInstanceRequest{Instance: &musterv1.Instance{
		Name: "ubuntu", Hardware: &musterv1.Hardware{Serial: "NEW1", Macs: []string{"00:00:5e:00:53:01"}},
	}})
	must(t, err)
	d.report("prod",
		&musterv1.Node{Name: "up", InstanceId: "up", Outcome: musterv1.InstanceNode_MANAGED, Ready: true},
		&musterv1.Node{Name: "down", InstanceId: "down", Outcome: musterv1.InstanceNode_MANAGED, Cordoned: true},
		&musterv1.Node{Name: "frozen", ProviderId: "muster://frozen", Outcome: musterv1.InstanceNode_FROZEN, Ready: true},
		&musterv1.Node{Name: "gone", InstanceId: "gone", Outcome: musterv1.InstanceNode_RETIRED, Ready: true},
		&musterv1.Node{Name: "stranger", Outcome: musterv1.InstanceNode_WAITING, Reason: "InstanceNotFound", Message: "no record"},
	)
	return d
}

func TestEachCommandThatStatusSuggestsListsWhatItHasCounted(t *testing.T) {
	d := startTroubledFleet(t)
	status := d.muster("", "status")
	checkMatches(t, status, `^prod +4 +2 +1 +1 +1 +v9 +\d+s ago$`, `^edge +1 +\? +\? +\? +0 +<none> +never$`, `^  the cluster edge is silent .*\n    \S`)

	for what, want := range map[string]string{
		"1 Node whose machine is retired":   "gone",
		"1 Node frozen":                     "frozen",
		"1 Node waiting to be initialised":  "stranger",
		"1 Node without a machine":          "stranger",
		"1 machine whose Node is not Ready": "down",
		"1 machine without a Node":          "absent",
		"1 machine waiting for approval":    "ubuntu",
		"1 machine in maintenance":          "down",
		"1 machine whose Node is unknown":   "far",
	} {
		suggested := regexp.MustCompile(what + ` +muster (.*)`).FindStringSubmatch(status)
		if suggested == nil {
			t.Errorf("%q is not in:\n%s", what, status)
			continue
		}
		checkMatches(t, d.muster("", strings.Fields(suggested[1]+" -o name")...), `\A`+want+`\S*\n\z`)
	}
}

func TestEachViewShowsAMachinesNode(t *testing.T) {
	d := startTroubledFleet(t)
	for command, patterns := range map[string][]string{
		"list --cluster prod": {
			`NODE-STATUS$`, `^up .* up +Ready$`, `^down .* NotReady,Maintenance$`, `^absent .* NoNode$`, `^frozen .* Ready,Frozen$`,
		},
		"list":            {`^far .* Unknown +<none> +<none>$`, `^ubuntu\S* +Pending .* 00:00:5e:00:53:01 +NEW1$`},
		"nodes":           {`^down +prod +NotReady,SchedulingDisabled +Managed +down `, `^stranger .* InstanceNotFound: no record$`},
		"describe up":     {`^Node: +up in the cluster prod: Ready, Managed`, `^History:\n +TIME .*\n.* Create `},
		"describe absent": {`^Node: +None$`},
		"describe far":    {`^Node: +Unknown, because the cluster is silent`},

		"describe up -o yaml": {`^instance:$`, `^nodes:\n- cluster: prod$`, `^history:$`},
		"get up -o yaml":      {`^node:$`},
	} {
		checkMatches(t, d.muster("", strings.Fields(command)...), patterns...)
	}
}

func TestAnExportLeavesOutTheNode(t *testing.T) {
	d := startTroubledFleet(t)
	for _, format := range []string{"yaml", "json", "jsonl", "csv"} {
		if export := d.muster("", "export", "-o", format); regexp.MustCompile(`node(Status)?"?: ?[^ n]|node:|notReady|MANAGED`).MatchString(export) {
			t.Errorf("the export has a node:\n%s", export)
		}
	}
}

func TestStatusFitsOneScreenAndKeepsTheWorstCluster(t *testing.T) {
	d := startTroubledFleet(t)
	for i := range 30 {
		d.report(fmt.Sprint("cluster-", i))
	}
	status := d.muster("", "status")
	if lines := strings.Count(status, "\n"); lines > 24 {
		t.Errorf("it has %d lines:\n%s", lines, status)
	}
	checkMatches(t, status, `\ACLUSTER.*\nprod `, `^\(total\) +5 `, `more clusters not shown`)
	checkMatches(t, d.muster("", "status", "-o", "wide"), `^cluster-29 `)
}

func TestStatusSumsUpAProblemOfManyClusters(t *testing.T) {
	d := startDaemon(t)
	for i := range 30 {
		name := fmt.Sprint("c", i)
		d.create(&musterv1.Instance{Name: name, Cluster: name})
		d.report(name)
	}
	d.create(&musterv1.Instance{Name: "free"})
	status := d.muster("", "status")
	suggested := regexp.MustCompile(`1 machine without a Node \(and 30 more elsewhere\) +muster (.*)`).FindStringSubmatch(status)
	if suggested == nil || strings.Count(status, "\n") > 24 {
		t.Fatalf("it shows:\n%s", status)
	}
	checkMatches(t, d.muster("", strings.Fields(suggested[1]+" -o name")...), `\A(\w+\n){31}\z`)
	checkMatches(t, d.muster("", "status", "-o", "wide"), `^  c29: 1 machine without a Node +muster list --cluster c29 `)
	checkMatches(t, d.muster("", "status", "-o", "json"), `"kind": "machinesWithoutNode"`)
}

func TestAClusterThatIsInUseIsNeitherForgottenNorRobbed(t *testing.T) {
	d := startTroubledFleet(t)
	_, err := d.run("", "forget-cluster", "prod")
	checkMatches(t, fmt.Sprint(err), `still reports`)

	_, err = d.run("", "move", "up", "absent", "--to", "edge")
	checkMatches(t, fmt.Sprint(err), `up: .*its Node up in the cluster "prod" was Ready`)
	checkMatches(t, d.muster("", "list", "--cluster", "edge", "-o", "name"), `\Aabsent\nfar\n\z`)
	checkMatches(t, d.muster("", "move", "up", "--to", "edge", "--force"), `^instance/up moved to edge$`)
}

func TestAMachineIsNotTakenToHaveNoNodeWhileItMayHaveOne(t *testing.T) {
	d := startTroubledFleet(t)
	d.create(&musterv1.Instance{Name: "free"}) // its Node may be in edge, which has never reported
	d.report("stage")
	d.muster("", "set", "frozen", "--cluster", "stage", "--force") // its Node stays in prod
	checkMatches(t, d.muster("", "list", "--state", "active", "--node", "none", "-o", "name"), `\Aabsent\n\z`)
	_, err := d.run("", "move", "frozen", "--to", "edge")
	checkMatches(t, fmt.Sprint(err), `in the cluster "prod" was Ready`)

	d.report("edge")
	checkMatches(t, d.muster("", "list", "--state", "active", "--node", "none", "-o", "name"), `\Aabsent\nfar\nfree\n\z`)
}
