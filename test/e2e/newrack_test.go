package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// withBootListener restarts the daemon with one, and returns its address.
func (w *world) withBootListener(address string) string {
	w.daemon.Kill()
	w.daemon.Args = append(w.daemon.Args, "--boot-listen", address)
	must(w, w.daemon.Start(w.Context()))
	return "http://" + address
}

func (w *world) fetch(url string) string {
	w.Helper()
	body, err := rig.Fetch(w.Context(), http.DefaultClient, http.MethodGet, url, "")
	must(w, err)
	return body
}

// A rackMachine does over the network what the systems of deploy/images do.
type rackMachine struct {
	*world
	bootURL string
	number  int
}

func (m rackMachine) mac() string  { return fmt.Sprintf("00:00:5e:00:53:%02x", m.number) }
func (m rackMachine) name() string { return fmt.Sprintf("r12-n%02d", m.number) }
func (m rackMachine) ip() string   { return fmt.Sprint("192.0.2.", 100+m.number) }
func (m rackMachine) disk() string { return fmt.Sprint("nvme-", m.number) }

func (m rackMachine) script() string {
	return m.fetch(m.bootURL + m.mac() + "/ipxe?uuid=")
}

// awaitJob boots until the machine gets that job's script, and returns the script and its seed.
func (m rackMachine) awaitJob(job string) (script, seed string) {
	m.Helper()
	m.await(func() error {
		script = m.script()
		return unless(strings.Contains(script, " muster.job="+job+" "), "%s got:\n%s", m.mac(), script)
	})
	return script, regexp.MustCompile(`set muster-seed (\S+)`).FindStringSubmatch(script)[1]
}

func (m rackMachine) enrol() {
	m.Helper()
	_, seed := m.awaitJob("discover")
	config, err := cloudconfig.Parse([]byte(m.fetch(seed+"user-data")), nil)
	must(m, err)
	daemon, err := client.New(config.Connection)
	must(m, err)
	defer daemon.Close()
	disk := &musterv1.HardwareFacts_Disk{Name: "nvme0n1", Id: m.disk(), SizeBytes: 1 << 40}
	hardware := &musterv1.Hardware{Macs: []string{m.mac()}, Facts: &musterv1.HardwareFacts{Disks: []*musterv1.HardwareFacts_Disk{disk}}}
	facts := &musterv1.Instance{Name: fmt.Sprint("new-", m.number), Hardware: hardware}
	_, err = daemon.EnrollInstance(m.Context(), &musterv1.EnrollInstanceRequest{Instance: facts})
	must(m, err)
}

// install returns the user-data.
func (m rackMachine) install() string {
	m.Helper()
	script, seed := m.awaitJob("install")
	if !strings.Contains(script, " muster.disk=/dev/disk/by-id/"+m.disk()+"\n") {
		m.Errorf("%s is not installed on %s by:\n%s", m.name(), m.disk(), script)
	}
	if network := m.fetch(seed + "network-config"); !strings.Contains(network, m.ip()+"/24") {
		m.Errorf("%s has the network %s", m.name(), network)
	}
	userData := m.fetch(seed + "user-data")
	m.expectBootFromDisk()
	return userData
}

func (m rackMachine) expectBootFromDisk() {
	m.Helper()
	if script := m.script(); !strings.HasSuffix(script, "next boot device\nexit 1\n") {
		m.Errorf("%s is not sent to its disk by:\n%s", m.name(), script)
	}
}

// firstBoot runs the user-data's commands, with a kubeadm that only succeeds, once the cluster has their join token.
func (m rackMachine) firstBoot(userData string, register func()) {
	m.Helper()
	var config struct{ Runcmd []string }
	must(m, yaml.Unmarshal([]byte(userData), &config))
	id := regexp.MustCompile(`token: "(\w+)\.`).FindStringSubmatch(userData)[1]
	m.await(func() error {
		_, err := m.cluster.CoreV1().Secrets(system).Get(m.Context(), "bootstrap-token-"+id, metav1.GetOptions{})
		return err
	})
	register()
	m.shell("kubeadm() { :; }; sync() { :; }\n" + strings.ReplaceAll(config.Runcmd[0], "/dev/kmsg", "console"))
}

func TestTheTutorialBringsUpARack(t *testing.T) {
	const tutorial, machines = "docs/tutorials/new-rack.md", 5
	w := withOwnCluster(t, currentRelease)
	bootURL := w.withBootListener(rig.FreeAddress())
	w.shell(fmt.Sprintf(`
		kubectl config --kubeconfig info set-cluster prod --server https://cp.example.com --embed-certs --certificate-authority %q
		kubectl -n kube-public create configmap cluster-info --from-file kubeconfig=info
		deploy/images/write-profiles dist/images http://192.0.2.2/images`, w.cluster.CAFile()))
	w.startShim("joinTokens: {enabled: true}\ndrain: {enabled: true}\n")
	step := func(heading string) string {
		t.Helper()
		return w.shell(strings.Join(w.commandsIn(tutorial, heading), ""))
	}

	step("2. Store the subnet and the profiles")
	bootURL += "/boot/" + strings.TrimSpace(step("3. Point DHCP at muster")) + "/"
	var rack []rackMachine
	for number := 1; number <= machines; number++ {
		m := rackMachine{w, bootURL, number}
		m.enrol()
		rack = append(rack, m)
	}
	if got := step("4. Switch the rack on"); strings.Count(got, "Pending") != machines {
		t.Fatalf("the pending machines:\n%s", got)
	}

	step("5. Name and approve them")
	for _, m := range rack {
		m.firstBoot(m.install(), func() { w.join(m.name(), nodeIP(m.ip()), ready) })
		w.awaitAddresses(m.name(), m.ip())
		w.awaitLabel(m.name(), zoneLabel, "fra-a")
	}
	w.await(func() error {
		got := step("6. Watch them join")
		readyRows := regexp.MustCompile(`Active .* Ready`).FindAllString(got, -1)
		return unless(len(readyRows) == machines, "the rack:\n%s", got)
	})

	again := w.commandsIn(tutorial, "7. Install one again")
	maintain, reinstall, end := again[0], again[1], again[2]
	first := rack[0]
	w.shell(maintain)
	w.awaitNode(first.name(), "was cordoned", func(node *v1.Node) bool { return node.Spec.Unschedulable })
	first.expectBootFromDisk()
	w.await(func() error { // until the shim has reported the cordon
		_, err := w.tryShell(reinstall)
		return err
	})
	first.firstBoot(first.install(), func() {}) // the Node is still there, so only the post to DoneURL ends this
	if got := w.run("list", "--install", "installed", "-o", "name"); strings.Count(got, "\n") != machines {
		t.Errorf("after the reinstall, these are installed:\n%s", got)
	}
	w.shell(end)
	w.awaitNode(first.name(), "was uncordoned", func(node *v1.Node) bool { return !node.Spec.Unschedulable })
	for _, m := range rack {
		m.expectBootFromDisk()
	}
}

func TestApprovingAFileIsAllOrNothing(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.run("add", "running", "--ip", "192.0.2.1", "--serial", "RUN")
	for i, serial := range []string{"S1", "S2", "TWIN", "TWIN"} {
		w.rest("POST", "/v1/instances:enroll", fmt.Sprintf(
			`{"name": "new%d", "addresses": [{"address": "2001:db8::%d"}], "hardware": {"serial": %q, "macs": ["00:00:5e:00:53:0%d"]}}`, i, i+1, serial, i))
	}
	w.run("subnet", "set", "lan", "--cidr", "192.0.2.0/24", "--gateway", "192.0.2.254")
	w.run("profile", "set", "default", "--generate-network-config")
	const start = "serial,mac,name,ip,uplinks\nS1,,n1,192.0.2.11\n"
	before := w.run("export", "--state", "active,pending")
	for row, want := range map[string]string{
		"S9,,n2,192.0.2.12":                   "no machine has enrolled",
		"TWIN,,n2,192.0.2.12":                 "fits several machines",
		"S2,00:00:5e:00:53:03,n2,192.0.2.12":  "correct the row",
		",,new1,192.0.2.12":                   "no serial, MAC or UUID",
		"RUN,,n2,192.0.2.12":                  "which is in service",
		"S2,,running,192.0.2.12":              "running",
		"S2,,n2,192.0.2.1":                    "192.0.2.1",
		"S2,,n2,192.0.2.11":                   "192.0.2.11",
		"S2,,n2,192.0.20.12":                  "lies in no subnet",
		"S2,,n2,192.0.2.254":                  "is the gateway",
		"S2,,n2,192.0.2.12,00:00:5e:00:53:00": "is not one of the MACs",
		"S1,,n2,192.0.2.12":                   "line 2",
	} {
		if got, err := w.muster(start+row+"\n", "approve", "-f", "-"); err == nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %s (%v), want %q", row, got, err, want)
		}
	}
	if after := w.run("export", "--state", "active,pending"); after != before {
		t.Fatalf("a file that was refused has changed the records:\n%s", after)
	}

	for range 2 {
		_, err := w.muster(start+"TWIN,00:00:5e:00:53:03,n2,192.0.2.12\n", "approve", "-f", "-")
		must(t, err)
	}
	if got := w.run("export", "-o", "csv", "--state", "active"); strings.Contains(got, "2001:db8") || !regexp.MustCompile(`n2,.*192.0.2.12,.*53:03`).MatchString(got) {
		t.Errorf("the active machines:\n%s", got)
	}
	if got := w.run("list", "--state", "pending", "-o", "name"); got != "new1\nnew2\n" {
		t.Errorf("still pending: %s", got)
	}
}
