package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// bootSector prints "disk boots" through the BIOS, and halts.
const bootSector = "\x31\xc0\x8e\xd8\xbe\x17\x7c" + // xor ax,ax; mov ds,ax; mov si,text
	"\xac\x84\xc0\x74\x08\xb4\x0e\x31\xdb\xcd\x10\xeb\xf3" + // next: lodsb; test al,al; jz halt; mov ah,0x0e; xor bx,bx; int 0x10; jmp next
	"\xf4\xeb\xfd" + // halt: hlt; jmp halt
	"disk boots\r\n\x00"

// iPXE takes seconds to start. So the machine's first boot gets this script, with which it asks muster again at each step.
const stepsScript = `#!ipxe
:again
chain --autofree http://images.example.com/step && goto again ||
exit 1
`

// A pxeMachine is a virtual machine that boots from the network first, and then from its disk.
type pxeMachine struct {
	*world
	qemu *rig.Process
	// steps takes the script of each step. Closing it ends them.
	steps chan string
	entry string
	// read is how much of the screen's output has been checked.
	read int
}

func startPXEMachine(t *testing.T, mac string) *pxeMachine {
	if _, err := os.Stat("tun"); err == nil {
		setUp(t, "mount --bind tun /dev/net/tun")
	}
	setUp(t, "ip tuntap add tap0 mode tap", "ip address add 192.0.2.1/24 dev tap0", "ip link set tap0 up")
	m := &pxeMachine{world: withDaemon(t), steps: make(chan string, 1)}
	m.entry = m.withBootListener("192.0.2.1:7442") + "/boot/" + strings.TrimSpace(m.run("token", "create", "--role", "boot")) + "/boot.ipxe"
	m.writeFile("steps.ipxe", stepsScript)
	m.run("profile", "set", "discovery", "--ipxe", "steps.ipxe")

	images, err := net.Listen("tcp", "192.0.2.1:80")
	must(t, err)
	t.Cleanup(func() { images.Close() })
	go http.Serve(images, http.HandlerFunc(m.serveImages)) //nolint:errcheck // ends when it is closed

	start := func(program string, args ...string) *rig.Process {
		path, err := exec.LookPath(program)
		must(t, err)
		p, err := m.rig.Start(path, args...)
		must(t, err)
		return p
	}
	start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--leasefile-ro", "--no-resolv", "--no-ping", "--interface=tap0", "--bind-interfaces",
		"--dhcp-range=192.0.2.100,192.0.2.110", "--address=/images.example.com/192.0.2.1", "--dhcp-boot="+m.entry)
	m.writeFile("disk", bootSector+strings.Repeat("\x00", 510-len(bootSector))+"\x55\xaa"+strings.Repeat("\x00", 1<<20-512))
	m.qemu = start("qemu-system-x86_64", "-accel", "tcg", "-m", "256", "-nodefaults", "-nographic", "-serial", "stdio", "-boot", "order=nc",
		"-drive", "file=disk,format=raw", "-netdev", "tap,id=n,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=n,mac="+mac)
	return m
}

// serveImages gives each step's script, and for any kernel a script that fetches its user-data.
func (m *pxeMachine) serveImages(out http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/step":
		script, isStep := <-m.steps
		if !isStep {
			http.NotFound(out, r)
		}
		fmt.Fprint(out, script)
	case strings.HasSuffix(r.URL.Path, "/vmlinuz"):
		fmt.Fprint(out, "#!ipxe\nimgfetch ${muster-seed}user-data && echo a kernel has its user-data\n")
	}
}

// The BIOS wraps lines, and may move the cursor in place of a space.
var layout = regexp.MustCompile(`\x1b\[[\d;?]*[a-zA-Z]|\s`)

// shows waits until the machine has printed some texts, in that order. It returns all that it printed until then.
func (m *pxeMachine) shows(texts ...string) string {
	m.Helper()
	var screen string
	from := m.read
	for _, text := range texts {
		text = layout.ReplaceAllString(text, "")
		must(m, m.qemu.Await(m.Context(), func() error {
			screen = layout.ReplaceAllString(m.qemu.Log(), "")
			return unless(strings.Contains(screen[m.read:], text), "it never printed %q", text)
		}))
		m.read += strings.Index(screen[m.read:], text) + len(text)
	}
	return screen[from:m.read]
}

// boot fetches the script that DHCP names.
func (m *pxeMachine) boot() {
	m.steps <- "#!ipxe\nchain --autofree " + m.entry + " || echo the firmware goes on\n"
}

func (m *pxeMachine) bootsNoKernel(reason string) {
	m.Helper()
	m.boot()
	if screen := m.shows("muster:", reason, "going on to the next boot device", "the firmware goes on"); strings.Contains(screen, "vmlinuz") {
		m.Errorf("it has fetched a kernel: %s", screen)
	}
}

// giveJoinToken plays the shim of "prod", for one waiting machine.
func (w *world) giveJoinToken() {
	c, err := w.daemon.Client()
	must(w, err)
	defer c.Close()
	stream, err := c.WatchJoinTokens(w.Context(), &musterv1.WatchJoinTokensRequest{Cluster: "prod"})
	must(w, err)
	waiting, err := stream.Recv()
	if must(w, err); len(waiting.Installations) != 1 {
		w.Fatalf("these wait for a join token: %v", waiting)
	}
	i := waiting.Installations[0]
	_, err = c.GiveJoinTokens(w.Context(), &musterv1.GiveJoinTokensRequest{
		Cluster: "prod", Endpoint: "192.0.2.10:6443", CaCertHash: "sha256:" + strings.Repeat("0", 64),
		Tokens: []*musterv1.GiveJoinTokensRequest_Token{{InstallationId: i.Id, InstanceId: i.InstanceId, Token: "abcdef.0123456789abcdef"}},
	})
	must(w, err)
}

func TestRealIPXEIsShownEachStateOfAnInstallation(t *testing.T) {
	need(t, "dnsmasq", "qemu-system-x86_64")
	if !inNamespaces(t, "cmd/muster") {
		return
	}
	const mac = "00:00:5e:00:53:07"
	m := startPXEMachine(t, mac)
	m.shows("images.example.com/step")
	m.writeFile("user-data", "join with {{.Join.Token}}")
	m.run("profile", "set", "worker", "--template", "--user-data", "user-data",
		"--ipxe", rig.Root()+"/deploy/hooks/profiles/ubuntu-kubeadm/ipxe")
	m.run("profile", "set", "discovery", "--ipxe", rig.Root()+"/deploy/hooks/profiles/discovery/ipxe")

	m.boot() // unknown
	m.shows("vmlinuz", "initrd", "a kernel has its user-data")

	m.rest("POST", "/v1/instances:enroll", `{"name": "n1", "hardware": {"macs": ["`+mac+`"]}}`)
	m.bootsNoKernel("n1 awaits approval")

	m.run("approve", "n1")
	m.run("set", "n1", "--cluster", "prod", "--boot-profile", "missing")
	m.bootsNoKernel("no boot profile")

	m.run("set", "n1", "--boot-profile", "worker")
	m.boot() // wanted
	m.shows("muster: n1 waits for its join token")
	m.giveJoinToken()
	m.shows("vmlinuz", "initrd", "a kernel has its user-data")
	m.bootsNoKernel("n1 is being installed, and has had its installer")

	m.reportNodes(`{"name": "n1", "outcome": "UNMANAGED", "ready": true}`)
	m.bootsNoKernel("n1 is installed")
	m.run("set", "n1", "--boot-profile", "missing")
	m.bootsNoKernel("n1 is installed")

	m.run("set", "n1", "--boot-profile", "worker")
	m.run("profile", "set", "worker", "--install-timeout", "1s")
	m.rest("POST", "/v1/instances/n1:reinstall", `{"force": true}`)
	m.await(func() error {
		record := m.rest("GET", "/v1/instances/n1", "")
		return unless(strings.Contains(record, `"FAILED"`), "the record is %s", record)
	})
	m.bootsNoKernel("the installation of n1 has failed")

	close(m.steps)
	m.shows("disk boots")
}
