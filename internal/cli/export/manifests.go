package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/manifest"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const formatManifests output.Format = "manifests"

// printManifests prints nothing unless it has read everything.
func printManifests(ctx context.Context, s *session.Session, f selection.Filters) (err error) {
	var all []proto.Message
	if len(f) == 0 || len(f) == 1 && f["cluster"] != "" {
		all, err = otherResources(ctx, s, record.Fold(f["cluster"]))
		if err != nil {
			return fmt.Errorf("%w; to export only machines, add --state active", s.DescribeError(err))
		}
	}
	isProfile := func(m proto.Message) bool { _, ok := m.(*musterv1.BootProfile); return ok }
	if slices.ContainsFunc(all, isProfile) { // its files may hold secrets
		if err := s.MakePrivate(); err != nil {
			return err
		}
	}
	var pending []string
	sources := map[string]bool{}
	for in, err := range selection.List(ctx, s, f) {
		switch {
		case err != nil:
			return err
		case in.State == record.Pending:
			pending = append(pending, in.Name)
		default:
			all, sources[in.Source] = append(all, declared(in)), true
		}
	}
	if len(all) == 0 {
		return errors.New("there is nothing to export")
	}
	if len(pending) > 0 {
		s.WarnAtEnd("left out, because they are pending: " + words.FirstN(pending))
	}
	delete(sources, "")
	if len(sources) > 0 {
		s.NoteAtEnd("note: an apply with another --source takes machines over from these sources: " +
			words.FirstN(slices.Sorted(maps.Keys(sources))))
	}
	text, err := manifest.Export(all)
	if err == nil {
		_, err = s.Exact.Write(text)
	}
	return err
}

// declared removes what people on call and the machine itself look after. A manifest would otherwise keep putting it back.
func declared(in *musterv1.Instance) *musterv1.Instance {
	in.Maintenance = nil
	if in.State == record.Active {
		in.State = 0
	}
	if h := in.Hardware; h != nil {
		h.SystemUuid = ""
		if hasEnrolled := h.Facts != nil; hasEnrolled || proto.Size(h) == 0 {
			in.Hardware = nil
		}
	}
	return in
}

// otherResources returns those of one cluster, or all if that is empty.
func otherResources(ctx context.Context, s *session.Session, cluster string) (all []proto.Message, _ error) {
	subnets, subnetsErr := session.AllPages(ctx, s.ListSubnets, new(musterv1.ListSubnetsRequest))
	profiles, profilesErr := session.AllPages(ctx, s.ListBootProfiles, new(musterv1.ListBootProfilesRequest))
	pools, poolsErr := session.AllPages(ctx, s.ListMachinePools, new(musterv1.ListMachinePoolsRequest))
	addressPools, err := session.AllPages(ctx, s.ListAddressPools, new(musterv1.ListAddressPoolsRequest))
	if err := cmp.Or(subnetsErr, profilesErr, poolsErr, err); err != nil {
		return nil, err
	}
	add := func(resource proto.Message, of string) {
		if cluster == "" || of == cluster {
			all = append(all, resource)
		}
	}
	for _, subnet := range subnets.Subnets {
		add(subnet, subnet.Cluster)
	}
	for _, summary := range profiles.BootProfiles {
		whole, err := s.GetBootProfile(ctx, &musterv1.GetBootProfileRequest{Ref: summary.Name})
		if err != nil {
			return nil, err
		}
		add(whole, whole.Cluster)
	}
	for _, pool := range pools.MachinePools {
		add(pool, pool.Cluster)
	}
	for _, pool := range addressPools.AddressPools {
		add(pool, "")
	}
	return all, nil
}
