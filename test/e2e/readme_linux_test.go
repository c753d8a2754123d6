package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// runAsNewUser runs a script in the repository, with a network of its own, and checks that it leaves no temporary file.
func runAsNewUser(t *testing.T, script string, mustPrint ...string) {
	need(t, "unshare", "ip", "curl")
	bin, temp := t.TempDir(), t.TempDir()
	cmd := exec.CommandContext(t.Context(), "unshare", "-Urnpf", "--kill-child", "--mount-proc", "bash", "-euc", "ip link set lo up\n"+script)
	cmd.Dir = rig.Root()
	cmd.Env = append(os.Environ(), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "XDG_DATA_HOME="+t.TempDir(), "TMPDIR="+temp)
	output, err := cmd.CombinedOutput()
	for _, text := range mustPrint {
		if err != nil || !strings.Contains(steady(string(output)), text) {
			t.Fatalf("want %q; got the error %v and:\n%s", text, err, output)
		}
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTheREADMEsCommands(t *testing.T) {
	_, err := rig.KubernetesProgram(currentRelease, "kube-apiserver")
	must(t, err)
	console, demo, _ := strings.Cut((&world{TB: t}).page("README.md").Blocks("sh")[0], "\n")

	// The first runs until a signal, which a terminal would send to its whole process group.
	runAsNewUser(t, "exec 3< <(exec setsid "+console+`
		)
		curl --fail --silent "$(grep -m1 -o 'http://.*' <&3)machines"
		kill -INT -- -$!
		cat <&3`, "403 machines")
	runAsNewUser(t, demo, "r12-n07 <none> <none> <none> uninitialized", "r31-n02 muster://asset-20417 198.51.100.2 fra-b <none>")

	// The tutorial keeps the demo running, and uses the lines that it prints.
	runAsNewUser(t, "exec 3< <(KEEP=1 "+demo+`)
		shown=$(sed '/^Press Ctrl-C/q' <&3 | tee /dev/stderr)
		pid=$(grep -oP 'or kill \K\d+' <<<"$shown")
		eval "$(grep '^  export' <<<"$shown")"
		kill -PIPE $pid # as when it writes to a program that has stopped
		kubectl get nodes && muster status
		kill $pid
		cat <&3`, "/ui/sign-in#", "Needs attention")
}

func TestTheFirstStepsStartADaemon(t *testing.T) {
	start := (&world{TB: t}).commandsIn("docs/tutorials/first-steps.md", "1. Start the daemon")[0]
	runAsNewUser(t, start+"curl --fail --retry 10 --retry-connrefused localhost:7441/ui/ && muster add n1\n"+
		`kill %1; wait; rm -r "$MUSTER_DATA_DIR"`, "There are no machines yet", "n1")
}
