package edit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/smbios"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// WarningOf says what is wrong with one record although it may be stored, or returns nil.
func WarningOf(s *ledger.Snapshot, caller auth.Caller, in *musterv1.Instance) *string {
	return cmp.Or(address.Warning(s, caller, in), profile.Warning(s, in))
}

// warnings are about the changes of existing records. Each format has one %s, for the machines' names.
var warnings = []struct {
	format  string
	applies func(*Plan, *Step) bool
}{
	{"force overrides the guard for these, whose Nodes may freeze, stay behind or be deleted: %s",
		func(_ *Plan, s *Step) bool { return s.harm != nil }},
	{"a NoExecute taint evicts every pod that does not tolerate it from the Nodes of these: %s",
		func(_ *Plan, s *Step) bool { return s.hasNode && evicts(s.Old.Instance, s.Next) }},
	{"no report says whether these still have Ready Nodes: %s; see muster status",
		func(p *Plan, s *Step) bool {
			return (s.Prunes || s.changesCluster() && s.Old.Cluster != "") && p.isNodeUnknown(s)
		}},
	{"these lose the providerIDs of their old cluster, which only muster undo puts back: %s",
		func(_ *Plan, s *Step) bool {
			return s.changesCluster() && hasOwnProviderID(s.Next) && !hasOwnProviderID(s.Old.Instance)
		}},
	{"these keep providerIDs that are not muster's: %s; if those are another cluster's, run muster set NAME --provider-id ''",
		func(_ *Plan, s *Step) bool {
			return s.changesCluster() && !s.hasNode && !hasOwnProviderID(s.Next) && s.Next.ProviderId == s.Old.ProviderId
		}},
	{"the Nodes of these may not get cordoned, because no shim reports that it manages them: %s; check with kubectl get nodes",
		func(p *Plan, s *Step) bool {
			if s.Old.Maintenance != nil || s.Next.GetMaintenance() == nil {
				return false
			}
			status, n := p.Nodes.StatusOf(s.Old.Instance)
			return status == nodes.Unknown || n != nil && n.Outcome != musterv1.InstanceNode_MANAGED
		}},
	{"these now count as installed, because they were retired: %s; to erase one and install it, run muster reinstall NAME",
		func(p *Plan, s *Step) bool {
			return s.Reinstates() && profile.Exists(p.Snapshot, s.Next.BootProfile) && p.installs().WasUnfinished(s.Old)
		}},
	{"this changes the drain of somebody else's maintenance for these: %s", (*Plan).changesOthersDrain},
	{"the Nodes of these are uncordoned, and take pods again: %s", (*Plan).uncordons},
}

func (s *Step) changesCluster() bool { return s.Next != nil && s.Next.Cluster != s.Old.Cluster }

func (p *Plan) isNodeUnknown(s *Step) bool {
	status, _ := p.Nodes.StatusOf(s.Old.Instance)
	return status == nodes.Unknown && !s.hasNode
}

func hasOwnProviderID(in *musterv1.Instance) bool {
	_, isOwn := nodekeys.ParseProviderID(in.ProviderId)
	return isOwn
}

func (p *Plan) addWarnings() {
	for _, w := range warnings {
		p.warnAbout(w.format, func(s *Step) bool { return s.IsChange() && s.Old != nil && w.applies(p, s) })
	}
	clusters, pools := map[string]bool{}, map[string]bool{}
	for _, s := range p.Steps {
		if !s.IsChange() || s.Next == nil {
			continue
		}
		if s.Next.Cluster != "" && (s.Old == nil || s.changesCluster()) {
			clusters[s.Next.Cluster] = true
		}
		if s.Next.Pool != "" && (s.Old == nil || s.Old.Pool != s.Next.Pool) {
			pools[s.Next.Pool] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		p.warnIfClusterIsNew(name)
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if _, err := pool.Table.Find(p.Snapshot, p.Caller, name); err != nil {
			p.Warn("%v", err)
		}
	}
	p.warnAboutSources()
	p.warnAboutInstallers()
}

// HasInstaller reports whether a machine's boot profile installs it at a network boot.
func HasInstaller(s *ledger.Snapshot, in *musterv1.Instance) bool {
	own, _ := profile.Of(s, in)
	return own.GetIpxe() != "" && !own.GetEveryBoot()
}

// warnAboutInstallers names the machines for whose installation the change asks, if a network boot is all that it takes.
func (p *Plan) warnAboutInstallers() {
	var names []string
	for _, s := range p.Steps {
		becomesActive := s.IsChange() && s.Next.GetState() == record.Active && (s.Old == nil || s.Old.State == record.Pending)
		if !becomesActive || s.InstallEra == 0 || !profile.Exists(p.Snapshot, s.Next.BootProfile) {
			continue
		}
		if HasInstaller(p.Snapshot, s.Next) {
			names = append(names, s.Next.Name)
		}
	}
	if len(names) > 0 {
		p.Warn("the next network boot erases and installs %s: %s; to keep a machine's disk, run muster reinstall NAME --cancel",
			words.Count(len(names), "machine"), words.FirstN(names))
	}
}

// warnAbout names the machines of some steps, if there are any.
func (p *Plan) warnAbout(format string, applies func(*Step) bool) {
	var names []string
	for _, step := range p.Steps {
		if applies(step) {
			names = append(names, step.Record().Name)
		}
	}
	if len(names) > 0 {
		p.Warn(format, words.FirstN(names))
	}
}

// warnIfClusterIsNew catches a mistyped name. It does not refuse one, because every cluster is new once.
func (p *Plan) warnIfClusterIsNew(name string) {
	known := p.Records.CountByCluster(record.Active, record.Pending)
	delete(known, "")
	_, isReporting := nodes.Reporting(p.Snapshot, name, p.now)
	if len(known) > 0 && known[name] == 0 && !isReporting && !p.Caller.IsConfined() {
		p.Warn("the cluster %s is new; the clusters so far are %s", refusal.Quote(name), words.FirstN(slices.Sorted(maps.Keys(known))))
	}
}

// warnIfNodeIsOtherHardware takes nil for a Node that nobody has reported.
func (p *Plan) warnIfNodeIsOtherHardware(in *musterv1.Instance, n *musterv1.Node) {
	if uuid := in.Hardware.GetSystemUuid(); smbios.DifferentUUIDs(uuid, n.GetSystemUuid()) {
		p.Warn("the Node %s seems to run on other hardware than %s: its system UUID is %s, and the record has %s",
			n.Name, in.Name, n.SystemUuid, uuid)
	}
}

// warnAboutSources names the changed fields that a source will set again.
func (p *Plan) warnAboutSources() {
	bySource := map[string]map[string]int{}
	for _, step := range p.Steps {
		for _, part := range step.overrides {
			if bySource[step.Old.Source] == nil {
				bySource[step.Old.Source] = map[string]int{}
			}
			bySource[step.Old.Source][part]++
		}
	}
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		var managed []string
		for _, part := range slices.Sorted(maps.Keys(bySource[source])) {
			managed = append(managed, part+" of "+words.Count(bySource[source][part], "machine"))
		}
		p.Warn("the source %s manages %s; change that there too, or its next import will change it back or be refused",
			source, words.FirstN(managed))
	}
}
