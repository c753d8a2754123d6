package client

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// knownToEveryDaemon are the fields of a request for a list that the first release had.
var knownToEveryDaemon = []string{"pageSize", "pageToken", "cluster", "zone", "rack", "state", "labelSelector"}

// checkFiltersApplied fails if the daemon has ignored a filter. Its answer then has records that were not asked for.
func checkFiltersApplied(req *musterv1.ListInstancesRequest, page *musterv1.ListInstancesResponse) error {
	fields := req.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		name := fields.Get(i).JSONName()
		applied := slices.Contains(knownToEveryDaemon, name) || slices.Contains(page.AppliedFilters, name)
		if applied || !req.ProtoReflect().Has(fields.Get(i)) {
			continue
		}
		if name == "q" {
			return status.Error(codes.Unimplemented, "the daemon is too old to search for text; upgrade it")
		}
		return status.Errorf(codes.Unimplemented, "the daemon is too old to filter by %s; upgrade it", name)
	}
	return nil
}
