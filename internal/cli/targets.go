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
		flags.Func(name, "only instances in this `"+name+"`", f.setter(name))
	}
	flags.Func("state", "only instances in these `states`: pending, active, retired or all", f.setter("state"))
	f.addSelectorFlag(flags)
}

func (f filters) addSelectorFlag(flags *pflag.FlagSet) {
	flags.FuncP("selector", "l", "only instances whose labels match this `selector`", f.setter("selector"))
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

// matching fetches the records that the filters match, a page at a time.
func (s *session) matching(ctx context.Context, f filters) listing {
	req := &musterv1.ListInstancesRequest{Cluster: f["cluster"], Zone: f["zone"], Rack: f["rack"], LabelSelector: f["selector"], PageSize: 5000}
	states := strings.ReplaceAll(strings.ToUpper(f["state"]), "ALL", "PENDING,ACTIVE,RETIRED")
	if states != "" {
		for name := range strings.SplitSeq(states, ",") { // the daemon refuses an unknown or empty one
			req.State = append(req.State, musterv1.Instance_State(musterv1.Instance_State_value[name]))
		}
	}
	return s.Instances(ctx, req)
}

func (s *session) list(ctx context.Context, f filters) (all []*musterv1.Instance, err error) {
	for in, err := range s.matching(ctx, f) {
		if err != nil {
			return nil, err
		}
		all = append(all, in)
	}
	return all, nil
}

// targets returns the records that are named, or else those that the filters
// match. One wrong name fails them all, before anything is changed.
func (s *session) targets(ctx context.Context, refs []string, f filters) (all []*musterv1.Instance, err error) {
	switch {
	case len(refs) > 0 && len(f) > 0:
		return nil, errors.New("give names or filters, not both")
	case len(f) > 0:
		if all, err = s.list(ctx, f); err == nil && len(all) == 0 {
			err = errors.New("no instance matches the filters")
		}
		return all, err
	case len(refs) == 0:
		return nil, errors.New("name the instances, or give a filter; see --help")
	}
	seen := map[string]bool{}
	var problems []error
	for _, ref := range refs {
		switch in, err := s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: ref}); {
		case refused(err):
			problems = append(problems, s.describeError(err))
		case err != nil:
			return nil, err
		case !seen[in.Id]:
			all, seen[in.Id] = append(all, in), true
		}
	}
	return all, errors.Join(problems...)
}

// refused reports whether an error is about one record, so that others may fare better.
func refused(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition:
		return true
	default:
		return false
	}
}

// A batch is a command that changes records one after another.
type batch struct {
	filters filters
	dryRun  *bool
}

func newBatch(flags *pflag.FlagSet) *batch {
	return &batch{filters: filters{}, dryRun: addDryRunFlag(flags)}
}

func addDryRunFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("dry-run", false, "check and show the change, but do not make it")
}

// A change returns the new record, and a word for what happened to it.
type change func(old *musterv1.Instance) (_ *musterv1.Instance, outcome string, _ error)

func (b *batch) run(ctx context.Context, s *session, refs []string, do change) error {
	targets, err := s.targets(ctx, refs, b.filters)
	if err != nil {
		return err
	}
	var done []*musterv1.Instance
	var problems []error
	for i, old := range targets {
		in, outcome, err := do(old)
		if err == nil {
			done = append(done, in)
			if !s.forPrograms() {
				_ = s.printOutcome("instance", in, outcome, *b.dryRun) // a failure to print must not stop the changes half way
			}
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, s.describeError(err)))
		if !refused(err) {
			if left := len(targets) - i - 1; left > 0 {
				problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			}
			break
		}
	}
	if s.forPrograms() && len(done) > 0 {
		problems = append(problems, s.printRecords(done, len(refs) == 1))
	}
	return errors.Join(problems...)
}

// outcome returns word if a write did anything.
func outcome(old, in *musterv1.Instance, word string) string {
	if in.GetEtag() == old.Etag {
		return "unchanged"
	}
	return word
}
