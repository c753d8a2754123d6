package profile

import (
	"fmt"
	"unicode/utf8"

	"github.com/muster-ccm/muster/internal/cli/resource"
	bootprofile "github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// profileLimit is the size of the largest request that the daemon takes.
var profileLimit = bounded.Limit{Bytes: 1 << 20, Advice: "have the machine fetch the large parts from a web server"}

func addSetFlags(f *resource.Flags[*profile]) {
	for _, file := range bootprofile.Files {
		resource.Parsed(f, f.String, file.Name, "the `file` to serve as "+file.Name+"; /dev/null removes it", readText, file.Set)
	}
	resource.Field(f, f.Bool, "template", "fill in the files for each machine, as Go templates",
		func(p *profile, v bool) { p.Template = &v })
	resource.Field(f, f.Bool, "generate-network-config", "make network-config from each machine's record and its subnets",
		func(p *profile, v bool) { p.GenerateNetworkConfig = &v })
	resource.Parsed(f, f.String, "cluster", "give the profile only to this `cluster`'s machines",
		resource.ParseCluster, func(p *profile, v string) { p.Cluster = v })
}

func readText(path string) (string, error) {
	data, err := profileLimit.ReadFile(path)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", path)
	}
	return string(data), err
}
