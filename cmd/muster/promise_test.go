package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/testing/manual"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var freeze = flag.Bool("freeze", false, "promise the names that the manual shows")

const repository = "../.."

// buf checks that no RPC or message is removed. This test does the same for the other names that the last release's
// manual shows.
func TestEveryPromisedNameIsStillThere(t *testing.T) {
	const file = "testdata/promised.list"
	names := slices.Concat(commandNames(rootCommand()), routeNames(t), chartNames(t), namesInSource(t))
	for _, key := range cloudconfig.Keys() {
		names = append(names, "cloud-config "+key)
	}

	for line := range strings.Lines(readFile(t, file)) {
		if name := strings.TrimSpace(line); !slices.Contains(names, name) {
			t.Errorf("%q was promised, and is gone; bring it back, or give CHANGELOG.md an upgrade step and remove it from %s", name, file)
		}
	}
	if *freeze && !t.Failed() {
		slices.Sort(names)
		must(t, os.WriteFile(file, []byte(strings.Join(shownInManual(t, slices.Compact(names)), "\n")+"\n"), 0o644))
	}
}

func TestOnlyWhatTheManualShowsIsPromised(t *testing.T) {
	shown := []string{"muster set --zone", "GET /v1/instances/{ref}", "chart image.digest", "muster_machines", "Event RecordOutdated"}
	others := []string{"muster set --no-such-flag", "muster prepare-data-dir", "muster_instance", "GET /v1/nothing"}
	if got := shownInManual(t, slices.Concat(shown, others)); !slices.Equal(got, shown) {
		t.Errorf("got %q, want %q", got, shown)
	}
}

// shownInManual keeps the names whose last word is in the users' pages, or in the two files that those send readers to:
// the chart's values and the OpenAPI description.
func shownInManual(t *testing.T, names []string) []string {
	pages, err := manual.All(repository)
	must(t, err)
	text := readFile(t, repository+"/deploy/chart/values.yaml") + musterv1.OpenAPI()
	for _, page := range pages {
		if !slices.Contains([]string{"CHANGELOG.md", "CONTRIBUTING.md", "docs/architecture.md"}, page.Path) {
			text += page.Text
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		word := name[strings.LastIndexAny(name, " .")+1:]
		return !regexp.MustCompile(regexp.QuoteMeta(word) + `[^\w-]`).MatchString(text)
	})
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// namesInSource finds the metrics and the Events' reasons. A running program shows a metric only once it has counted something.
func namesInSource(t *testing.T) (names []string) {
	pattern := regexp.MustCompile(`"(muster_\w+)"|(?:Reason|reason\w+) += "(\w+)"`)
	for _, dir := range []string{"internal/access", "internal/bmc", "internal/fleet", "internal/nodeplan", "server", "shim"} {
		must(t, filepath.WalkDir(filepath.Join(repository, dir), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, match := range pattern.FindAllStringSubmatch(readFile(t, path), -1) {
					names = append(names, cmp.Or(match[1], "Event "+match[2]))
				}
			}
			return err
		}))
	}
	return names
}

// routeNames reads the daemon's list, because the OpenAPI description lacks the shim's routes.
func routeNames(t *testing.T) []string {
	return regexp.MustCompile(`[A-Z]+ /v1/[^ "]+`).FindAllString(readFile(t, repository+"/server/internal/services/services.go"), -1)
}

func chartNames(t *testing.T) []string {
	var values schema
	must(t, json.Unmarshal([]byte(readFile(t, repository+"/deploy/chart/values.schema.json")), &values))
	return values.names("chart ")
}

func commandNames(cmd *cobra.Command) []string {
	names := []string{cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		// Every client command has the connection's flags, so list stands for all.
		if cmd.Name() == "list" && cmd.Parent() == cmd.Root() || !slices.Contains(connectionFlagNames, f.Name) {
			names = append(names, cmd.CommandPath()+" --"+f.Name)
		}
	})
	for _, child := range cmd.Commands() {
		names = append(names, commandNames(child)...)
	}
	return names
}

var connectionFlagNames = []string{"servers", "ca", "ca-file", "ca-hash", "server-name", "token", "token-file", "plaintext"}

type schema struct{ Properties map[string]schema }

func (s schema) names(prefix string) (names []string) {
	for key, value := range s.Properties {
		names = append(append(names, prefix+key), value.names(prefix+key+".")...)
	}
	return names
}
