// Package pool has the rules of machine pools, which let a cluster's autoscaler switch machines on and off.
//
// Switching off a machine that has work on it is the worst thing that muster can do. So no stored state switches
// anything by itself, and no loop of the daemon does. Scale and Release only note what the autoscaler wants. A command
// is sent only inside Advance, which the shim calls with what it has just seen of the member's Node. An old backup, an
// empty store or a dead shim therefore switches nothing.
//
// The target size is not stored either: it is the count of the members that are starting or serving.
//
// In the store:
//
//	machine-pools: name → MachinePool
//	pool-states:   name → stored.Pool
//	pool-members:  a record's id → stored.Member
package pool

import (
	"log/slog"
	"time"

	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Table has the pools' definitions.
var Table = &table.Table[*musterv1.MachinePool]{
	Bucket: "machine-pools", States: poolStates.Bucket, Noun: "machine pool", Command: "muster pool",
	CheckPut: checkPut, CheckDelete: checkDelete,
}

// The states are kept apart from the definitions and the records, so that they move no etag.
var (
	poolStates   = table.NewRows[*stored.Pool]("pool-states")
	memberStates = table.NewRows[*stored.Member](inventory.MemberStates)
)

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{Table.Schema(), poolStates.Schema(), memberStates.Schema()}

// The states of a member.
const (
	unclassified = musterv1.PoolStatus_STATE_UNSPECIFIED
	spare        = musterv1.PoolStatus_SPARE
	starting     = musterv1.PoolStatus_STARTING
	serving      = musterv1.PoolStatus_SERVING
	stopping     = musterv1.PoolStatus_STOPPING
	failed       = musterv1.PoolStatus_FAILED
)

const (
	// maxAtOnce is how many members one call may start or release. More would not fit in one commit on etcd.
	maxAtOnce = 100
	// maxFailures is how many starts in a row may fail. It keeps a bad join token from switching on a whole rack.
	maxFailures = 3
	// A pool may stop budgetSize members in any budgetWindow.
	budgetSize, budgetWindow = 10, 10 * time.Minute
)

// A Service is safe for concurrent use.
type Service struct {
	Ledger *ledger.Ledger
	Prober *bmc.Prober
	Log    *slog.Logger
	Now    func() time.Time
	// BootID is that of the machine on which this replica runs.
	BootID string
}
