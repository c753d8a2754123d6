package e2e

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestTheQuestionReachesTheTerminalWhenStandardInputIsAPipe(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	program, err := rig.Build("cmd/muster")
	must(t, err)
	for _, c := range []struct {
		answer   string
		imported int
	}{{"n", 0}, {"y", 6}} {
		cmd := exec.Command("sh", "-c", `printf 'name\na\nb\nc\nd\ne\nf\n' | "$0" import - --ask --data-dir "$1"`, program, w.daemon.DataDir)
		cmd.Env = w.rig.Environment()
		terminal, err := pty.Start(cmd)
		must(t, err)
		_, err = terminal.WriteString(c.answer + "\n")
		must(t, err)
		screen, _ := io.ReadAll(terminal) // it ends with an error when the command does
		_ = cmd.Wait()                    // it fails after a no
		must(t, terminal.Close())
		if got := len(strings.Fields(w.run("list", "-o", "name"))); got != c.imported || !strings.Contains(string(screen), "Go on?") {
			t.Errorf("after %s there are %d machines:\n%s", c.answer, got, screen)
		}
	}
}
