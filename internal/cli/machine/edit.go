package machine

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An edit is a command that is one call of EditInstances.
type edit struct {
	*write.Options
	filters selection.Filters
	cmd     *cobra.Command
	// showsChanges prints the old and new values, as a dry run does.
	showsChanges bool
}

func newEdit(cmd *cobra.Command) edit {
	return edit{Options: write.AddFlags(cmd), filters: selection.Filters{}, cmd: cmd}
}

// command completes a command whose request is always the same.
func (e edit) command(req *musterv1.EditInstancesRequest, outcome string) *cobra.Command {
	return session.Command(e.cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		return e.run(ctx, s, refs, req, outcome)
	})
}

// run adds the machines and the flags to a request that has an action, and sends it.
// outcome follows the name of each machine that is changed, as in "instance/n1 retired".
func (e edit) run(ctx context.Context, s *session.Session, refs []string, req *musterv1.EditInstancesRequest, outcome string) error {
	_, err := e.send(ctx, s, refs, req, outcome)
	return err
}

// send is run, and also returns the results.
func (e edit) send(ctx context.Context, s *session.Session, refs []string, req *musterv1.EditInstancesRequest, outcome string,
) ([]*musterv1.EditResult, error) {
	if err := e.filters.Check(refs); err != nil {
		return nil, err
	}
	req.Refs, req.Force, req.WithRecords = refs, e.Force, s.ForPrograms()
	if len(refs) == 0 {
		req.Filter = e.filters.Request()
	}
	answer, err := write.Send(ctx, s, e.Options, func(validateOnly bool, confirm string) (*musterv1.EditInstancesResponse, error) {
		defer s.Progress("The daemon is working on the change")()
		req.ValidateOnly, req.Confirm = validateOnly, confirm
		// The answer has a result for each machine, and no pages.
		return s.EditInstances(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	})
	if err != nil {
		return nil, err
	}

	var records []*musterv1.Instance
	var problems []error
	for _, r := range answer.Results {
		if r.Outcome == musterv1.EditResult_REFUSED {
			problems = append(problems, fmt.Errorf("%s: %s", r.Name, r.Refusal))
			continue
		}
		records = append(records, r.Instance)
		e.printResult(s, r, outcome)
	}
	if s.ForPrograms() && len(records) > 0 {
		problems = append(problems, s.PrintRecords(records, len(refs) == 1))
	}
	return answer.Results, errors.Join(problems...)
}

// printResult prints the old and new values of a dry run as a note, so that the output has one line for each machine.
func (e edit) printResult(s *session.Session, r *musterv1.EditResult, outcome string) {
	if r.Outcome == musterv1.EditResult_UNCHANGED {
		outcome = "unchanged"
	}
	if !s.ForPrograms() {
		_ = s.PrintOutcome("instance", r, outcome, e.DryRun) // the notes matter even if printing fails
	}
	s.NoteWarning(r)
	if (e.DryRun || e.showsChanges) && len(r.Changes) > 0 {
		s.Note("  " + r.Name + ": " + output.ChangesText(r.Changes))
	}
}
