// Package address is the one ledger of the addresses that Services of type LoadBalancer have, in every cluster.
//
// A cluster is the truth about what it uses. So the daemon records any address that a shim finds in a Service's status,
// even if something else has it too, and reports that as a conflict. It never tells a shim to clear a status.
//
// A shim sends the facts of one Service at a time. The daemon then claims the addresses that the Service has, chooses
// any that it lacks, and releases those that it has given up, all in one commit.
//
// Only addresses that are or were in use are stored, so the size of a pool costs nothing:
//
//	address-pools:       name → AddressPool
//	address-pool-states: name → stored.AddressPool
//	addresses:           an IP, as text → stored.Address
//	address-rounds:      "rounds" → stored.Rounds
//	address-claimants:   cluster → stored.Claimant
package address

import (
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Table has the pools' definitions.
var Table = &table.Table[*musterv1.AddressPool]{
	Bucket: "address-pools", States: poolStates.Bucket, Noun: "address pool", Command: "muster address-pool",
	Sees: func(caller auth.Caller, p *musterv1.AddressPool) bool {
		return !caller.IsConfined() || slices.ContainsFunc(caller.Clusters, func(cluster string) bool { return isOpenTo(p, cluster) })
	},
}

// The checks read Table, so they cannot be in its initialiser.
func init() { Table.CheckPut, Table.CheckDelete = checkPut, checkDelete }

// poolStates is kept apart from the definitions, so that a pause moves no etag.
var poolStates = table.NewRows[*stored.AddressPool]("address-pool-states")

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{
	Table.Schema(), poolStates.Schema(), {Bucket: addressBucket, New: newIndex}, {Bucket: roundsBucket, New: newRounds}, claimants.Schema(),
}

// Kind is the kind of an address's items in the change log.
const Kind = "address"

const (
	// forgetAfter is how long a released address is remembered. It is also the longest hold.
	forgetAfter = 30 * 24 * time.Hour
	// maxServices is how many Services one cluster may have addresses for.
	maxServices = 20_000
	// maxUses is how many Services of one cluster may share an address.
	maxUses = 100
)

// A Service answers the requests of AddressService and AllocationService. It is safe for concurrent use.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
}
