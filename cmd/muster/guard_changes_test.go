package main

import (
	"fmt"
	"net/url"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A guardedChange is one change to the fleet of startGuardedFleet, as each interface writes it, and what all must say of it.
type guardedChange struct {
	name string
	// prepare has the commands to run before the Nodes are reported.
	prepare []string
	// withoutNode names a machine that has no Node.
	withoutNode string

	rest, restOfOne request
	command         string
	action          consoleForm // of a list of machines
	recordForm      consoleForm // of the machine n1
	sheet           sheet
	// cannot says why an interface is missing above. The undo repeats the command, or else the import.
	cannot map[string]string

	// refusal is empty if the change is only over budget, and so needs a confirmation.
	refusal string
	// impact and warnings are those of the change once it is let through.
	impact   *musterv1.Impact
	warnings []string
}

const (
	sixNames = "n1 n2 n3 n4 n5 n6"
	sixRefs  = `"refs": ["n1", "n2", "n3", "n4", "n5", "n6"]`

	isRunning     = `its Node n1 in the cluster "prod" was Ready when last reported`
	forcedWarning = "force overrides the guard for these, whose Nodes may freeze, stay behind or be deleted: n1"
	notPruned     = "; put it back into its source, retire it yourself, or use --force"

	neverMoves   = "a row never takes a record from its cluster"
	neverClears  = "the console's import clears nothing"
	neverRetires = "an undo never retires or purges"
	oneAtATime   = "one machine is never over budget"
)

var guardedChanges = []guardedChange{{
	name:      "change the cluster of a running machine",
	prepare:   []string{"add other --id other --cluster stage"},
	rest:      editRequest(`"refs": ["n1"], "move": {"cluster": "stage"}`),
	restOfOne: request{"PATCH", "/v1/instances/n1", `{"cluster": "stage"}`},
	command:   "set n1 --cluster stage",
	action:    consoleForm{"/ui/actions/move?id=n1", map[string]string{"cluster": "stage"}},
	cannot:    map[string]string{"console form": "it has no cluster", "import": neverMoves, "console import": neverMoves},
	refusal:   isRunning + "; drain and delete that Node first, or use --force",
	impact:    impactOnOne(1, 1, "cluster"),
	warnings:  []string{forcedWarning},
}, {
	name:      "clear the cluster of a running machine",
	rest:      editRequest(`"refs": ["n1"], "set": {"cluster": null}`),
	restOfOne: request{"PATCH", "/v1/instances/n1", `{"cluster": null}`},
	command:   "set n1 --cluster=",
	sheet:     sheet{rows: "name,cluster\nn1,\n", flags: "--replace"},
	cannot:    map[string]string{"console action": "a move needs a cluster", "console form": "it has no cluster", "console import": neverClears},
	refusal:   "would be cleared, but " + isRunning + "; keep giving the cluster prod, or use --force",
	impact:    impactOnOne(1, 1, "cluster"),
	warnings:  []string{forcedWarning},
}, {
	name:       "give a running machine a providerID that its Node lacks",
	rest:       editRequest(`"refs": ["n1"], "set": {"providerId": "rke2://n1"}`),
	restOfOne:  request{"PATCH", "/v1/instances/n1", `{"providerId": "rke2://n1"}`},
	command:    "set n1 --provider-id rke2://n1",
	recordForm: consoleForm{"/ui/machines/n1/edit", map[string]string{"providerId": "rke2://n1"}},
	sheet:      sheet{rows: "name,providerId\nn1,rke2://n1\n"},
	cannot:     map[string]string{"console action": "no two machines have the same providerID"},
	refusal:    isRunning + `, and does not have the providerID "rke2://n1"; leave providerId as it is, or use --force`,
	impact:     impactOnOne(1, 1, "providerId"),
	warnings:   []string{forcedWarning},
}, {
	name:      "purge a record that has a Node",
	prepare:   []string{"retire n1"},
	rest:      editRequest(`"refs": ["n1"], "purge": {}`),
	restOfOne: request{"POST", "/v1/instances/n1:purge", `{}`},
	command:   "purge n1",
	cannot:    cannot("they never purge", "console action", "console form", "import", "console import", "undo"),
	refusal: `its Node n1 in the cluster "prod" still exists, and without the record the shim would never change or delete it; ` +
		"delete that Node first, or use --force",
	impact:   impactOnOne(1, 0),
	warnings: []string{forcedWarning},
}, {
	name:     "prune a running machine",
	prepare:  []string{"set n1 n2 --source git"},
	rest:     pruneRequest,
	sheet:    pruningSheet,
	cannot:   onlyImportsPrune,
	refusal:  "it is not pruned, because " + isRunning + notPruned,
	impact:   impactOfPruning(1),
	warnings: []string{forcedWarning},
}, {
	name:        "prune a machine in maintenance",
	prepare:     []string{"set n1 n2 --source git", "maintenance start n1"},
	withoutNode: "n1",
	rest:        pruneRequest,
	sheet:       pruningSheet,
	cannot:      onlyImportsPrune,
	refusal:     "it is not pruned, because it is in maintenance" + notPruned,
	impact:      impactOfPruning(0),
	warnings:    []string{forcedWarning},
}, {
	name:    "retire many",
	rest:    editRequest(sixRefs + `, "retire": {}`),
	command: "retire " + sixNames,
	action:  actionOnSix("retire", nil),
	cannot:  map[string]string{"import": "it retires only by pruning", "console import": "it never retires", "undo": neverRetires},
	impact:  impactOnSix("retiring", "state"),
}, {
	name:    "cordon many",
	rest:    editRequest(sixRefs + `, "startMaintenance": {"reason": "disks"}`),
	command: "maintenance start --reason disks " + sixNames,
	action:  actionOnSix("start-maintenance", map[string]string{"reason": "disks"}),
	sheet:   sheet{rows: sixRows("work", "yes: disks"), mapping: "maintenance=work"},
	impact:  impactOnSix("cordoning", "maintenance"),
}, {
	name:    "change the zone of many",
	rest:    editRequest(sixRefs + `, "set": {"zone": "b"}`),
	command: "set --zone b " + sixNames,
	action:  actionOnSix("edit", map[string]string{"zone": "b"}),
	sheet:   sheet{rows: sixRows("zone", "b")},
	impact:  impactOnSix("a change of zone or region", "zone"),
}, {
	name:    "remove an address of many",
	rest:    editRequest(sixRefs + `, "set": {}, "clear": ["externalIp"]`),
	command: "set --external-ip= " + sixNames,
	sheet:   sheet{rows: sixRows("externalIp", ""), flags: "--replace"},
	cannot:  map[string]string{"console action": "it has no addresses", "console import": neverClears},
	impact:  impactOnSix("a change of address", "addresses"),
}, {
	name: "replace an address of many",
	rest: request{"POST", "/v1/instances:import",
		`{"instances": [` + forSix(`{"name": "nN", "addresses": [{"type": "InternalIP", "address": "192.0.2.10N"}]}`, ",") + `]}`},
	sheet:  sheet{rows: sixRows("ip", "192.0.2.10N")},
	cannot: cannot("an edit gives every machine the same value", "CLI", "console action"),
	impact: impactOnSix("a change of address", "addresses"),
}, {
	name:     "give many a NoExecute taint",
	rest:     editRequest(sixRefs + `, "set": {"taints": [{"key": "x", "value": "1", "effect": "NoExecute"}]}`),
	command:  "set --taint x=1:NoExecute " + sixNames,
	action:   actionOnSix("edit", map[string]string{"taints": "x=1:NoExecute"}),
	sheet:    sheet{rows: sixRows("taints", "x=1:NoExecute")},
	impact:   impactOnSix("a NoExecute taint", "taints"),
	warnings: []string{"a NoExecute taint evicts every pod that does not tolerate it from the Nodes of these: n1, n2, n3, n4, n5 and 1 more"},
}}

var (
	pruneRequest     = request{"POST", "/v1/instances:import", `{"source": "git", "prune": true, "instances": [{"name": "n2"}]}`}
	pruningSheet     = sheet{rows: "name\nn2\n", flags: "--source git --prune"}
	onlyImportsPrune = cannot("only the import of a source prunes", "REST for one", "CLI", "console action", "console form", "console import", "undo")
)

func cannot(why string, interfaces ...string) map[string]string {
	reasons := map[string]string{}
	for _, name := range interfaces {
		reasons[name] = why
	}
	return reasons
}

func editRequest(members string) request {
	return request{"POST", "/v1/instances:edit", "{" + members + "}"}
}

func actionOnSix(action string, typed map[string]string) consoleForm {
	return consoleForm{"/ui/actions/" + action + "?id=" + url.QueryEscape(sixNames), typed}
}

// forSix repeats a text, with 1 to 6 in place of each N that ends a name or an address.
func forSix(text, separator string) string {
	var all []string
	for n := 1; n <= 6; n++ {
		all = append(all, strings.NewReplacer("nN", fmt.Sprint("n", n), "0N", fmt.Sprint("0", n)).Replace(text))
	}
	return strings.Join(all, separator)
}

func sixRows(column, value string) string {
	return "name," + column + "\n" + forSix("nN,"+value+"\n", "")
}

func impactOnOne(running, undoable int32, fields ...string) *musterv1.Impact {
	return &musterv1.Impact{
		Machines: 1, Running: running, Undoable: undoable, Fields: fields,
		Places: []*musterv1.Impact_Place{{Cluster: "prod", Zone: "a", Machines: 1}},
	}
}

func impactOfPruning(running int32) *musterv1.Impact {
	impact := impactOnOne(running, 1, "state")
	impact.Disturbances = []*musterv1.Impact_Disturbance{{Cluster: "prod", Machines: 1, Causes: []string{"pruning"}}}
	return impact
}

func impactOnSix(cause, field string) *musterv1.Impact {
	return &musterv1.Impact{
		Machines: 6, Running: 6, Undoable: 6, Fields: []string{field}, NeedsConfirmation: true,
		Places: []*musterv1.Impact_Place{{Cluster: "prod", Zone: "a", Machines: 6}},
		Disturbances: []*musterv1.Impact_Disturbance{
			{Cluster: "prod", Machines: 6, ClusterMachines: 8, Causes: []string{cause}, OverBudget: true},
		},
	}
}
