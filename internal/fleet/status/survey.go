package status

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A survey is one caller's look at the fleet.
type survey struct {
	*musterv1.ListClustersResponse
	// machines counts the records that are not retired.
	machines map[machine]int32
	// silence says of each cluster that should report whether it is silent.
	silence map[string]bool
	byKind  map[*kind][]*musterv1.Attention
	// poolOf names the machine pool or address pool that an item is about.
	poolOf       map[*musterv1.Attention]string
	machinePools []*musterv1.MachinePool
}

func (s Service) survey(snapshot *ledger.Snapshot, caller auth.Caller) *survey {
	reports, pools := nodes.NewView(snapshot, caller, s.Now()), s.Pools.View(snapshot, caller)
	installs := install.NewView(snapshot, caller, s.Now())
	found := &survey{
		ListClustersResponse: s.count(snapshot, caller), silence: reports.Silence(),
		machines: map[machine]int32{}, byKind: map[*kind][]*musterv1.Attention{},
		poolOf: map[*musterv1.Attention]string{}, machinePools: pools.All(),
	}
	failing, hasFailingBMC, hasBlockedDrain := s.Prober.Failing(), namesByCluster{}, namesByCluster{}
	for e := range inventory.IndexOf(snapshot).Unsorted() {
		if e.Live() && caller.Sees(e.Cluster) {
			node, n := reports.StatusOfEntry(e)
			if failing[e.ID] && e.Active() {
				hasFailingBMC.add(e)
			}
			if node == nodes.Ready && n.Drain.GetBlocked() && e.Record().Maintenance.GetDrain() != nil {
				hasBlockedDrain.add(e)
			}
			installState, problem := installs.StateOf(e)
			found.machines[machine{e.Cluster, e.Active(), e.InMaintenance, node, pools.StateOf(e), installState, problem != ""}]++
		}
	}
	for _, k := range kinds {
		if k.hasMachine != nil {
			found.addMachines(k)
		}
	}
	found.addNamed(drainsBlocked, hasBlockedDrain, "muster describe NAME")
	found.addNamed(bmcsFailing, hasFailingBMC, "muster power NAME")
	for _, c := range found.Clusters {
		if caller.Owns(c.Name) {
			found.addCluster(c)
		}
	}
	for _, p := range found.machinePools {
		found.addMachinePool(p)
	}
	for _, r := range roll.AllStopped(snapshot, caller, s.Now()) {
		found.addRoll(r)
	}
	for _, p := range found.AddressPools {
		conflicts := p.Status.Conflicts
		if caller.IsConfined() && conflicts > 0 {
			conflicts = address.CountConflicts(snapshot, caller, p.Name)
		}
		found.addAddressPool(p, conflicts)
	}
	for _, source := range found.Sources {
		found.addSource(source, s.Now())
	}
	if count := token.CountSuspended(snapshot); !caller.IsConfined() {
		found.add(tokensSuspended, &musterv1.Attention{
			Count: count, Message: words.Count(count, "token") + " suspended by a restore",
			Detail: "an admin must revoke those that were revoked after the backup, and run muster token resume for the others",
		})
	}
	return found
}

func (s *survey) items() (all []*musterv1.Attention) {
	for _, k := range kinds {
		all = append(all, s.byKind[k]...)
	}
	return all
}

// add leaves out an item that counts nothing.
func (s *survey) add(k *kind, item *musterv1.Attention) {
	if item.Count > 0 {
		item.Kind, item.Severity, item.List = k.name, k.severity, k.list
		s.byKind[k] = append(s.byKind[k], item)
	}
}

func (s *survey) addForPool(k *kind, pool string, item *musterv1.Attention) {
	s.poolOf[item] = pool
	s.add(k, item)
}

// addCount adds the item for one cluster's machines or Nodes.
func (s *survey) addCount(k *kind, cluster string, count int32, noun string) {
	scope := "withoutCluster=true"
	if cluster != "" {
		scope = "cluster=" + url.QueryEscape(cluster)
	}
	s.add(k, &musterv1.Attention{
		Cluster: cluster, Count: count, Message: words.Count(count, noun) + " " + k.what, Filter: scope + "&" + k.filter,
	})
}

// addMachines counts a machine in the cluster that its record names, as a list's filter does.
func (s *survey) addMachines(k *kind) {
	byCluster := map[string]int32{}
	for m, count := range s.machines {
		if k.hasMachine(m) {
			byCluster[m.cluster] += count
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
		s.addCount(k, cluster, byCluster[cluster], "machine")
	}
}

type namesByCluster map[string][]string

func (n namesByCluster) add(e *inventory.Entry) { n[e.Cluster] = append(n[e.Cluster], e.Name) }

// addNamed is for machines that no filter selects, so its items name them. command says more about one.
func (s *survey) addNamed(k *kind, names namesByCluster, command string) {
	for _, cluster := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[cluster])
		count := int32(len(names[cluster]))
		s.add(k, &musterv1.Attention{
			Cluster: cluster, Count: count, Message: words.Count(count, "machine") + " " + k.what,
			Detail: words.FirstN(names[cluster]) + "; " + command + " says why",
		})
	}
}

func (s *survey) addCluster(c *musterv1.Cluster) {
	for _, k := range kinds {
		if k.countNodes != nil {
			s.addCount(k, c.Name, k.countNodes(c), "Node")
		}
	}
	unknown := s.byKind[machinesUnknown]
	switch {
	case s.silence[c.Name]:
		message := "the cluster " + cmp.Or(c.Name, "without a name") + " is silent"
		s.add(clusterSilent, &musterv1.Attention{Cluster: c.Name, Count: 1, Message: message, Detail: c.Problem})
	case c.Name == "" && len(unknown) > 0 && unknown[0].Cluster == "":
		unknown[0].Detail = c.Problem // no silent cluster explains the machines that have none
	}
}

func (s *survey) addMachinePool(p *musterv1.MachinePool) {
	item := &musterv1.Attention{Cluster: p.Cluster, Count: 1}
	switch {
	case p.Paused:
		item.Message = "the machine pool " + p.Name + " is paused"
		item.Detail = "it switches no machine on or off; run muster pool resume " + p.Name
		s.addForPool(machinePoolPaused, p.Name, item)
	case p.Status.Halted:
		item.Message = "the machine pool " + p.Name + " has halted"
		item.Detail = "several starts in a row have failed; find the cause, and then run muster pool resume " + p.Name
		s.addForPool(machinePoolHalted, p.Name, item)
	}
}

func (s *survey) addRoll(r roll.Stopped) {
	k, what := rollPaused, " is paused"
	if r.HasFailed {
		k, what = rollFailed, " has failed"
	}
	s.add(k, &musterv1.Attention{Cluster: r.Cluster, Count: 1, Message: "the roll " + r.Name + what, Detail: r.Detail})
}

func (s *survey) addAddressPool(p *musterv1.AddressPool, conflicts int32) {
	s.addForPool(addressConflicts, p.Name, &musterv1.Attention{
		Count: conflicts, Message: words.Count(conflicts, "address conflict") + " in the pool " + p.Name,
		Filter: "pool=" + url.QueryEscape(p.Name) + "&conflicts=true",
	})
	for _, u := range p.Status.Usage {
		if u.Free <= u.Size/10 {
			s.addForPool(addressPoolNearlyFull, p.Name, &musterv1.Attention{
				Count: 1, Message: "the address pool " + p.Name + " is nearly full",
				Detail: fmt.Sprintf("it has %.0f of %.0f IPv%d addresses free", u.Free, u.Size, u.Family),
			})
			break
		}
	}
	if p.Paused {
		s.addForPool(addressPoolPaused, p.Name, &musterv1.Attention{
			Count: 1, Message: "the address pool " + p.Name + " is paused",
			Detail: "it hands out no address; run muster address-pool resume " + p.Name,
		})
	} else if late := p.Status.AwaitedClusters; len(late) > 0 {
		s.addForPool(addressPoolPaused, p.Name, &musterv1.Attention{
			Count: 1, Message: "the address pool " + p.Name + " waits for the addresses in use in " + words.FirstN(late),
			Detail: "it hands out no address; turn on loadBalancers there, and read the log of muster-ccm. If the cluster is to have " +
				"no Services, take it out of the pool, or for a pool of all clusters run muster address release --force --cluster " + late[0],
		})
	}
}

func (s *survey) addSource(source *musterv1.Source, now time.Time) {
	lastImport := source.LastImportTime.AsTime()
	if source.Overdue {
		s.add(sourceOverdue, &musterv1.Attention{
			Count: 1, Message: "the source " + source.Name + " is overdue",
			Detail: "its last successful import was at " + lastImport.Format(time.RFC3339) + "; its log says why",
		})
	}
	// A source that has no machines and no longer imports has been given up, and must not be listed for ever.
	if source.Machines > 0 || now.Sub(lastImport) < 24*time.Hour {
		s.add(sourceRowsLeftOut, &musterv1.Attention{
			Count: source.Invalid, Message: words.Count(source.Invalid, "row") + " that the source " + source.Name + " left out",
			Detail: "the report or log of its last import says why",
		})
	}
}
