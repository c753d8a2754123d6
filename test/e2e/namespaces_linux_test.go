package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func need(t *testing.T, programs ...string) {
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			must(t, fmt.Errorf("%s %w; install your distribution's package", name, rig.ErrMissing))
		}
	}
}

// setUp runs commands that are safe only within inNamespaces.
func setUp(t *testing.T, commands ...string) {
	for _, command := range commands {
		words := strings.Fields(command)
		if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", command, err, output)
		}
	}
}

// giveAddress puts 192.0.2.7 on a link that leads nowhere, within inNamespaces.
func giveAddress(t *testing.T) {
	setUp(t, "ip link add node type veth peer name switch", "ip address add 192.0.2.7/24 dev node", "ip link set node up", "ip link set switch up",
		"ip route add default via 192.0.2.1")
}

func withinNamespaces() bool { return os.Getenv(rig.ProgramsVariable) != "" && os.Getpid() == 1 }

// inNamespaces runs the test again as an unprivileged user, in user, network, mount and
// process namespaces of its own, and reports whether this is that run. It can use deploy/, docs/,
// and what it names: muster's programs by package, Kubernetes' by name, and files by path.
//
// Only root can give it more users than one.
func inNamespaces(t *testing.T, programs ...string) bool {
	if withinNamespaces() {
		setUp(t, "ip link set lo up")
		return true
	}
	need(t, "unshare", "ip")

	// That user may be unable to reach the source tree, so it gets copies.
	dir, err := os.MkdirTemp("", "muster-namespaces-")
	must(t, err)
	defer os.RemoveAll(dir)
	must(t, os.Chmod(dir, 0o777))
	for _, name := range []string{"deploy", "docs"} {
		must(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(rig.Root(), name))))
	}
	must(t, os.WriteFile(filepath.Join(dir, "go.mod"), nil, 0o644)) // for rig.Root
	if os.Geteuid() == 0 {                                          // on some systems only root may open /dev/net/tun
		must(t, unix.Mknod(filepath.Join(dir, "tun"), unix.S_IFCHR, int(unix.Mkdev(10, 200))))
		must(t, os.Chmod(filepath.Join(dir, "tun"), 0o666))
	}
	provide := func(path string, err error) string {
		must(t, err)
		program, err := os.ReadFile(path)
		must(t, err)
		path = filepath.Join(dir, filepath.Base(path))
		must(t, os.WriteFile(path, program, 0o755))
		return path
	}
	for _, name := range programs {
		if filepath.IsAbs(name) {
			provide(name, nil)
		} else if strings.Contains(name, "/") {
			provide(rig.Build(name))
		} else {
			provide(rig.KubernetesProgram(currentRelease, name))
		}
	}

	unshare := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"-nmuipf", "--mount-proc", "--kill-child"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "CI=true", "TMPDIR=" + dir, rig.ProgramsVariable + "=" + dir}
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if os.Geteuid() == 0 {
			unused := []syscall.SysProcIDMap{{HostID: 1 << 30, Size: 1 << 16}}
			cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings = unused, unused
			cmd.SysProcAttr.GidMappingsEnableSetgroups, cmd.SysProcAttr.Credential = true, new(syscall.Credential)
		}
		return cmd.CombinedOutput()
	}
	if output, err := unshare("true"); err != nil {
		must(t, fmt.Errorf("the right to make user namespaces %w: %w: %s", rig.ErrMissing, err, output))
	}
	output, err := unshare(provide(os.Executable()), "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
	return false
}
