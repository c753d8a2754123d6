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

// documented matches a change to a package that the manual shows: the client, the API, and what the client's example uses.
var documented = regexp.MustCompile(`^- (package \S+/muster/|\./)(client|proto/muster/v1|server|store/bolt)[.:]`)

// undocumented matches the changes to those that no program notices if it follows the manual: a new RPC, which a server
// gets from the Unimplemented type that it embeds, and anything about grpc-gateway's functions.
var undocumented = regexp.MustCompile(`^- \./proto/muster/v1\.(\w+Service(Client|Server)\.\w+: added|Register\w+ServiceHandler\w*: .*)$`)

func TestTheDocumentedGoAPIKeepsWhatWasReleased(t *testing.T) {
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
		return slices.DeleteFunc(lines, func(line string) bool { return !documented.MatchString(line) || undocumented.MatchString(line) })
	}

	current := export(rig.Root())
	release := lastRelease(t)
	released := export(release.Source)
	for _, line := range breaks(released, current) {
		t.Error(line)
	}
	// Going back must be a break, or this test could not find one.
	if back := breaks(current, released); !slices.Contains(back, "- ./client.NewWithOptions: removed") {
		t.Errorf("going back breaks only %q", back)
	}
}
