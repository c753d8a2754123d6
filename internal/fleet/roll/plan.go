package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// maxPlanBytes keeps a plan within one commit on etcd.
	maxPlanBytes = 800 << 10
	// No further BMC is asked after askLimit, which leaves time to answer within the minute that a request has.
	askLimit      = 30 * time.Second
	maxBMCsAtOnce = 128
	controlPlane  = "control plane"
)

// planRoll fixes the machines of a new roll and their order, and refuses it if one of them could not be done.
// The notes of its draft are only for the answer.
func (s Service) planRoll(ctx context.Context, snapshot *ledger.Snapshot, caller auth.Caller, given *musterv1.Roll) (*draft, error) {
	d := s.newDraft(snapshot, caller)
	records, err := s.selectMachines(snapshot, caller, given)
	if err != nil {
		return nil, err
	}
	d.plan = &musterv1.Roll{
		Name: cmp.Or(given.Name, newName(given.Action, d.now)), Action: given.Action, By: given.By,
		Filter: given.Filter, Refs: slices.Sorted(slices.Values(given.Refs)), CreateTime: timestamppb.New(d.now),
	}
	d.progress = &progress{limits: defaultLimits(given.Action).with(given), Hands: map[int]hand{}, Notes: map[int]string{}}
	d.addMachines(records)
	if proto.Size(d.plan) > maxPlanBytes {
		return nil, refusal.New(refusal.Invalid, "%d machines are too many for one roll; make one for each cluster or zone", len(records))
	}
	if !slices.ContainsFunc(d.Marks, isLeft) {
		return nil, refusal.New(refusal.WrongState, "the roll would skip every machine, such as %s: %s",
			d.plan.Machines[0].Name, whySkipped[d.Marks[0]])
	}
	if err := s.checkMachines(d, caller); err != nil {
		return nil, err
	}
	if given.Action == musterv1.Roll_RUN {
		d.noteMissingIPs()
		return d, nil
	}
	return d, s.askBMCs(ctx, d, caller)
}

func (d *draft) noteMissingIPs() {
	isInternal := func(a *musterv1.Address) bool { return a.Type == "InternalIP" }
	for i, m := range d.Marks {
		if isLeft(m) && !slices.ContainsFunc(d.recordOf(i).Addresses, isInternal) {
			d.Notes[i] = "it has no InternalIP, so MUSTER_IP is empty"
		}
	}
}

func (s Service) selectMachines(snapshot *ledger.Snapshot, caller auth.Caller, given *musterv1.Roll) (found []*inventory.Record, err error) {
	if given.Filter != nil {
		found, err = s.Edits.Search.Select(snapshot, caller, given.Filter)
		found = slices.DeleteFunc(found, func(r *inventory.Record) bool { return !caller.Owns(r.Cluster) })
		if err == nil && len(found) == 0 {
			err = refusal.OfField(refusal.NotFound, "filter", "no machine matches; try it with muster list")
		}
		return found, err
	}
	switch {
	case len(given.Refs) == 0 && given.Name != "":
		return nil, refusal.New(refusal.NotFound, "there is no roll %s to go on with; "+
			"see muster roll list, or name the machines of a new one, or give a filter", given.Name)
	case len(given.Refs) == 0:
		return nil, refusal.New(refusal.Invalid, "name the machines, or give a filter")
	}
	isFound := map[string]bool{}
	for _, ref := range given.Refs {
		r, err := inventory.IndexOf(snapshot).Lookup(caller, ref)
		if err != nil {
			return nil, err
		}
		if err := caller.CheckOwns(r.Name, r.Cluster); err != nil {
			return nil, err
		}
		if !isFound[r.Id] {
			found, isFound[r.Id] = append(found, r), true
		}
	}
	return found, nil
}

func (d *draft) addMachines(records []*inventory.Record) {
	var workers, last []*musterv1.Roll_Machine
	for _, r := range records {
		m := &musterv1.Roll_Machine{Id: r.Id, Name: r.Name, Cluster: r.Cluster, Group: groupOf(r, d.plan.By)}
		if d.isControlPlane(r) {
			m.Group = controlPlane
			last = append(last, m)
		} else {
			workers = append(workers, m)
		}
		if !slices.Contains(d.Clusters, r.Cluster) {
			d.Clusters = append(d.Clusters, r.Cluster)
		}
	}
	slices.SortStableFunc(workers, func(a, b *musterv1.Roll_Machine) int { return cmp.Compare(a.Group, b.Group) })
	d.plan.Machines = slices.Concat(workers, last)
	holders := d.holders()
	for i, m := range d.plan.Machines {
		first := waiting
		if holders[m.Id] == "" {
			first = cmp.Or(d.skipMark(d.recordOf(i)), waiting)
		}
		d.Marks = append(d.Marks, first)
	}
}

func groupOf(r *inventory.Record, by string) string {
	switch {
	case by == "zone":
		return "zone " + cmp.Or(r.Zone, "<none>")
	case by == "rack" && r.Zone != "": // two zones may each have a rack of this name
		return fmt.Sprintf("zone %s, rack %s", r.Zone, cmp.Or(r.Rack, "<none>"))
	case by == "rack":
		return "rack " + cmp.Or(r.Rack, "<none>")
	default:
		return ""
	}
}

// checkMachines makes the checks that need no BMC.
func (s Service) checkMachines(d *draft, caller auth.Caller) error {
	problems := make([]error, len(d.Marks))
	for i, m := range d.Marks {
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
	problems, began := make([]error, len(d.Marks)), time.Now()
	var calls errgroup.Group
	calls.SetLimit(maxBMCsAtOnce)
	holders := d.holders()
	for i, m := range d.plan.Machines {
		switch {
		case !isLeft(d.Marks[i]):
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
