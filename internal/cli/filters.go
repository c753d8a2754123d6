package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// filters holds list's filters by flag name, for each one that was given.
type filters map[string]string

func (f filters) addFlags(flags *pflag.FlagSet) {
	for _, name := range []string{"cluster", "zone", "rack"} {
		flags.Func(name, "only machines in this `"+name+"`", f.setter(name))
	}
	flags.Func("state", "only machines in these `states`: pending, active, retired or all", f.setter("state"))
	f.addSelectorFlag(flags)
}

func (f filters) addSelectorFlag(flags *pflag.FlagSet) {
	flags.FuncP("selector", "l", "only machines whose labels match this `selector`", f.setter("selector"))
}

// setter refuses an empty value: an unset shell variable must not select every machine.
func (f filters) setter(name string) func(string) error {
	return func(value string) error {
		switch {
		case strings.TrimSpace(value) == "":
			return errors.New("a filter cannot be empty")
		case f[name] == "":
			f[name] = value
		case name == "state" || name == "selector":
			f[name] += "," + value
		default:
			return fmt.Errorf("give only one %s", name)
		}
		return nil
	}
}

// listRecords fetches the records that the filters match, a page at a time.
func (s *session) listRecords(ctx context.Context, f filters) listing {
	req := &musterv1.ListInstancesRequest{
		Cluster: f["cluster"], Zone: f["zone"], Rack: f["rack"], LabelSelector: f["selector"], PageSize: 5000,
	}
	states := strings.ReplaceAll(strings.ToUpper(f["state"]), "ALL", "PENDING,ACTIVE,RETIRED")
	if states != "" {
		for name := range strings.SplitSeq(states, ",") { // the daemon refuses an unknown or empty one
			req.State = append(req.State, musterv1.Instance_State(musterv1.Instance_State_value[name]))
		}
	}
	return s.Instances(ctx, req)
}

// findRecords returns the records that are named, or else those that the filters match.
// It fails if any name is wrong, so that a command stops before it has changed anything.
func (s *session) findRecords(ctx context.Context, refs []string, f filters) ([]*musterv1.Instance, error) {
	switch {
	case len(refs) > 0 && len(f) > 0:
		return nil, errors.New("give names or filters, not both")
	case len(refs) > 0:
		return s.findByName(ctx, refs)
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

func (s *session) findByName(ctx context.Context, refs []string) (all []*musterv1.Instance, _ error) {
	seen := map[string]bool{}
	var problems []error
	for _, ref := range refs {
		in, err := s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref})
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
