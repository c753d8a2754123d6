package cli

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type profile = musterv1.BootProfile

var profiles = resource[*profile, *musterv1.ListBootProfilesResponse]{
	name: "profile",
	help: resourceHelp{
		group:      "Manage the files that booting machines are given",
		set:        "Create a profile, or replace some of its files",
		setExample: "  muster profile set default --user-data worker.yaml",
		get:        "Show a profile's files",
		list:       "List the profiles",
		delete:     "Erase a profile",
	},
	addSetFlags: func(flags *pflag.FlagSet) {
		for _, name := range profileFiles {
			flags.String(name, "", "the `file` to serve as "+name+"; /dev/null removes it")
		}
	},
	readSetFlags: readProfileFiles,

	header: []string{"NAME"},
	row:    func(p *profile) []string { return []string{p.Name} },
	items:  (*musterv1.ListBootProfilesResponse).GetBootProfiles,

	get: func(ctx context.Context, s *session, name string) (*profile, error) {
		return s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: name})
	},
	list: func(ctx context.Context, s *session, pageToken string) (*musterv1.ListBootProfilesResponse, error) {
		return s.ListBootProfiles(ctx, &musterv1.ListBootProfilesRequest{PageToken: pageToken})
	},
	put: func(ctx context.Context, s *session, name string, p *profile, dryRun bool) (*profile, error) {
		req := &musterv1.PutBootProfileRequest{Ref: name, Profile: p, Etag: p.Etag, ValidateOnly: dryRun}
		return s.PutBootProfile(ctx, req)
	},
	delete: func(ctx context.Context, s *session, name string, dryRun bool) (*profile, error) {
		return s.DeleteBootProfile(ctx, &musterv1.DeleteBootProfileRequest{Ref: name, ValidateOnly: dryRun})
	},
}

var profileFiles = []string{"user-data", "vendor-data", "network-config"}

// profileLimit is the size of the largest request that the daemon takes.
var profileLimit = bounded.Limit{Bytes: 1 << 20, Advice: "have the machine fetch the large parts from a web server"}

// readProfileFiles reads the files that the flags name, and returns an edit that puts them into a profile.
func readProfileFiles(flags *pflag.FlagSet) (func(*profile), error) {
	given := map[string]string{}
	for _, name := range profileFiles {
		if !flags.Changed(name) {
			continue
		}
		path := flags.Lookup(name).Value.String()
		data, err := profileLimit.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if !utf8.Valid(data) {
			return nil, fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", path)
		}
		given[name] = string(data)
	}
	if len(given) == 0 {
		return nil, errors.New("nothing to set; give --user-data, --vendor-data or --network-config")
	}
	return func(p *profile) {
		files := map[string]*string{"user-data": &p.UserData, "vendor-data": &p.VendorData, "network-config": &p.NetworkConfig}
		for name, content := range given {
			*files[name] = content
		}
	}, nil
}
