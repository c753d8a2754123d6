// Package install decides what a booting machine gets, so that it is installed once, and only when somebody has asked for it.
//
// Somebody asks by creating or approving a record, or with a reinstall. The request ends for good when the machine has a
// Node, says that it is done, runs out of time, or comes back from retirement. No loop does that: the state follows from
// the store, the Nodes' reports and the clock, in View.progressOf.
//
// A backup cannot know which of its open installations have finished since. So each request belongs to an era, and a
// restore begins a new one. A record of the first formats has no era, and counts as installed.
//
// In the store:
//
//	installations      the record's id → an installation, as JSON
//	installation-era   "era"           → the number of restores, in decimal
//	refused-enrolments a slot's number → a refusedEnrolment, as JSON
//
// A machine that has never booted has no installation stored. Its record's InstallEra says whether it is wanted.
package install

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// The states.
const (
	Wanted     = musterv1.Install_WANTED
	Installing = musterv1.Install_INSTALLING
	Installed  = musterv1.Install_INSTALLED
	Failed     = musterv1.Install_FAILED
)

// An installation is all that is stored of one machine. One that a snapshot holds is never changed.
type installation struct {
	progress
	// Began is when the machine last began an installation. That ends every Pass from before.
	Began time.Time `json:"began,omitzero"`
	// Refusal says why the machine's latest request got nothing, if that needs somebody's attention.
	Refusal  string        `json:"refusal,omitempty"`
	Requests []seenRequest `json:"requests,omitempty"`
}

// progress is how far one request to install a machine has come.
type progress struct {
	State   musterv1.Install_State `json:"state,omitempty"`
	Since   time.Time              `json:"since,omitzero"`
	Problem string                 `json:"problem,omitempty"`
	Era     uint32                 `json:"era,omitempty"`
	// ID is random. The machine's credential has it, and so opens no later installation.
	ID string `json:"id,omitempty"`
	// Deadline is zero while the machine may wait for ever.
	Deadline time.Time `json:"deadline,omitzero"`
	// IsReinstall is set if somebody has asked by name. IsEveryBoot is set if a profile for machines without a disk has.
	IsReinstall bool `json:"isReinstall,omitempty"`
	IsEveryBoot bool `json:"isEveryBoot,omitempty"`
	// IsForced is set for a reinstall with force.
	IsForced bool `json:"isForced,omitempty"`
	// HasOldSystem is set from a reinstall's request until its installer has shown that it runs.
	HasOldSystem bool `json:"hasOldSystem,omitempty"`
	// Before is the state that a reinstall has found.
	Before musterv1.Install_State `json:"before,omitempty"`
	// Scripts counts how often the machine has had its iPXE script.
	Scripts     int       `json:"scripts,omitempty"`
	HasUserData bool      `json:"hasUserData,omitempty"`
	OldNodes    []oldNode `json:"oldNodes,omitempty"`
	// IsUncordoned is set if an old Node has been given work again since the installation began.
	IsUncordoned bool `json:"isUncordoned,omitempty"`
	// JoinAsked and JoinExpiry are set once the profile has needed a join token, and Join once the shim has given it.
	JoinAsked  time.Time    `json:"joinAsked,omitzero"`
	JoinExpiry time.Time    `json:"joinExpiry,omitzero"`
	Join       *render.Join `json:"join,omitempty"`
	// JoinCluster is the cluster whose shim has given Join.
	JoinCluster string `json:"joinCluster,omitempty"`
}

func (p progress) isOpen() bool { return p.State == Wanted || p.State == Installing }

// ended keeps nothing secret.
func (p progress) ended(state musterv1.Install_State, at time.Time, problem string) progress {
	return progress{State: state, Since: at, Problem: problem, ID: p.ID, OldNodes: p.OldNodes}
}

var installations = ledger.Map[*installation]{Bucket: inventory.Installations, Decode: decodeJSON[installation]}

func decodeJSON[T any](value []byte) (*T, error) {
	row := new(T)
	return row, json.Unmarshal(value, row)
}

var restores = ledger.Map[uint64]{Bucket: "installation-era", Decode: func(value []byte) (uint64, error) {
	return strconv.ParseUint(string(value), 10, 31)
}}

const eraKey = "era"

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{installations.Schema(), restores.Schema(), refusedEnrolments.Schema()}

func storedOf(s *ledger.Snapshot, id string) installation {
	if stored := installations.Get(s, id); stored != nil {
		return *stored
	}
	return installation{}
}

func opOf(id string, i installation) store.Op {
	value, _ := json.Marshal(i) // it has no value that can fail
	return store.Op{Bucket: installations.Bucket, Key: id, Value: value}
}

func put(tx *changelog.Tx, id string, i installation) { tx.Write(opOf(id, i)) }

// Kind is that of an installation's items in the change log.
const Kind = "installation"

// itemOf is a step of a machine's installation, for the change log.
func itemOf(r *inventory.Record, action string, changes ...*musterv1.FieldChange) *musterv1.ChangeItem {
	return &musterv1.ChangeItem{Kind: Kind, Action: action, Name: r.Name, Id: r.Id, Cluster: r.Cluster, Changes: changes}
}

func log(tx *changelog.Tx, r *inventory.Record, action string, changes ...*musterv1.FieldChange) {
	tx.Log(itemOf(r, action, changes...))
}

func eraOf(s *ledger.Snapshot) uint32 { return uint32(restores.Get(s, eraKey)) + 1 }

// EndAll returns what a restore must add to a backup, so that none of its open installations goes on.
func EndAll(backup *ledger.Snapshot) []store.Op {
	return []store.Op{{Bucket: restores.Bucket, Key: eraKey, Value: strconv.AppendUint(nil, uint64(eraOf(backup)), 10)}}
}

// EraAfter returns the InstallEra that an edit leaves its record with. It is zero if anything suggests that the machine has
// a system on its disk. That includes a seed, which runs again when a database has been lost.
func EraAfter(s *ledger.Snapshot, caller auth.Caller, e inventory.Edit, hasNode bool) uint32 {
	switch {
	case e.Next == nil || e.Next.Pool != "" || hasNode || e.IsInstalled || e.EndsInstallation():
		return 0
	case e.Old == nil && (caller.Seeding || !e.IsNew):
		return 0
	case e.Old == nil || e.Old.State == record.Pending && e.Next.State == record.Active:
		return eraOf(s)
	case e.Old.ProviderId != e.Next.ProviderId:
		return 0
	default:
		return e.Old.InstallEra
	}
}
