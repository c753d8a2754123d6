package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const boardUUID = "4c4c4544-0037-3010-8058-b4c04f564433"

func sysfsFixture(t *testing.T) string {
	dir := t.TempDir()
	for file, content := range map[string]string{
		"class/dmi/id/product_uuid": boardUUID, "class/dmi/id/product_serial": "470XVD3", "class/dmi/id/product_name": "PowerEdge R650",
		"class/net/eth0/address": "00:00:5e:00:53:07", "class/net/eth0/device": "",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, file), []byte(content+"\n"), 0o644))
	}
	return dir
}

// A machine enrols once its network is up, is approved under another name, and its Node is initialised.
func TestFromEnrolmentToNode(t *testing.T) {
	if !inNamespaces(t, "kube-apiserver", "test/etcd", "cmd/muster", "cmd/muster-ccm") {
		return
	}
	w := withCluster(t, currentRelease)
	secret, advice, err := w.daemon.CLI(t.Context(), "", "token", "create", "--role", "enroll", "--cluster", "prod", "--zone", "fra-a")
	must(t, err)
	tokenFile, err := w.rig.WriteFile("token", []byte(secret))
	must(t, err)
	program, err := rig.Build("cmd/muster")
	must(t, err)
	args := []string{
		"enroll", "--servers", w.daemon.GRPCAddr, "--ca-hash", regexp.MustCompile(`sha256:\w+`).FindString(advice), "--token-file", tokenFile,
		"--sysfs", sysfsFixture(t), "--name", "ubuntu",
	}

	w.daemon.Kill()
	hook, err := w.rig.Start(program, append(args, "--wait", "-o", "kubelet-flags")...)
	must(t, err)
	says := func(text string) {
		t.Helper()
		must(t, hook.Await(t.Context(), func() error { return unless(strings.Contains(hook.Log(), text), "it never said %q", text) }))
	}
	says("no address yet")
	withoutAddresses, err := w.rig.Start(program, append(args, "--no-addresses")...)
	must(t, err)
	must(t, withoutAddresses.Await(t.Context(), func() error {
		return unless(strings.Contains(withoutAddresses.Log(), "no daemon answers"), "with --no-addresses it waits for an address")
	}))
	withoutAddresses.Kill()
	setUp(t,
		"ip link add eth0 address 00:00:5e:00:53:07 type veth peer name switch", "ip link set eth0 up", "ip link set switch up",
		"ip address add 192.0.2.7/24 dev eth0", "ip address add 2001:db8::7/64 dev eth0 nodad",
		// The API's virtual IP in each of its usual forms, and a container bridge.
		"ip address add 192.0.2.100/24 dev eth0", "ip address add 198.51.100.100/32 dev eth0", "ip address add 2001:db8::100/64 dev eth0 nodad",
		"ip link add docker0 type bridge", "ip link set docker0 up", "ip address add 203.0.113.1/24 dev docker0")
	says("no daemon answers")
	must(t, w.daemon.Start(t.Context()))
	says("muster approve ubuntu")

	w.run("approve", "ubuntu", "--name", "r12-n07")
	const flags = "--cloud-provider=external --hostname-override=r12-n07 --node-ip=192.0.2.7,2001:db8::7\n"
	if err := hook.Wait(); err != nil || !strings.HasSuffix(hook.Log(), flags) {
		t.Fatalf("%v:\n%s", err, hook.Log())
	}
	exported := w.run("export", "-o", "csv")
	if want := "prod,,fra-a,,PowerEdge-R650,192.0.2.7 2001:db8::7,,,,," + boardUUID + ",470XVD3,00:00:5e:00:53:07,"; !strings.Contains(exported, want) {
		t.Errorf("the record is %s, want %s", exported, want)
	}
	if w.run(args...); w.run("export", "-o", "csv") != exported {
		t.Error("the next boot changed the record")
	}

	w.startShim("")
	w.join("r12-n07", systemUUID(boardUUID), nodeIP("192.0.2.7,2001:db8::7"))
	w.awaitAddresses("r12-n07", "192.0.2.7 2001:db8::7")
	w.awaitLabel("r12-n07", zoneLabel, "fra-a")
}

// Only NoCloud's own fetch is called: cloud-init's other sources probe link-local addresses.
const fetchSeed = `
import sys
from cloudinit import util
meta, user = util.read_seeded(sys.argv[1], retries=0)[:2]
print([meta[key] for key in ("instance-id", "local-hostname", "availability-zone", "provider-id")], user)
`

func TestRealCloudInit(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	boot := w.withBootListener(rig.FreeAddress())
	userData, err := w.rig.WriteFile("user-data", []byte("#cloud-config\nruncmd: [date]\n"))
	must(t, err)
	w.run("profile", "set", "default", "--user-data", userData)
	w.run("add", "n1", "--id", "0123", "--zone", "no", "--uuid", boardUUID)
	seed := fmt.Sprintf("%s/boot/%s/%s/", boot, strings.TrimSpace(w.run("token", "create", "--role", "boot")), boardUUID)

	const want = `['0123', 'n1', 'no', 'muster://0123'] b'#cloud-config\nruncmd: [date]\n'` + "\n"
	if got := w.cloudInit("-c", fetchSeed, seed); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
