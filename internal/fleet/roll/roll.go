// Package roll takes machines out of service a few at a time, does one action to each, and puts it back.
//
// A roll moves only inside a client's call of Advance. Each step is decided from one snapshot, and stored in the same commit
// as what it does: the start of a maintenance, the claim of a power command, or the end of a maintenance. So the client, a
// shim or a daemon may stop at any point, and no machine is done twice or missed.
//
// Backups leave rolls out, because a stale one would do its machines again. In the store:
//
//	roll-plans  name → a musterv1.Roll with what never changes: the action, and the machines in their order
//	rolls       name → its progress, as JSON
package roll

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Kind is that of a roll's items in the change log.
const Kind = "roll"

// The buckets.
const (
	Bucket     store.Bucket = "rolls"
	PlanBucket store.Bucket = edit.RollPlanBucket
)

const (
	// A client's calls are noted once in seenInterval. A roll without one for abandonedAfter has no client.
	seenInterval, abandonedAfter = time.Minute, 3 * time.Minute
	// These three keep a roll's progress within one commit on etcd.
	maxJobs, maxNotes, maxText = 250, 20, 1200
)

var (
	plans      = edit.RollPlans
	progresses = ledger.Map[*progress]{Bucket: Bucket, Decode: func(value []byte) (*progress, error) {
		p := new(progress)
		return p, json.Unmarshal(value, p)
	}}
)

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{plans.Schema(), progresses.Schema()}

// A Service answers the requests about rolls.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	Edits  edit.Service
	Power  *power.Service
}

// A storedState is all that is stored of a machine that has no job.
type storedState = byte

const (
	waiting storedState = 'w'
	taken   storedState = 'j'
	done    storedState = 'd'
	// These two have been put back.
	blocked         storedState = 'b'
	needsPermission storedState = 'p'
	// The others are skipped.
	inMaintenance storedState = 'm'
	cordoned      storedState = 'c'
	parked        storedState = 's'
	withoutNode   storedState = 'n'
	unmanaged     storedState = 'u'
	gone          storedState = 'g'
)

var whySkipped = map[storedState]string{
	inMaintenance: "it was in somebody else's maintenance",
	cordoned:      "somebody else had cordoned its Node",
	parked:        "it was a parked spare of a pool",
	withoutNode:   "it had no Node",
	unmanaged:     "the shim did not manage its Node; see muster nodes",
	gone:          "it was not active, or had left its cluster",
}

func isLeft(m storedState) bool {
	return m == waiting || m == taken || m == blocked || m == needsPermission
}

// A phase is how far a taken machine has come.
type phase string

const (
	draining  phase = "draining"
	acting    phase = "acting"
	returning phase = "returning"
	// releasing lasts from the end of the maintenance until the Node is uncordoned.
	releasing phase = "releasing"
)

// A job is the work on one machine that the roll has taken.
type job struct {
	Phase phase `json:"phase"`
	// Since is when the time for the phase began.
	Since          time.Time `json:"since"`
	Taken          time.Time `json:"taken"`
	IsControlPlane bool      `json:"isControlPlane,omitempty"`
	// HasActed is set once the action has begun. BootID is the Node's at that moment, and Command is the power command's id.
	HasActed bool   `json:"hasActed,omitempty"`
	BootID   string `json:"bootId,omitempty"`
	Command  string `json:"command,omitempty"`
	// HasRun is set once the client's command has succeeded.
	HasRun bool `json:"hasRun,omitempty"`
	// Problem says why the latest try to act was refused. Tries counts the refusals in a row that were not about the drain.
	Problem string    `json:"problem,omitempty"`
	Tries   int       `json:"tries,omitempty"`
	NextTry time.Time `json:"nextTry,omitzero"`
	// Failure is set until somebody starts the roll again.
	Failure string `json:"failure,omitempty"`
}

// limits are the settings that may change when a roll is started again.
type limits struct {
	MaxUnavailable      int           `json:"maxUnavailable"`
	DrainTimeout        time.Duration `json:"drainTimeout"`
	Timeout             time.Duration `json:"timeout"`
	DeleteUnmanagedPods bool          `json:"deleteUnmanagedPods,omitempty"`
	DeleteEmptydirData  bool          `json:"deleteEmptydirData,omitempty"`
	NoReboot            bool          `json:"noReboot,omitempty"`
}

func (l limits) drain() *musterv1.Drain {
	return &musterv1.Drain{DeleteUnmanagedPods: l.DeleteUnmanagedPods, DeleteEmptydirData: l.DeleteEmptydirData}
}

// progress is what changes of a roll. It knows a machine by its place in the plan. One that a snapshot holds is never changed.
type progress struct {
	limits
	Clusters []string `json:"clusters"`
	// Runner is random, and names the client that may advance the roll. Seen is about when it last did.
	Runner   string    `json:"runner"`
	Seen     time.Time `json:"seen"`
	Actor    string    `json:"actor"`
	Reason   string    `json:"reason,omitempty"`
	IsPaused bool      `json:"isPaused,omitempty"`
	// Stuck says why waiting cannot help the machines that are left.
	Stuck  string        `json:"stuck,omitempty"`
	States []storedState `json:"marks"`
	Jobs   map[int]job   `json:"hands"`
	// Notes says of a few machines why they were put back. LastPutBack is the latest such machine.
	Notes       map[int]string `json:"notes"`
	LastPutBack int            `json:"lastPutBack,omitempty"`
	PutBackTime time.Time      `json:"putBackTime,omitzero"`
	// Spent is how long the machines that are done have taken, all together.
	Spent time.Duration `json:"spent,omitempty"`
}

func (p *progress) clone() *progress {
	c := *p
	c.States, c.Jobs, c.Notes = slices.Clone(p.States), maps.Clone(p.Jobs), maps.Clone(p.Notes)
	return &c
}

func (p *progress) put(tx *changelog.Tx, name string) {
	value, _ := json.Marshal(p) // it has no value that can fail
	tx.Write(store.Op{Bucket: Bucket, Key: name, Value: value})
}

func remove(tx *changelog.Tx, name string) {
	tx.Write(store.Op{Bucket: Bucket, Key: name}, store.Op{Bucket: PlanBucket, Key: name})
}

// isVisibleTo hides a roll from a confined caller, unless all its machines are in that caller's cluster.
func (p *progress) isVisibleTo(caller auth.Caller) bool {
	return !slices.ContainsFunc(p.Clusters, func(cluster string) bool { return !caller.Owns(cluster) })
}

// failed returns the machines that have failed, in order.
func (p *progress) failed() []int {
	return slices.DeleteFunc(p.takenMachines(), func(i int) bool { return p.Jobs[i].Failure == "" })
}

// takenMachines returns the taken machines, in order, including those that have failed.
func (p *progress) takenMachines() []int { return slices.Sorted(maps.Keys(p.Jobs)) }

func (p *progress) isAbandoned(now time.Time) bool { return now.Sub(p.Seen).Abs() > abandonedAfter }

func (p *progress) state(now time.Time) musterv1.Roll_State {
	failed := len(p.failed())
	isBusy := len(p.Jobs) > failed
	switch {
	case !slices.ContainsFunc(p.States, isLeft):
		return musterv1.Roll_DONE
	case isBusy && !p.isAbandoned(now):
		return musterv1.Roll_RUNNING
	case failed > 0 || p.Stuck != "":
		return musterv1.Roll_FAILED
	case p.IsPaused || p.isAbandoned(now):
		return musterv1.Roll_PAUSED
	default:
		return musterv1.Roll_RUNNING
	}
}

// restartClocks gives each machine its whole time again. Time in which nobody advanced the roll must not count against it.
func (p *progress) restartClocks(now time.Time) {
	for i, j := range p.Jobs {
		if j.Failure == "" {
			j.Since = now
			p.Jobs[i] = j
		}
	}
}
