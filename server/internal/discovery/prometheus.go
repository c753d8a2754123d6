// Package discovery lists the machines in the form that Prometheus discovers targets in. It translates, and holds no rules.
package discovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const labelPrefix = "__meta_muster_"

// Prometheus answers ListPrometheusTargets.
type Prometheus struct{ Search search.Service }

// List fails rather than return fewer targets, because Prometheus then keeps its last list.
func (p Prometheus) List(ctx context.Context, caller auth.Caller, req *musterv1.ListPrometheusTargetsRequest) (*musterv1.ListPrometheusTargetsResponse, error) {
	var bad refusal.Fields
	if req.Port < 0 || req.Port > 65535 {
		bad.Add("port", "%d is not a port; use one such as 9100", req.Port)
	}
	hostOf := map[string]func(*musterv1.Instance) string{"": machineHost, "machine": machineHost, "bmc": bmcHost}[req.Target]
	if hostOf == nil {
		bad.Add("target", "%s is not valid; use machine or bmc", refusal.Quote(req.Target))
	}
	if err := bad.Err(refusal.Invalid); err != nil {
		return nil, err
	}
	machines, err := p.Search.All(ctx, caller, filtersOf(req))
	if err != nil {
		return nil, err
	}
	resp := new(musterv1.ListPrometheusTargetsResponse)
	for in := range machines {
		if host := hostOf(in); host != "" {
			resp.Groups = append(resp.Groups, &musterv1.PrometheusTargetGroup{Targets: []string{target(host, req.Port)}, Labels: labelsOf(in)})
		}
	}
	return resp, nil
}

func filtersOf(req *musterv1.ListPrometheusTargetsRequest) *musterv1.ListInstancesRequest {
	filters := &musterv1.ListInstancesRequest{
		Cluster: req.Cluster, Zone: req.Zone, Rack: req.Rack, State: req.State, LabelSelector: req.LabelSelector, Q: req.Q,
		Region: req.Region, InstanceType: req.InstanceType, Source: req.Source, Power: req.Power, Maintenance: req.Maintenance,
		Node: req.Node, Pool: req.Pool,
	}
	if len(filters.State) == 0 { // a pending machine has chosen its own address, and Prometheus would call it
		filters.State = []musterv1.Instance_State{record.Active}
	}
	return filters
}

func firstAddress(in *musterv1.Instance, addressType string) string {
	return append(fields.Addresses(in, addressType), "")[0]
}

func machineHost(in *musterv1.Instance) string {
	return cmp.Or(firstAddress(in, record.InternalIP), firstAddress(in, record.ExternalIP))
}

func bmcHost(in *musterv1.Instance) string {
	hostAndPort, _ := bmc.Identify(in.Bmc.GetUrl())
	host, _, _ := net.SplitHostPort(hostAndPort)
	return host
}

func target(host string, port int32) string {
	if port == 0 {
		return strings.TrimSuffix(net.JoinHostPort(host, ""), ":")
	}
	return net.JoinHostPort(host, fmt.Sprint(port))
}

// inLabelName replaces a character that would make Prometheus refuse the whole list.
func inLabelName(r rune) rune {
	if r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return r
	}
	return '_'
}

func labelsOf(in *musterv1.Instance) map[string]string {
	labels := map[string]string{}
	add := func(name, value string) {
		if value != "" {
			labels[labelPrefix+name] = value
		}
	}
	add("id", in.Id)
	add("name", in.Name)
	add("state", strings.ToLower(in.State.String()))
	add("cluster", in.Cluster)
	add("region", in.Region)
	add("zone", in.Zone)
	add("rack", in.Rack)
	add("instance_type", in.InstanceType)
	add("pool", in.Pool)
	add("source", in.Source)
	add("serial", in.Hardware.GetSerial())
	add("internal_ip", firstAddress(in, record.InternalIP))
	add("external_ip", firstAddress(in, record.ExternalIP))
	add("bmc_url", in.Bmc.GetUrl())
	add("node", in.Node.GetName())
	add("maintenance", fmt.Sprint(in.Maintenance != nil))
	add("power", strings.ToLower(cmp.Or(in.Power.GetState(), musterv1.Power_UNKNOWN).String()))
	if state := in.PoolStatus.GetState(); state != musterv1.PoolStatus_STATE_UNSPECIFIED {
		add("pool_state", strings.ToLower(state.String()))
	}
	for _, key := range slices.Sorted(maps.Keys(in.Labels)) { // of two keys with one name, the last always wins
		name := strings.Map(inLabelName, key)
		add("label_"+name, in.Labels[key])
		add("labelpresent_"+name, "true")
	}
	return labels
}
