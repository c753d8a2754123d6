package power

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxSwitchesAtOnce limits the calls that wait for a BMC.
const maxSwitchesAtOnce = 32

// A powerAction is one of the flags that switch a machine.
type powerAction struct {
	flag, usage string
	request     musterv1.SetPowerRequest_Action
	result      musterv1.Power_State
	// verb and outcome are as in "This will switch on" and "instance/n1 switched on".
	verb, outcome string
}

var powerActions = []*powerAction{
	{"on", "switch the machines on", musterv1.SetPowerRequest_ON, musterv1.Power_ON, "switch on", "switched on"},
	{"shutdown", "ask their operating systems to shut down", musterv1.SetPowerRequest_SHUTDOWN, musterv1.Power_OFF, "shut down", "shut down"},
	{"off", "cut their power", musterv1.SetPowerRequest_OFF, musterv1.Power_OFF, "cut the power of", "switched off"},
	{"cycle", "cut their power, and switch them on again", musterv1.SetPowerRequest_CYCLE, musterv1.Power_ON, "power-cycle", "power-cycled"},
	{"reboot", "shut them down, and switch them on again", musterv1.SetPowerRequest_REBOOT, musterv1.Power_ON, "reboot", "rebooted"},
}

// A powerSwitch is the part of muster power that switches machines.
type powerSwitch struct {
	// action is nil unless the command is to switch.
	action             *powerAction
	networkBoot, force bool
	stagger, timeout   time.Duration
}

func newPowerSwitch(cmd *cobra.Command) *powerSwitch {
	sw, flags := new(powerSwitch), cmd.Flags()
	for _, action := range powerActions {
		flags.Bool(action.flag, false, action.usage)
	}
	flags.BoolVar(&sw.networkBoot, "network-boot", false, "with --on, --cycle or --reboot: reinstall from the network, which erases the disk")
	flags.BoolVar(&sw.force, "force", false, "switch a machine even if it may have work on it, or its record or BMC has no UUID")
	flags.DurationVar(&sw.stagger, "stagger", 5*time.Second, "the time between two starts, which spares the power supply")
	flags.DurationVar(&sw.timeout, "timeout", 5*time.Minute, "how long to wait for each machine's result; 20m with --reboot")
	return sw
}

func (sw *powerSwitch) readFlags(flags *pflag.FlagSet) error {
	for _, action := range powerActions {
		given, _ := flags.GetBool(action.flag)
		if given && (sw.action != nil || flags.Changed("report")) {
			return errors.New("give only one of --on, --shutdown, --off, --cycle, --reboot and --report")
		} else if given {
			sw.action = action
		}
	}
	if sw.action != nil && sw.action.request == musterv1.SetPowerRequest_REBOOT && !flags.Changed("timeout") {
		sw.timeout = 20 * time.Minute // the daemon gives the shutdown 15
	}
	switch {
	case sw.action == nil && slices.ContainsFunc([]string{"network-boot", "force", "stagger", "timeout"}, flags.Changed):
		return errors.New("say what to do: --on, --shutdown, --off, --cycle or --reboot")
	case sw.networkBoot && !sw.starts():
		return errors.New("--network-boot needs --on, --cycle or --reboot")
	case sw.stagger < 0 || sw.timeout < 0:
		return errors.New("--stagger and --timeout cannot be negative")
	default:
		return nil
	}
}

func (sw *powerSwitch) starts() bool {
	return sw.action != nil && sw.action.result == musterv1.Power_ON
}

// A switchResult has either a response or an error, or neither if its machine was not tried.
type switchResult struct {
	record   *musterv1.Instance
	response *musterv1.SetPowerResponse
	err      error
}

func (sw *powerSwitch) run(ctx context.Context, r request) error {
	asksAbout := func(machines int) bool { return machines > output.FewMachines || r.Ask && machines > 0 }
	if !r.DryRun && r.MayAsk() && asksAbout(len(r.targets)) {
		done := r.Progress("Asking the BMCs")
		preview := impactOfSwitching(sw.switchAll(ctx, r.Session, r.targets, true, func(switchResult) {}))
		done()
		if asksAbout(int(preview.Machines)) {
			if err := r.Confirm(ctx, r.Session, sw.action.verb, preview); err != nil {
				return err
			}
		}
	}

	done := r.Progress("Waiting for the BMCs")
	results := sw.switchAll(ctx, r.Session, r.targets, r.DryRun, func(one switchResult) { sw.printResult(r.Session, one, r.DryRun) })
	done()
	switched := impactOfSwitching(results)
	if r.DryRun {
		r.NoteAtEnd(output.ImpactLines("It would "+sw.action.verb, switched)...)
	} else if switched.Machines > output.FewMachines {
		r.NoteAtEnd(output.ImpactLines("Switched", switched)...)
	}
	return r.reportSwitched(results)
}

// switchAll goes on if the daemon refuses one machine, and tries no more after any other error.
// It calls finished for one result at a time.
func (sw *powerSwitch) switchAll(
	ctx context.Context, s *session.Session, targets []*musterv1.Instance, dryRun bool, finished func(switchResult),
) []switchResult {
	results := make([]switchResult, len(targets))
	goingOn, stop := context.WithCancel(ctx)
	defer stop()
	var printing sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(maxSwitchesAtOnce)
	for i, in := range targets {
		results[i].record = in
		began, sentNothing := make(chan struct{}), make(chan struct{})
		calls.Go(func() error {
			close(began)
			if goingOn.Err() != nil {
				return nil
			}
			r := &results[i]
			if !dryRun && len(targets) > 1 {
				printing.Lock()
				s.Note(fmt.Sprintf("Switching %s (%d of %d)", in.Name, i+1, len(targets)))
				printing.Unlock()
			}
			r.response, r.err = sw.switchOne(ctx, s, in, dryRun)
			if session.IsAboutOneRecord(r.err) || r.response.GetUnchanged() {
				close(sentNothing)
			} else if r.err != nil && unfinishedCommand(r.err) == nil {
				stop()
			}
			printing.Lock()
			defer printing.Unlock()
			finished(*r)
			return nil
		})
		<-began
		if sw.starts() && !dryRun && i < len(targets)-1 {
			select {
			case <-time.After(sw.stagger):
			case <-sentNothing:
			case <-goingOn.Done():
			}
		}
	}
	_ = calls.Wait() // the errors are in the results
	return results
}

// switchOne sends the command once. If the daemon has stopped waiting for the result, it asks for that until the timeout.
func (sw *powerSwitch) switchOne(ctx context.Context, s *session.Session, in *musterv1.Instance, dryRun bool) (*musterv1.SetPowerResponse, error) {
	waiting, cancel := context.WithTimeout(ctx, sw.timeout)
	defer cancel()
	response, err := s.SetPower(ctx, &musterv1.SetPowerRequest{
		Ref: in.Id, Etag: in.Etag, Action: sw.action.request, NetworkBoot: sw.networkBoot, Force: sw.force, ValidateOnly: dryRun,
		Timeout: durationpb.New(sw.timeout),
	})
	sent := unfinishedCommand(err)
	for sent != nil {
		select {
		case <-time.After(2 * time.Second):
		case <-waiting.Done():
			return nil, err
		}
		checked, _ := s.CheckPower(waiting, &musterv1.CheckPowerRequest{Ref: in.Id, Wait: true})
		switch latest := checked.GetCommand(); {
		case latest == nil:
		case latest.Id != sent.Id:
			return nil, status.Errorf(codes.Aborted, "%s got another command, from %s, before this one's result was seen", in.Name, latest.Actor)
		case latest.State == musterv1.PowerCommand_FAILED:
			return nil, status.Error(codes.FailedPrecondition, latest.Problem)
		case latest.State == musterv1.PowerCommand_DONE:
			return &musterv1.SetPowerResponse{Id: in.Id, Name: in.Name, Power: checked.Power, Command: latest}, nil
		}
	}
	return response, err
}

// unfinishedCommand returns nil unless an error says that a command is still under way.
func unfinishedCommand(err error) *musterv1.PowerCommand {
	for _, detail := range status.Convert(err).Details() {
		if command, ok := detail.(*musterv1.PowerCommand); ok {
			return command
		}
	}
	return nil
}

func impactOfSwitching(results []switchResult) *musterv1.Impact {
	var switched []*musterv1.Instance
	var refused int32
	for _, r := range results {
		if r.err != nil {
			refused++
		} else if r.response != nil && !r.response.Unchanged {
			switched = append(switched, r.record)
		}
	}
	im := output.ImpactOn(switched)
	im.Refused = refused
	return im
}

func (sw *powerSwitch) printResult(s *session.Session, r switchResult, dryRun bool) {
	if r.err != nil || s.ForPrograms() {
		return
	}
	outcome := sw.action.outcome
	if r.response.Unchanged {
		outcome = "is already " + strings.ToLower(sw.action.result.String())
	}
	_ = s.PrintOutcome("instance", r.response, outcome, dryRun) // go on even if printing fails
}

// reportSwitched prints the responses for a program, and fails if a machine was refused or not tried.
func (r request) reportSwitched(results []switchResult) error {
	var responses []*musterv1.SetPowerResponse
	var problems []error
	var untried []string
	for _, one := range results {
		switch {
		case one.err != nil:
			problems = append(problems, r.DescribeErrorOf(one.record.Name, one.err))
		case one.response == nil:
			untried = append(untried, one.record.Name)
		default:
			responses = append(responses, one.response)
		}
	}
	if len(untried) > 0 {
		problems = append(problems, errors.New("not tried: "+words.FirstN(untried)))
	}
	if r.ForPrograms() && len(responses) > 0 {
		problems = slices.Insert(problems, 0, output.PrintMessages(r.Printer, responses, r.oneName))
	}
	return errors.Join(problems...)
}
