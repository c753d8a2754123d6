package main

import (
	"flag"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/cloud-provider/options"

	"github.com/muster-ccm/muster/internal/testing/manual"
)

var updateReference = flag.Bool("update-reference", false, "write the reference of flags")

func TestTheReferenceOfFlagsIsCurrent(t *testing.T) {
	opts, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		t.Fatal(err)
	}
	setDefaults(opts)
	flags := command(opts).Flags()
	isOwn := func(name string) bool { return name == "cloud-config-extra" || name == "fallback-api-servers" }

	var upstream strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		if isOwn(f.Name) || f.Hidden || f.Name == "help" {
			return
		}
		value := ""
		if f.DefValue != "" && f.DefValue != "[]" {
			value = "`" + f.DefValue + "` "
		}
		upstream.WriteString("| `--" + f.Name + "` | " + value + "|\n")
	})
	page := manual.Page{Path: "docs/reference/shim-flags.md", Text: "# Flags of muster-ccm\n\n## muster's own\n" +
		manual.FlagTable(flags, isOwn) + "\n## Kubernetes' own\n\n" +
		"`muster-ccm --help` explains each of these. [The shim](shim.md#flags) says which defaults muster changes, and why.\n\n" +
		"| Flag | Default |\n| --- | --- |\n" + upstream.String()}
	if err := page.CheckGenerated("../..", *updateReference); err != nil {
		t.Error(err)
	}
}
