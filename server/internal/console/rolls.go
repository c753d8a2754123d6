package console

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/roll"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// rollStates is in the order of the list.
var rollStates = []musterv1.Roll_State{musterv1.Roll_FAILED, musterv1.Roll_PAUSED, musterv1.Roll_RUNNING, musterv1.Roll_DONE}

func rollBadge(state musterv1.Roll_State) statusBadge {
	return map[musterv1.Roll_State]statusBadge{
		musterv1.Roll_FAILED: bad("Failed"), musterv1.Roll_PAUSED: waiting("Paused"),
		musterv1.Roll_RUNNING: busy("Running"), musterv1.Roll_DONE: good("Done"),
	}[state]
}

// A stage is what a roll's page counts a machine as. stages is in the order of that page's rows.
var (
	stageFailed, stageInProgress, stageWaiting = bad("failed"), busy("in progress"), absent("waiting")
	stageDone, stageSkipped                    = good("done"), waiting("skipped")
	stages                                     = []statusBadge{stageFailed, stageInProgress, stageWaiting, stageDone, stageSkipped}
)

func stageOf(state musterv1.Roll_Machine_State) statusBadge {
	switch state {
	case musterv1.Roll_Machine_FAILED:
		return stageFailed
	case musterv1.Roll_Machine_WAITING:
		return stageWaiting
	case musterv1.Roll_Machine_DONE:
		return stageDone
	case musterv1.Roll_Machine_SKIPPED:
		return stageSkipped
	default:
		return stageInProgress
	}
}

func rollMachineBadge(m *musterv1.Roll_Machine) statusBadge {
	badge := stageOf(m.State)
	badge.Label = word(m.State)
	return badge
}

func countStages(r *musterv1.Roll) (counts map[statusBadge]int, total int32) {
	counts = map[statusBadge]int{}
	for state, count := range r.Counts {
		counts[stageOf(musterv1.Roll_Machine_State(musterv1.Roll_Machine_State_value[state]))] += int(count)
		total += count
	}
	return counts, total
}

func rollBar(r *musterv1.Roll) bar {
	counts, total := countStages(r)
	part := func(stage statusBadge) tally {
		return tally{stage, counts[stage], listLink("rolls/"+url.PathEscape(r.Name), "stage", stage.Label)}
	}
	return barOf(total, part(stageDone), part(stageSkipped), part(stageFailed), part(stageInProgress), part(stageWaiting))
}

// rollCommand is empty unless a roll has stopped.
func rollCommand(r *musterv1.Roll) string {
	if r.State != musterv1.Roll_PAUSED && r.State != musterv1.Roll_FAILED {
		return ""
	}
	return roll.CommandOf(r)
}

// HasRolls reports whether the menu needs that entry.
func (pr *pageRequest) HasRolls() bool {
	list, _ := probe[*musterv1.ListRollsResponse](pr, new(musterv1.ListRollsRequest))
	return len(list.GetRolls()) > 0
}

func (pr *pageRequest) showRolls() error {
	const rollsPerPage = 20
	list, err := call[*musterv1.ListRollsResponse](pr, new(musterv1.ListRollsRequest))
	if err != nil {
		return err
	}
	slices.SortStableFunc(list.Rolls, func(a, b *musterv1.Roll) int {
		byState := slices.Index(rollStates, a.State) - slices.Index(rollStates, b.State)
		return cmp.Or(byState, b.CreateTime.AsTime().Compare(a.CreateTime.AsTime()))
	})
	return pr.render(page{Name: "rolls", Title: "Rolls", Live: true, Data: pageOf(pr, list.Rolls, rollsPerPage)})
}

func (pr *pageRequest) showRoll() error {
	r, err := call[*musterv1.Roll](pr, &musterv1.GetRollRequest{Ref: pr.r.PathValue("ref")})
	if err != nil {
		return err
	}
	var machines []*musterv1.Roll_Machine
	only := pr.Value("stage")
	for _, stage := range stages {
		for _, m := range r.Machines {
			if stageOf(m.State) == stage && (only == "" || only == stage.Label) {
				machines = append(machines, m)
			}
		}
	}
	return pr.render(page{Name: "roll", Title: r.Name, Section: "rolls", Live: true, Data: struct {
		Roll     *musterv1.Roll
		Machines rowsOfPage[*musterv1.Roll_Machine]
	}{r, pageOf(pr, machines, rowsPerPage)}})
}

// rollsHolding returns, by the roll's name, a machine's entry in each roll that is working or has failed on it.
func (pr *pageRequest) rollsHolding(id string) (map[string]*musterv1.Roll_Machine, error) {
	list, err := call[*musterv1.ListRollsResponse](pr, new(musterv1.ListRollsRequest))
	if err != nil {
		return nil, err
	}
	held := map[string]*musterv1.Roll_Machine{}
	for _, listed := range list.Rolls {
		if counts, _ := countStages(listed); counts[stageInProgress]+counts[stageFailed] == 0 {
			continue
		}
		r, err := call[*musterv1.Roll](pr, &musterv1.GetRollRequest{Ref: listed.Name})
		if err != nil && !isRefusal(err) { // it may have just been deleted
			return nil, err
		}
		for _, m := range r.GetMachines() {
			if stage := stageOf(m.State); m.Id == id && (stage == stageInProgress || stage == stageFailed) {
				held[r.Name] = m
			}
		}
	}
	return held, nil
}
