package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cloudconfig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var freeze = flag.Bool("freeze", false, "add what is new to the promised names")

// buf checks that no RPC or message is removed. This test does the same for the other names that programs use.
func TestEveryPromisedNameIsStillThere(t *testing.T) {
	const file = "testdata/promised.list"
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	names := commandNames(rootCommand())
	for _, key := range cloudconfig.Keys() {
		names = append(names, "cloud-config "+key)
	}

	// The sources are searched, since a metric shows only once something has been counted.
	for _, file := range []string{
		"server/metrics.go", "server/internal/gate/metrics.go", "shim/internal/metrics/metrics.go", "internal/bmc/prober.go",
		"internal/access/token/metrics.go", "internal/fleet/nodes/metrics.go", "internal/fleet/pool/metrics.go",
		"internal/fleet/address/metrics.go", "internal/fleet/source/metrics.go",
		"internal/nodeplan/notice.go", "internal/fleet/address/problem.go",
	} {
		source, err := os.ReadFile("../../" + file)
		check(err)
		for _, match := range regexp.MustCompile(`"(muster_\w+)"|(?:Reason|reason\w+) += "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
			names = append(names, cmp.Or(match[1], "Event "+match[2]))
		}
	}

	var api struct{ Paths map[string]map[string]any }
	check(json.Unmarshal([]byte(musterv1.OpenAPI()), &api))
	for route, operations := range api.Paths {
		for verb := range operations {
			names = append(names, strings.ToUpper(verb)+" "+route)
		}
	}

	var values schema
	data, err := os.ReadFile("../../deploy/chart/values.schema.json")
	check(err)
	check(json.Unmarshal(data, &values))
	names = append(names, values.names("chart ")...)

	data, err = os.ReadFile(file)
	check(err)
	for line := range strings.Lines(string(data)) {
		if name := strings.TrimSpace(line); !slices.Contains(names, name) {
			t.Errorf("%q was promised, and is gone", name)
		}
	}
	if *freeze && !t.Failed() {
		slices.Sort(names)
		check(os.WriteFile(file, []byte(strings.Join(names, "\n")+"\n"), 0o644))
	}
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
