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
	if err := f.Check(refs); err != nil {
		return nil, err
	}
	if len(refs) > 0 {
		return FindEach(ctx, s, refs, get)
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

// get takes only an id or a name, as every write does.
func get(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error) {
	return s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
}

type finder = func(ctx context.Context, s *session.Session, ref string) (*musterv1.Instance, error)

// FindEach returns the record of each ref, without duplicates, and reports every ref that is wrong.
func FindEach(ctx context.Context, s *session.Session, refs []string, find finder) (all []*musterv1.Instance, _ error) {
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
