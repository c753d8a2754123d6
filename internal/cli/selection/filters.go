package selection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Filters holds list's filters by flag name, for each one that was given. The text to search for is under "text".
type Filters map[string]string

// filterFlags are the filters that have a flag, and that --where takes.
var filterFlags = []struct{ name, usage string }{
	{"cluster", "only machines in this `cluster`"},
	{"without-cluster", "only machines that have no cluster"},
	{"region", "only machines in this `region`"},
	{"zone", "only machines in this `zone`"},
	{"rack", "only machines in this `rack`"},
	{"instance-type", "only machines of this `type`"},
	{"source", "only machines that the import of this `name` manages"},
	{"pool", "only machines of this machine `pool`"},
	{"pool-state", "only a pool's members in this `state`: " + poolStates},
	{"parked", "only a pool's members that are spare, starting or stopping; with =false, only the other machines"},
	{"state", "only machines in these `states`: pending, active, retired or all"},
	{"node", "only machines whose Node has this `status`: ready, notReady, none or unknown"},
	{"power", "only machines whose last known power `state` is on, off or unknown"},
	{"maintenance", "only machines in maintenance; with =false, only the others"},
	{"install", "only machines whose installation is in this `state`: " + installStates},
	{"installing", "only machines that are being installed; with =false, only the others"},
	{"install-problem", "only machines whose installation has a problem; with =false, only the others"},
}

const (
	poolStates    = "spare, starting, serving, stopping or failed"
	installStates = "wanted, installing, installed or failed"
)

// isSwitch reports whether a filter's flag takes no value.
func isSwitch(name string) bool {
	return slices.Contains([]string{"maintenance", "parked", "without-cluster", "installing", "install-problem"}, name)
}

// AddFlags adds a flag for each filter, and --where and -l.
func (f Filters) AddFlags(flags *pflag.FlagSet) {
	for _, filter := range filterFlags {
		if isSwitch(filter.name) {
			flags.BoolFunc(filter.name, filter.usage, f.setter(filter.name))
		} else {
			flags.Func(filter.name, filter.usage, f.setter(filter.name))
		}
	}
	f.AddWhereAndSelectorFlags(flags)
}

// AddWhereAndSelectorFlags is for a command in which a flag such as --zone has another meaning.
func (f Filters) AddWhereAndSelectorFlags(flags *pflag.FlagSet) {
	flags.Func("where", "only machines that match each `FILTER=VALUE` of list, such as zone=fra-a,rack=r12", f.setWhere)
	flags.FuncP("selector", "l", "only machines whose labels match this `selector`", f.setter("selector"))
}

// setWhere reads FILTER=VALUE,FILTER=VALUE. A part without "=" is another value, as in state=active,pending.
func (f Filters) setWhere(text string) error {
	var names []string
	for _, filter := range filterFlags {
		names = append(names, filter.name)
	}
	previous := ""
	for part := range strings.SplitSeq(text, ",") {
		name, value, hasName := strings.Cut(part, "=")
		name = strings.Replace(strings.TrimSpace(name), "instanceType", "instance-type", 1)
		switch {
		case !hasName && slices.Contains(names, name):
			return fmt.Errorf("%s has no value; write it as %[1]s=VALUE", name)
		case !hasName && previous != "":
			name, value = previous, part
		case !slices.Contains(names, name):
			return fmt.Errorf("%s is not a filter; use %s, or -l for a label", refusal.Quote(name), strings.Join(names, ", "))
		}
		if err := f.setter(name)(strings.TrimSpace(value)); err != nil {
			return err
		}
		previous = name
	}
	return nil
}

// setter refuses an empty value: an unset shell variable must not select every machine.
func (f Filters) setter(name string) func(string) error {
	return func(value string) error {
		switch {
		case strings.TrimSpace(value) == "":
			return errors.New("a filter cannot be empty")
		case name == "power" && PowerState(value) == musterv1.Power_STATE_UNSPECIFIED:
			return errors.New("power is on, off or unknown")
		case name == "pool-state" && poolState(value) == musterv1.PoolStatus_STATE_UNSPECIFIED:
			return errors.New("pool-state is " + poolStates)
		case name == "install" && installState(value) == musterv1.Install_STATE_UNSPECIFIED:
			return errors.New("install is " + installStates)
		case name == "without-cluster" && value != "true":
			return errors.New("without-cluster can only be true; to pick a cluster's machines, name the cluster")
		case isSwitch(name) && value != "true" && value != "false":
			return errors.New(name + " is true or false")
		case f[name] == "":
			f[name] = value
		case name == "state" || name == "selector":
			f[name] += "," + value
		default:
			return fmt.Errorf("give only one %s", name)
		}
		return nil
	}
}

// SetText sets the text to search for.
func (f Filters) SetText(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("the text to search for is empty; leave it out to list every machine")
	}
	for _, filter := range filterFlags {
		if isSwitch(filter.name) && f[filter.name] != "" && (text == "true" || text == "false") {
			return fmt.Errorf("write --%s=%s, with the equals sign", filter.name, text)
		}
	}
	f["text"] = text
	return nil
}

// PowerState returns zero for an unknown name.
func PowerState(name string) musterv1.Power_State {
	return musterv1.Power_State(musterv1.Power_State_value[strings.ToUpper(name)])
}

func poolState(name string) musterv1.PoolStatus_State {
	return musterv1.PoolStatus_State(musterv1.PoolStatus_State_value[strings.ToUpper(name)])
}

func installState(name string) musterv1.Install_State {
	return musterv1.Install_State(musterv1.Install_State_value[strings.ToUpper(name)])
}

// Check fails unless a command has either names or filters.
func (f Filters) Check(refs []string) error {
	switch {
	case len(refs) > 0 && len(f) > 0:
		return errors.New("give names or filters, not both")
	case len(refs) == 0 && len(f) == 0:
		return errors.New("name the machines, or give a filter; see --help")
	default:
		return nil
	}
}

// Request returns the filters as the API takes them.
func (f Filters) Request() *musterv1.ListInstancesRequest {
	req := &musterv1.ListInstancesRequest{
		Cluster: f["cluster"], Region: f["region"], Zone: f["zone"], Rack: f["rack"], InstanceType: f["instance-type"],
		Source: f["source"], Node: f["node"], Power: PowerState(f["power"]), LabelSelector: f["selector"], Q: f["text"],
		Pool: f["pool"], PoolState: poolState(f["pool-state"]), WithoutCluster: f["without-cluster"] != "",
		Maintenance: f.yesOrNo("maintenance"), Parked: f.yesOrNo("parked"),
		Install: installState(f["install"]), Installing: f.yesOrNo("installing"), InstallProblem: f.yesOrNo("install-problem"),
	}
	states := strings.ReplaceAll(strings.ToUpper(f["state"]), "ALL", "PENDING,ACTIVE,RETIRED")
	if states != "" {
		for name := range strings.SplitSeq(states, ",") { // the daemon refuses an unknown or empty one
			req.State = append(req.State, musterv1.Instance_State(musterv1.Instance_State_value[name]))
		}
	}
	return req
}

// yesOrNo is nil for a switch that was not given.
func (f Filters) yesOrNo(name string) *bool {
	if f[name] == "" {
		return nil
	}
	return new(f[name] == "true")
}

// List fetches the records that the filters match, a page at a time.
func List(ctx context.Context, s *session.Session, f Filters) output.Listing {
	return func(yield func(*musterv1.Instance, error) bool) {
		req, zones := f.Request(), map[string]bool{}
		req.PageSize = session.LargestPage
		for in, err := range s.Instances(ctx, req) {
			if !yield(in, err) || err != nil {
				return
			}
			zones[cmp.Or(in.Zone, "<none>")] = true
		}
		if f["rack"] != "" && len(zones) > 1 {
			s.NoteAtEnd(fmt.Sprintf("warning: there is a rack %s in %d zones (%s); to pick one, filter by zone too",
				f["rack"], len(zones), words.FirstN(slices.Sorted(maps.Keys(zones)))))
		}
		if f["node"] != "" && !strings.EqualFold(f["node"], "unknown") {
			warnAboutUnknownNodes(ctx, s, f)
		}
	}
}

// warnAboutUnknownNodes keeps a short answer to --node from being taken for good news while a cluster is silent.
func warnAboutUnknownNodes(ctx context.Context, s *session.Session, f Filters) {
	req := f.Request()
	req.Node, req.PageSize = "unknown", 1
	page, _ := s.ListInstances(ctx, req)
	if count := page.GetTotalSize(); count > 0 {
		s.NoteAtEnd(fmt.Sprintf("warning: --node leaves out %s whose Node is unknown; muster status says why",
			words.Count(count, "machine")))
	}
}
