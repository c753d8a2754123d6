package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-ccm/muster/test/rig"
)

func need(t *testing.T, programs ...string) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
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

// inNamespaces runs the test again as an unprivileged user, in user, network,
// mount and process namespaces of its own, and reports whether this is that run.
// It can use the programs that it names: muster's by package, and Kubernetes' by name.
func inNamespaces(t *testing.T, programs ...string) bool {
	if os.Getenv(rig.ProgramsVariable) != "" && os.Getpid() == 1 {
		setUp(t, "ip link set lo up")
		return true
	}
	need(t, "unshare", "ip")

	// That user may be unable to reach the source tree, so it gets copies of the programs.
	dir, err := os.MkdirTemp("", "muster-namespaces-")
	must(t, err)
	defer os.RemoveAll(dir)
	must(t, os.Chmod(dir, 0o777))
	provide := func(path string, err error) string {
		must(t, err)
		program, err := os.ReadFile(path)
		must(t, err)
		path = filepath.Join(dir, filepath.Base(path))
		must(t, os.WriteFile(path, program, 0o755))
		return path
	}
	for _, name := range programs {
		if strings.Contains(name, "/") {
			provide(rig.Build(name))
		} else {
			provide(rig.KubernetesProgram(currentRelease, name))
		}
	}

	unshare := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"-Urnmupf", "--mount-proc", "--kill-child"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "CI=true", "TMPDIR=" + dir, rig.ProgramsVariable + "=" + dir}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() == 0 {
			const nobody = 65534
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		return cmd.CombinedOutput()
	}
	if output, err := unshare("true"); err != nil {
		must(t, fmt.Errorf("the right to make user namespaces %w: %s", rig.ErrMissing, output))
	}
	output, err := unshare(provide(os.Executable()), "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
	return false
}
