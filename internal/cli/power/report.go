package power

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// report records a state that the user knows. It goes on if the daemon refuses one machine.
func (r request) report(ctx context.Context, state string) error {
	if r.Ask && r.MayAsk() && !r.DryRun {
		if err := r.Confirm(ctx, r.Session, "change", impactOn(r.targets)); err != nil {
			return err
		}
	}
	var reported []*musterv1.Instance
	var problems []error
	for i, old := range r.targets {
		// The daemon refuses an unknown state.
		in, err := r.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: selection.PowerState(state), ValidateOnly: r.DryRun})
		if err == nil {
			reported = append(reported, in)
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, r.DescribeError(err)))
		if left := len(r.targets) - i - 1; left > 0 && !session.IsAboutOneRecord(err) {
			problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			break
		}
	}
	if r.ForPrograms() && len(reported) > 0 {
		return errors.Join(append(problems, r.PrintRecords(reported, r.oneName))...)
	}
	for _, in := range reported {
		problems = append(problems, r.PrintOutcome("instance", in, "reported "+strings.ToLower(state), r.DryRun))
	}
	return errors.Join(problems...)
}
