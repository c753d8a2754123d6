package profile

import (
	"fmt"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/resource"
	bootprofile "github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// profileLimit is the size of the largest request that the daemon takes.
var profileLimit = bounded.Limit{Bytes: 1 << 20, Advice: "have the machine fetch the large parts from a web server"}

func addProfileFlags(flags *pflag.FlagSet) {
	for _, f := range bootprofile.Files {
		flags.String(f.Name, "", "the `file` to serve as "+f.Name+"; /dev/null removes it")
	}
	flags.Bool("template", false, "fill in the files for each machine, as Go templates")
	flags.Bool("generate-network-config", false, "make network-config from each machine's record and its subnets")
	flags.String("cluster", "", "give the profile only to this `cluster`'s machines")
}

// readProfileFlags reads the files that the flags name, and returns an edit that puts them into a profile.
func readProfileFlags(flags *pflag.FlagSet) (func(*profile), error) {
	edits := resource.FlagEdits[*profile]{Flags: flags}
	for _, f := range bootprofile.Files {
		if !flags.Changed(f.Name) {
			continue
		}
		path := flags.Lookup(f.Name).Value.String()
		data, err := profileLimit.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if !utf8.Valid(data) {
			return nil, fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", path)
		}
		edits.IfGiven(f.Name, func(p *profile) { f.Set(p, string(data)) }, nil)
	}
	template, err := flags.GetBool("template")
	edits.IfGiven("template", func(p *profile) { p.Template = &template }, err)
	generate, err := flags.GetBool("generate-network-config")
	edits.IfGiven("generate-network-config", func(p *profile) { p.GenerateNetworkConfig = &generate }, err)
	cluster, err := resource.ReadClusterFlag(flags)
	edits.IfGiven("cluster", func(p *profile) { p.Cluster = cluster }, err)
	return edits.Result("give --user-data, --vendor-data or --network-config, or another flag")
}
