package cli

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// findRecords returns the records that are named, or else those that the filters match.
// It fails if any name is wrong, so that a command stops before it has changed anything.
func (s *session) findRecords(ctx context.Context, refs []string, f filters) ([]*musterv1.Instance, error) {
	switch {
	case len(refs) > 0 && len(f) > 0:
		return nil, errors.New("give names or filters, not both")
	case len(refs) > 0:
		return s.findEach(ctx, refs, s.getRecord)
	case len(f) == 0:
		return nil, errors.New("name the machines, or give a filter; see --help")
	}
	var all []*musterv1.Instance
	for in, err := range s.listRecords(ctx, f) {
		if err != nil {
			return nil, err
		}
		all = append(all, in)
	}
	if len(all) == 0 {
		return nil, errors.New("no machine matches the filters")
	}
	return all, nil
}

// getRecord takes only an id or a name, as every write does.
func (s *session) getRecord(ctx context.Context, ref string) (*musterv1.Instance, error) {
	return s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
}

// findEach returns the record of each ref, without duplicates, and reports every ref that is wrong.
func (s *session) findEach(
	ctx context.Context, refs []string, find func(context.Context, string) (*musterv1.Instance, error),
) (all []*musterv1.Instance, _ error) {
	seen := map[string]bool{}
	var problems []error
	for _, ref := range refs {
		in, err := find(ctx, ref)
		switch {
		case isAboutOneRecord(err):
			problems = append(problems, s.describeError(err))
		case err != nil:
			return nil, err
		case !seen[in.Id]:
			seen[in.Id] = true
			all = append(all, in)
		}
	}
	return all, errors.Join(problems...)
}

// isAboutOneRecord reports whether the daemon has refused only this record, so that it is worth trying the others.
func isAboutOneRecord(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition:
		return true
	default:
		return false
	}
}

// lookUp returns the records of some ids or names, for a summary. It leaves out those that it cannot read.
func (s *session) lookUp(ctx context.Context, refs []string) map[string]*musterv1.Instance {
	// Beyond this many, one listing is faster than a call for each.
	const mostCalls = 100
	found := map[string]*musterv1.Instance{}
	if len(refs) <= mostCalls {
		for _, ref := range refs {
			found[ref], _ = s.getRecord(ctx, ref)
		}
		return found
	}
	for _, ref := range refs {
		found[ref] = nil
	}
	for in, err := range s.listRecords(ctx, filters{"state": "all"}) {
		if err != nil {
			break
		}
		for _, ref := range []string{in.Id, in.Name} {
			if earlier, wanted := found[ref]; wanted && (earlier == nil || in.State != musterv1.Instance_RETIRED) {
				found[ref] = in
			}
		}
	}
	return found
}
