package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// No further BMC is asked after askLimit, which leaves time to answer within the minute that a request has.
	askLimit      = 30 * time.Second
	maxBMCsAtOnce = 128
)

// checkMachines makes the checks that need no BMC.
func (s Service) checkMachines(d *draft, caller auth.Caller) error {
	problems := make([]error, len(d.States))
	for i, m := range d.States {
		if isLeft(m) {
			problems[i] = s.checkMachine(d, caller, d.recordOf(i))
		}
	}
	return d.refuseFor(problems)
}

func (s Service) checkMachine(d *draft, caller auth.Caller, r *inventory.Record) error {
	if why := d.whyCannotDrain(r); why != "" {
		return errors.New(why)
	}
	if d.plan.Action == musterv1.Roll_RUN {
		return nil
	}
	if why := s.Power.WhyCannotRestart(d.snapshot, caller, r.Instance); why != "" {
		return errors.New(why)
	}
	if d.plan.Action == musterv1.Roll_REINSTALL {
		return cmp.Or(d.installs.CheckClusterSurvives(r), install.CheckProfile(d.snapshot, r))
	}
	return nil
}

// whyCannotDrain is about the machine's cluster and its shim.
func (d *draft) whyCannotDrain(r *inventory.Record) string {
	status, n := d.nodes.StatusOf(r.Instance)
	switch {
	case r.Cluster == "":
		return "it has no cluster, so no report says whether its Node is drained; set one with muster set NAME --cluster CLUSTER"
	case status == nodes.Unknown:
		return fmt.Sprintf("the cluster %s is silent, so nothing is known of its Nodes; see muster status", r.Cluster)
	case status == nodes.Ready && n.GetBootId() == "" && !d.NoReboot:
		return "its Node reports no boot id, so nothing would show that it has restarted"
	default:
		return d.nodes.WhyCannotDrain(r.Instance)
	}
}

// askBMCs notes the machines that it has had no time for. The power command makes the same checks in their turn.
func (s Service) askBMCs(ctx context.Context, d *draft, caller auth.Caller) error {
	guard := power.Guard{Records: d.records, Prober: s.Power.Prober, Caller: caller}
	problems, began := make([]error, len(d.States)), time.Now()
	var calls errgroup.Group
	calls.SetLimit(maxBMCsAtOnce)
	holders := d.holders()
	for i, m := range d.plan.Machines {
		switch {
		case !isLeft(d.States[i]):
		case time.Since(began) > askLimit || holders[m.Id] != "": // the other roll may be using the BMC
			d.Notes[i] = "its BMC is checked only in its turn"
		default:
			calls.Go(func() error {
				problems[i] = askBMC(ctx, guard, d.recordOf(i).Instance)
				return ctx.Err()
			})
		}
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	return d.refuseFor(problems)
}

func askBMC(ctx context.Context, guard power.Guard, in *musterv1.Instance) error {
	connection, err := guard.Prober.Connect(ctx, in)
	if err != nil {
		return power.OfBMC(err)
	}
	defer connection.Close()
	if why := connection.Reading.WhyNoShutdown; why != "" {
		return fmt.Errorf("its BMC: %s; restart it from its operating system, with muster roll run", why)
	}
	return guard.CheckReading(in, connection.Reading)
}

// refuseFor takes a problem or nil for each machine, and gives one line to the machines that have the same.
func (d *draft) refuseFor(problems []error) error {
	const maxLines = 10
	var texts []string
	names, count := map[string][]string{}, 0
	for i, problem := range problems {
		if problem == nil {
			continue
		}
		text := problem.Error()
		if names[text] == nil {
			texts = append(texts, text)
		}
		names[text] = append(names[text], d.plan.Machines[i].Name)
		count++
	}
	if count == 0 {
		return nil
	}
	message := fmt.Sprintf("nothing was changed, because the roll could not do %s", words.Count(count, "machine"))
	for _, text := range texts[:min(len(texts), maxLines)] {
		message += fmt.Sprintf("\n%s: %s", words.FirstN(names[text]), text)
	}
	return refusal.New(refusal.WrongState, "%s", message)
}
