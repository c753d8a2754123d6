package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// The README's commands work as they are written, print what it shows, and leave nothing behind.
func TestTheREADMEsCommands(t *testing.T) {
	need(t, "unshare", "ip", "curl")
	_, err := rig.KubernetesProgram(currentRelease, "kube-apiserver")
	must(t, err)
	readme, err := os.ReadFile(filepath.Join(rig.Root(), "README.md"))
	must(t, err)

	// Its daemon takes the usual ports, so it gets a network of its own.
	script := "ip link set lo up\n"
	var shown []string
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		if block[1] == "sh" {
			script += regexp.MustCompile(`(?m)^make test\b.*`).ReplaceAllString(block[2], "") // which is running now
		} else {
			shown = append(shown, block[2])
		}
	}
	bin, temp := t.TempDir(), t.TempDir()
	cmd := exec.CommandContext(t.Context(), "unshare", "-Urnpf", "--kill-child", "--mount-proc", "bash", "-euc", script)
	cmd.Dir, cmd.Env = rig.Root(), append(os.Environ(), "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "XDG_DATA_HOME="+t.TempDir(), "TMPDIR="+temp)
	output, err := cmd.CombinedOutput()
	if err != nil || len(shown) == 0 {
		t.Fatalf("%v:\n%s", err, output)
	}

	steady := func(text string) string {
		return regexp.MustCompile(`i-[0-9a-f]{16}|\b\ds\b`).ReplaceAllString(text, "…")
	}
	for line := range strings.Lines(steady(strings.Join(shown, ""))) {
		if !strings.Contains(steady(string(output)), line) {
			t.Errorf("the README shows %q, but the output is:\n%s", line, output)
		}
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
