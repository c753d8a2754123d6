package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// harmlessChange matches what apidiff calls incompatible, though no program that works is broken by it.
var harmlessChange = regexp.MustCompile(`^- \./(store\.Format: value changed from .*|proto/muster/v1\.\w+Service(Client|Server)\.\w+: added)$`)

func TestTheGoAPIKeepsWhatWasReleased(t *testing.T) {
	apidiff, err := rig.Tool("apidiff")
	must(t, err)
	run := func(dir string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), apidiff, append([]string{"-m"}, args...)...)
		var stderr strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(cmd.Environ(), "GOFLAGS=-buildvcs=false"), &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
		return string(output)
	}
	export := func(source string) (file string) {
		file = filepath.Join(t.TempDir(), "api")
		run(source, "-w", file, "github.com/muster-ccm/muster")
		return file
	}
	breaks := func(from, to string) []string {
		lines := strings.Split(run(rig.Root(), "-incompatible", from, to), "\n")
		return slices.DeleteFunc(lines, func(line string) bool { return line == "" || harmlessChange.MatchString(line) })
	}

	current := export(rig.Root())
	forEachRelease(t, func(t *testing.T, release rig.Release) {
		released := export(release.Source)
		for _, line := range breaks(released, current) {
			t.Error(line)
		}
		// Going back must be a break, or this test could not find one.
		if back := breaks(current, released); !slices.Contains(back, "- ./store.Upgrader: removed") {
			t.Errorf("going back breaks only %q", back)
		}
	})
}
