// Package selection finds the machines that a command is about: by name, by another identifier, or by filters.
package selection

import (
	"context"
	"errors"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Find returns the records that are named, or else those that the filters match.
// It fails if any name is wrong, so that a command stops before it has changed anything.
func Find(ctx context.Context, s *session.Session, refs []string, f Filters) ([]*musterv1.Instance, error) {
	switch {
	case len(refs) > 0 && len(f) > 0:
		return nil, errors.New("give names or filters, not both")
	case len(refs) > 0:
		return FindEach(ctx, s, refs, Get)
	case len(f) == 0:
		return nil, errors.New("name the machines, or give a filter; see --help")
	}
	var all []*musterv1.Instance
	for in, err := range List(ctx, s, f) {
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

// Get takes only an id or a name, as every write does.
func Get(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error) {
	return s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
}

// FindEach returns the record of each ref, without duplicates, and reports every ref that is wrong.
func FindEach(
	ctx context.Context, s *session.Session, refs []string, find func(context.Context, *session.Session, string) (*musterv1.Instance, error),
) (all []*musterv1.Instance, _ error) {
	seen := map[string]bool{}
	var problems []error
	for _, ref := range refs {
		in, err := find(ctx, s, ref)
		switch {
		case session.IsAboutOneRecord(err):
			problems = append(problems, s.DescribeError(err))
		case err != nil:
			return nil, err
		case !seen[in.Id]:
			seen[in.Id] = true
			all = append(all, in)
		}
	}
	return all, errors.Join(problems...)
}

// LookUp returns the records of some ids or names, for a summary. It leaves out those that it cannot read.
func LookUp(ctx context.Context, s *session.Session, refs []string) map[string]*musterv1.Instance {
	// Beyond this many, one listing is faster than a call for each.
	const mostCalls = 100
	found := map[string]*musterv1.Instance{}
	if len(refs) <= mostCalls {
		for _, ref := range refs {
			found[ref], _ = Get(ctx, s, ref)
		}
		return found
	}
	for _, ref := range refs {
		found[ref] = nil
	}
	for in, err := range List(ctx, s, Filters{"state": "all"}) {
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
