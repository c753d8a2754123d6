// Package reinstall has the command that asks for machines to be erased and installed again.
package reinstall

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster reinstall.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reinstall NAME|ID...",
		Short: "Have machines erased and installed again at their next network boot",
		Long: `It restarts nothing. It is refused for a machine that has a Node, unless that is in
maintenance, and drained or not Ready. On a terminal it always asks first. In a script,
a filter or more than one name needs --yes.`,
		Example: `  muster reinstall r12-n07 --reason 'new disk'
  muster reinstall --rack r12 --install failed --yes
  muster reinstall r12-n07 --cancel`,
	}
	o, filters := write.AddFlags(cmd), selection.Filters{}
	o.AddForceFlag("erase a machine even if it may have work on it")
	cancel := cmd.Flags().Bool("cancel", false, "take the request back, and count the machine as installed, even a new one")
	filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		targets, err := selection.Find(ctx, s, refs, filters)
		if err != nil {
			return err
		}
		r := &request{Session: s, Options: o, cmd: cmd, oneName: len(refs) == 1, isCancel: *cancel}
		if r.isCancel {
			err = r.cancel(ctx, targets)
		} else {
			err = r.run(ctx, targets)
		}
		return errors.Join(append(r.refusals, err)...)
	})
}

// A request is one run of the command. A reinstall is not a change of records, so it takes a call for each machine.
type request struct {
	*session.Session
	*write.Options
	cmd      *cobra.Command
	oneName  bool
	isCancel bool
	// refusals has an error for each machine that the daemon has refused. The others go on.
	refusals []error
}

func (r *request) run(ctx context.Context, targets []*musterv1.Instance) error {
	const outcome = "will be installed at its next network boot"
	allowed, err := r.sendEach(ctx, targets, true)
	if err != nil || len(allowed) == 0 {
		return err
	}
	if r.DryRun {
		r.NoteAtEnd(r.previewLines("It would", allowed)...)
		return r.PrintOutcomes(allowed, r.oneName, outcome, true)
	}
	r.Note(r.previewLines("This will", allowed)...)
	if r.MayAsk() {
		err = output.Ask(ctx, r.cmd)
	} else if !r.Yes && !r.oneName {
		err = errors.New("nothing was changed, because erasing machines that a filter or several names select " +
			"needs a confirmation; check it with --dry-run, and then give --yes")
	}
	if err != nil {
		return err
	}

	wanted, err := r.sendEach(ctx, allowed, false)
	if len(wanted) == 0 {
		return err
	}
	if err != nil {
		err = fmt.Errorf("%w; only the machines shown above were changed", r.DescribeError(err))
	}
	r.NoteAtEnd(howToBoot(wanted)...)
	return errors.Join(err, r.PrintOutcomes(wanted, r.oneName, outcome, false))
}

// cancel asks nothing, because it erases nothing and may be in a race with a boot.
func (r *request) cancel(ctx context.Context, targets []*musterv1.Instance) error {
	cancelled, err := r.sendEach(ctx, targets, r.DryRun)
	return errors.Join(err, r.PrintOutcomes(cancelled, r.oneName, "will get no installer", r.DryRun))
}

// sendEach returns the machines that the daemon has accepted. It stops at an error that is not about one record.
// A machine whose record has changed since it was read is refused.
func (r *request) sendEach(ctx context.Context, machines []*musterv1.Instance, isPreview bool) (accepted []*musterv1.Instance, _ error) {
	defer r.Progress("Waiting for the daemon")()
	for _, in := range machines {
		answer, err := r.ReinstallInstance(ctx, &musterv1.ReinstallInstanceRequest{
			Ref: in.Id, Etag: in.Etag, Force: r.Force, Cancel: r.isCancel, ValidateOnly: isPreview,
		})
		switch {
		case err == nil:
			accepted = append(accepted, answer)
		case session.IsAboutOneRecord(err):
			r.refusals = append(r.refusals, r.DescribeErrorOf(in.Name, err))
		default:
			return accepted, err
		}
	}
	return accepted, nil
}

func (r *request) previewLines(opening string, allowed []*musterv1.Instance) []string {
	impact := output.ImpactOn(allowed)
	impact.Refused = int32(len(r.refusals))
	for _, in := range allowed {
		if in.GetNodeStatus() == "ready" {
			impact.Running++
		}
	}
	return append(output.ImpactLines(opening+" reinstall", impact),
		"The next network boot erases the disk of "+words.FirstN(namesOf(allowed))+".")
}

// howToBoot names the machines and repeats no filter, which may match other machines by now.
func howToBoot(machines []*musterv1.Instance) []string {
	names := "NAME..."
	if len(machines) <= output.FewMachines {
		names = strings.Join(namesOf(machines), " ")
	}
	return []string{"Nothing was restarted. Boot from the network by hand, or run: muster power " + names + " --cycle --network-boot"}
}

func namesOf(machines []*musterv1.Instance) (names []string) {
	for _, in := range machines {
		names = append(names, in.Name)
	}
	return names
}
