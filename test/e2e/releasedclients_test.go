package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
)

// A releasedStep is a command, and a pattern that its output must match. Its standard input follows " < ".
type releasedStep struct{ command, want string }

// releasedCommands has the commands of the last release's manual. After a write, a read shows what the daemon has stored.
var releasedCommands = []releasedStep{
	{"version", "daemon"},
	{"add n1 --cluster prod --ip 192.0.2.1 --zone a --rack r1 --label old=1 --label kept=1 --taint t:NoSchedule", "n1"},
	{"set n1 --zone b --rack= --label old- --label new=1 --taint t- --ip 192.0.2.11 --variable disk=sda", "n1"},
	{"export -o csv", `n1,[^,]+,,prod,,b,,,192\.0\.2\.11,+kept=1 new=1,,muster://.*disk.*sda`},
	{"set n1 --label kept- --label new- --variable disk-", "n1"},
	{"get n1 -o json", `"labels": \{\}`},
	{"set --where zone=b --region fra --reason moved", "n1"},
	{"describe n1", "fra"},
	{"history n1", "region: <none> -> fra"},
	{"history --limit 1", "moved"},
	{"undo LAST", "n1"},
	{"get n1 -o json", `"region": ""`},
	{"move n1 --to staging", "n1"},
	{"list --cluster staging -o name", "^n1\n$"},
	{"confirm n1", "n1"},
	{"maintenance start n1 --reason disk", "n1"},
	{"get n1 -o json", `"reason": "disk"`},
	{"status", "staging"},
	{"maintenance end n1", "n1"},
	{"export -o csv", `ACTIVE,+\n`},

	{"import - --source sheet < name,ip,rack\nn2,192.0.2.2,r2\nn3,192.0.2.3,r3\n", "2 created"},
	{"import - --source sheet --replace < name,ip,rack\nn2,192.0.2.2,\nn3,192.0.2.3,r3\n", "1 updated"},
	{"get n2 -o json", `"rack": ""`},
	{"import - --replace < name,rack\nn3,\n", "1 updated"},
	{"get n3 -o json", `"rack": ""`},
	{"import - --only zone < name,zone,rack\nn2,c,r9\n", "1 updated"},
	{"get n2 -o json", `(?s)"zone": "c".*"rack": ""`},
	{"import - --source sheet --prune --dry-run < name,ip\nn2,192.0.2.2\n", "1 retired"},
	{"import - --source sheet --prune < name,ip\nn2,192.0.2.2\n", "1 retired"},
	{"sources", "sheet"},
	{"undo LAST", "n3"},
	{"retire n3 --reason lease", "n3"},
	{"reinstate n3", "n3"},
	{"retire n3", "n3"},
	{"list --state retired -o name", "^n3\n$"},
	{"purge n3", "n3"},
	{"list --state active,retired -o name", "^n1\nn2\n$"},
	{"list 192.0.2.2 -o name", "^n2\n$"},
	{"approve pending-1", "pending-1"},
	{"approve -f - < name,serial\nn4,S2\n", "n4"},
	{"list -o name", "^n1\nn2\nn4\npending-1\n$"},
	{"power n2 --report off", "n2"},
	{`explain - < {"kind": "Node", "metadata": {"name": "n2"}}`, "n2"},
	{"nodes --outcome waiting,frozen", ""},

	{"profile set default --user-data user-data --vendor-data user-data --ipxe user-data --template", "default"},
	{"profile set default --user-data " + os.DevNull + " --ipxe " + os.DevNull, "default"},
	{"profile get default -o json", `(?s)"userData": "",\s*"vendorData": "#cloud-config.*"cluster": "",\s*"template": true`},
	{"profile render n1 vendor-data", "#cloud-config"},
	{"profile list", "default"},
	{"profile delete default", "default"},
	{"subnet set r1 --cidr 192.0.2.0/24", "r1"},
	{"subnet set r1 --vlan 112", "r1"},
	{"subnet list", `192\.0\.2\.0/24.*112`},
	{"pool set gpu --cluster prod --allocatable cpu=64,memory=500Gi", "gpu"},
	{"pool list", "gpu"},
	{"address-pool set lan --range 198.51.100.0/28 --cluster prod", "lan"},
	{"address reserve 198.51.100.3 --cluster prod --note plane", `198\.51\.100\.3`},
	{"address list", `198\.51\.100\.3`},
	{"address release 198.51.100.3", `198\.51\.100\.3`},
	{"token create reader --role viewer", "muster_"},
	{"token rotate reader --grace 7d", "muster_"},
	{"token list", "reader"},
	{"token revoke reader", "reader"},
}

func TestTheReleasedCLIWorksAgainstThisDaemon(t *testing.T) {
	release := lastRelease(t)
	w := withDaemon(t)
	w.daemon.Program = release.Muster
	w.writeFile("user-data", "#cloud-config\n")
	w.rest("POST", "/v1/instances:enroll", `{"name": "pending-1", "hardware": {"serial": "S1"}}`)
	w.rest("POST", "/v1/instances:enroll", `{"name": "pending-2", "hardware": {"serial": "S2"}}`)

	for _, step := range releasedCommands {
		command, stdin, _ := strings.Cut(step.command, " < ")
		if before, after, found := strings.Cut(command, "LAST"); found {
			command = before + regexp.MustCompile(`c-\w+`).FindString(w.run("history", "--limit", "1")) + after
		}
		output, err := w.muster(stdin, strings.Fields(command)...)
		if err != nil || !regexp.MustCompile(step.want).MatchString(output) {
			t.Errorf("muster %s: %v\n%s\nwant %s", command, err, output, step.want)
		}
	}
}

// The released CLI verifies a backup before it saves it, and cannot verify a newer format.
func TestTheReleasedCLISaysThatItCannotBackThisDaemonUp(t *testing.T) {
	release := lastRelease(t)
	w := withDaemon(t)
	w.daemon.Program = release.Muster
	if output, err := w.muster("", "backup", "saved"); err == nil || !strings.Contains(output, "upgrade it") {
		t.Errorf("muster backup: %v\n%s", err, output)
	}
	if metrics := w.rest("GET", "/metrics", ""); !strings.Contains(metrics, "muster_last_backup_timestamp_seconds 0\n") {
		t.Errorf("the metrics show a backup that nobody has:\n%s", metrics)
	}

	w.daemon.Program = ""
	w.run("backup", "saved")
	w.daemon.Program = release.Muster
	if output, _ := w.muster("", "restore", "--dry-run", "saved"); !strings.Contains(output, "run the muster that wrote it") {
		t.Errorf("it does not refuse a later backup: %s", output)
	}
}

func TestTheReleasedShimWorksAgainstThisDaemon(t *testing.T) {
	release := lastRelease(t)
	w := withCluster(t, currentRelease)
	w.rig.ShimProgram = release.Shim
	w.startShim("deletion: {after: 0s}\n", "--leader-elect=false")
	w.join("n1", ready)
	w.join("stays", ready)
	w.register(`{"name": "stays", "addresses": [{"address": "192.0.2.2"}]}`)
	w.register(`{"name": "n1", "zone": "a", "addresses": [{"address": "192.0.2.1"}]}`)
	if node := w.awaitInitialised("n1"); node.Labels[v1.LabelTopologyZone] != "a" || node.Status.Addresses[0].Address != "192.0.2.1" {
		t.Errorf("n1 has %v and %v", node.Labels, node.Status.Addresses)
	}
	w.awaitInitialised("stays")
	w.awaitFleet("prod has 2 ready, 0 not, 0 without, 0 strange; none:", w.daemon)

	w.run("set", "n1", "--label", "team=db")
	w.awaitLabel("n1", "team", "db")
	w.run("maintenance", "start", "n1")
	w.awaitNode("n1", "was cordoned", func(node *v1.Node) bool { return node.Spec.Unschedulable })
	w.run("maintenance", "end", "n1")
	w.awaitNode("n1", "was uncordoned", func(node *v1.Node) bool { return !node.Spec.Unschedulable })

	w.edit("n1", notReady)
	w.edit("stays", notReady)
	w.run("retire", "n1")
	w.awaitDeleted("n1")
	if !w.exists("stays") {
		t.Error("the other Node was deleted")
	}
}

const daemonIsOlder = "the daemon is older than this program"

// useReleasedDaemon replaces the world's daemon with one of the last release. Commands are that release's too.
func (w *world) useReleasedDaemon(t *testing.T) {
	w.daemon.Kill()
	w.daemon = w.rig.NewDaemon()
	w.daemon.Program = lastRelease(t).Muster
	must(t, w.daemon.Start(t.Context()))
}

func TestThisCLISaysThatTheReleasedDaemonIsOlderAndChangesNothing(t *testing.T) {
	w := withDaemon(t)
	w.useReleasedDaemon(t)
	w.register(`{"name": "n1", "cluster": "prod", "labels": {"a": "b"}}`)
	w.writeFile("user-data", "#cloud-config\n")
	before := w.rest("GET", "/v1/changes", "")

	w.daemon.Program = ""
	for _, command := range []string{
		"add n2", "set n1 --label a-", "move n1 --to staging", "maintenance start n1", "retire n1", "import - --source git --replace",
		"profile set default --user-data user-data", "token create --role viewer", "list --parked", "status",
	} {
		output, err := w.muster("name,zone\nn1,a\n", strings.Fields(command)...)
		if err == nil || strings.Count(output, daemonIsOlder) != 1 {
			t.Errorf("muster %s: %v\n%s", command, err, output)
		}
	}
	if after := w.rest("GET", "/v1/changes", ""); after != before {
		t.Errorf("the changes were %s\nand are %s", before, after)
	}
}

func TestThisShimWaitsUntilTheReleasedDaemonIsUpgraded(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.useReleasedDaemon(t)
	w.register(`{"name": "n1", "addresses": [{"address": "192.0.2.1"}]}`)
	config, err := w.daemon.CloudConfig(t.Context(), "prod")
	must(t, err)

	// The shim starts in an outage, so it cannot learn the daemon's version at its start.
	must(t, w.daemon.Stop())
	s := w.startShimWith(config, "--leader-elect=false")
	s.awaitLog(w, "Cannot follow the inventory")
	if strings.Contains(s.Log(), daemonIsOlder) {
		t.Error("the shim takes a daemon that is down for an older one")
	}
	must(t, w.daemon.Start(t.Context()))
	s.awaitLog(w, daemonIsOlder)
	joined := w.join("n1", ready)
	w.awaitEvent("n1", "InventoryUnavailable")
	w.untouched(joined)
	if nodes := w.rest("GET", "/v1/nodes", ""); strings.Contains(nodes, "n1") {
		t.Errorf("the shim has reported %s", nodes)
	}

	must(t, w.daemon.Stop())
	w.daemon.Program = ""
	must(t, w.daemon.Start(t.Context()))
	w.awaitInitialised("n1")
	w.awaitFleet("prod has 1 ready, 0 not, 0 without, 0 strange; none:", w.daemon)
	if count := strings.Count(s.Log(), daemonIsOlder); count != 1 {
		t.Errorf("the shim has said %d times that the daemon is older", count)
	}
}
