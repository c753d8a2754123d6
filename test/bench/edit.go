package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	editedMachines = 5000
	editedLabel    = "example.com/edit"
	importedRows   = 20_000
	nodesPerReport = 500
)

var fiveTimesAsFast = atMost(0.2)

// edit compares the writes of this tree with those of the last release.
//
// Each CLI talks to the daemon of its own release, which has 5,000 machines with Ready Nodes. A round gives one label a
// new value, and a list then checks the result. muster set is timed from its start to its exit. Over REST, one edit
// stands beside 5,000 PATCH requests in a row.
func (b *bench) edit() {
	b.compareEdits()
	b.compareImports()
}

// A labeller gives some machines editedLabel, with that value.
type labeller func(inv *inventory, value string)

func (b *bench) compareEdits() {
	current, old := b.newInventory(), b.releasedInventory()
	defer current.Kill()
	defer old.Kill()
	for _, inv := range []*inventory{current, old} {
		inv.fill(editedMachines)
		inv.reportReadyNodes()
	}

	setCluster, setRack := setWhere("cluster="+cluster), setWhere("rack=r7")
	for i, row := range []struct {
		work             string
		machines, rounds int
		ours, theirs     labeller
		target           target
	}{
		{"muster set of 5,000 machines", editedMachines, slowRounds, setCluster, setCluster, fiveTimesAsFast},
		{"The same over REST", editedMachines, slowRounds, (*inventory).postEdit, (*inventory).patchEach, notSlower},
		{"muster set of 40 machines", 40, rounds, setRack, setRack, notSlower},
	} {
		var ours, theirs, ourCommits, theirCommits series
		for round := range row.rounds {
			value := fmt.Sprintf("v%d-%d", i, round)
			current.measureEdit(row.ours, value, row.machines, &ours, &ourCommits)
			old.measureEdit(row.theirs, value, row.machines, &theirs, &theirCommits)
		}
		b.compareRounds(row.work, ours, lastRelease, theirs, row.target)
		most := measurement{value: slices.Max(ourCommits.rounds)}
		b.add("Its commits", most.String(), lastRelease, theirCommits.median().String(), "", atMost(1).verdict(most))
	}

	rates := measureRates(callers, current.register, old.register)
	b.compareRounds("Durable registrations, 64 writers", rates[0], lastRelease, rates[1], atLeast(0.9))
}

// measureEdit adds one round to times and commits, and checks that the edit has reached that many machines.
func (inv *inventory) measureEdit(label labeller, value string, machines int, times, commits *series) {
	before := inv.settledRevision()
	times.add(timed(func() { label(inv, value) }))
	commits.add(measurement{value: inv.revision() - before})
	if got := inv.count(editedLabel + "=" + value); got != machines {
		check(fmt.Errorf("the edit has labelled %d machines, and not %d", got, machines))
	}
}

func setWhere(filter string) labeller {
	return func(inv *inventory, value string) {
		inv.muster("", "set", "--where", filter, "--label", editedLabel+"="+value)
	}
}

func (inv *inventory) postEdit(value string) {
	body := fmt.Sprintf(`{"filter": {"cluster": %q}, "set": {"labels": {%q: %q}}}`, cluster, editedLabel, value)
	must(inv.REST(inv.ctx, http.MethodPost, "/v1/instances:edit", body))
}

// patchEach sends one request after the other, as a script would.
func (inv *inventory) patchEach(value string) {
	body := fmt.Sprintf(`{"labels": {%q: %q}}`, editedLabel, value)
	for n := range inv.size {
		must(inv.REST(inv.ctx, http.MethodPatch, "/v1/instances/"+nameOf(n), body))
	}
}

// reportReadyNodes reports a Ready Node for each machine, so that the guard has something to look up.
func (inv *inventory) reportReadyNodes() {
	admin := must(inv.Client()) // an editor may not report
	defer admin.Close()
	var nodes []*musterv1.Node
	for in, err := range admin.Instances(inv.ctx, new(musterv1.ListInstancesRequest)) {
		check(err)
		nodes = append(nodes, &musterv1.Node{
			Name: in.Name, InstanceId: in.Id, ProviderId: in.ProviderId, Outcome: musterv1.InstanceNode_MANAGED, Ready: true,
		})
	}
	for some := range slices.Chunk(nodes, nodesPerReport) {
		must(admin.ReportNodes(inv.ctx, &musterv1.ReportNodesRequest{Cluster: cluster, Nodes: some}))
	}
	ready := must(inv.fleet.ListClusters(inv.ctx, new(musterv1.ListClustersRequest))).Clusters[0].Ready
	if int(ready) != inv.size {
		check(fmt.Errorf("%d of %d machines have a Ready Node", ready, inv.size))
	}
}

// revision returns the number of commits in the store.
func (inv *inventory) revision() float64 { return inv.metric("muster_store_revision") }

// settledRevision first waits until the daemon has indexed its log, which it does within about a second of a large write.
func (inv *inventory) settledRevision() float64 {
	for {
		before := inv.revision()
		time.Sleep(1500 * time.Millisecond)
		if inv.revision() == before {
			return before
		}
	}
}

func (inv *inventory) metric(name string) float64 {
	line := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`)
	found := line.FindStringSubmatch(must(inv.REST(inv.ctx, http.MethodGet, "/metrics", "")))
	if found == nil {
		check(fmt.Errorf("there is no metric %s", name))
	}
	return must(strconv.ParseFloat(found[1], 64))
}

func (b *bench) compareImports() {
	var fresh, unchanged pair
	for range slowRounds {
		for i, inv := range []*inventory{b.newInventory(), b.releasedInventory()} {
			table := inv.moreMachines(importedRows)
			fresh[i].add(inv.importExpecting("created", table, "--source", "git"))
			unchanged[i].add(inv.importExpecting("unchanged", table, "--source", "git", "--replace"))
			inv.Kill()
		}
	}
	b.compareWithRelease("Import 20,000 new rows with --source", fresh, notSlower)
	b.compareWithRelease("The same rows again, with --replace", unchanged, notSlower)
}

// importExpecting times an import, and checks that every row has had that outcome.
func (inv *inventory) importExpecting(outcome, table string, flags ...string) measurement {
	return timed(func() {
		_, notes, err := inv.CLI(inv.ctx, table, append([]string{"import", "-"}, flags...)...)
		check(err)
		if want := fmt.Sprintf("%d %s.", inv.size, outcome); !strings.Contains(notes, want) {
			check(fmt.Errorf("the import does not say %q:\n%s", want, notes))
		}
	})
}
