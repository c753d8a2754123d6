package netbox

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A nic is one of a machine's interfaces, which need not be physical.
type nic struct {
	// The last three are the ids of other interfaces, or 0.
	id, parent, bridge, lag int64
	// kind is NetBox's type. A virtual machine's interfaces have none.
	kind, mac                string
	isManagement, hasAddress bool
}

// nics are all the interfaces of one machine, in order of id.
type nics []nic

// readInterfaces asks by machine, because the switches have most of a NetBox's interfaces.
func (c *Client) readInterfaces(ctx context.Context, kind Kind, machines []machine) (map[int64]nics, error) {
	const idsInOneURL = 100 // gunicorn takes 4 KiB
	const fields = "id,type,parent,bridge,lag,mac_address,mac_addresses,mgmt_only,count_ipaddresses,"
	byMachine := map[int64]nics{}
	for some := range slices.Chunk(machines, idsInOneURL) {
		query := url.Values{"fields": {fields + kind.parentName}}
		for _, m := range some {
			query.Add(kind.parentName+"_id", strconv.FormatInt(m.number, 10))
		}
		all, err := list[object](ctx, c, kind.interfacesPath, query)
		if err != nil {
			return nil, err
		}
		for _, o := range all {
			owner := o.object(kind.parentName).id()
			byMachine[owner] = append(byMachine[owner], nicOf(o))
		}
	}
	return byMachine, nil
}

func nicOf(o object) nic {
	// From 4.2 on, mac_address is empty unless one of an interface's MACs is marked as its primary.
	mac := cmp.Or(o.text("mac_address"), cmp.Or(o.texts("mac_addresses", "mac_address")...))
	addresses, _ := o["count_ipaddresses"].(float64)
	return nic{
		id: o.id(), parent: o.object("parent").id(), bridge: o.object("bridge").id(), lag: o.object("lag").id(),
		kind: o.text("type", "value"), mac: strings.ToLower(mac),
		isManagement: o.text("mgmt_only") == "true", hasAddress: addresses > 0,
	}
}

var virtualKinds = []string{"virtual", "bridge", "lag", "channel"}

// isPort reports whether an interface is a physical one that the machine itself uses.
func (all nics) isPort(n nic) bool {
	if n.kind != "" {
		return !n.isManagement && !slices.Contains(virtualKinds, n.kind)
	}
	// Two interfaces that name each other as their bridge are both ports.
	isBridge := n.bridge == 0 && slices.ContainsFunc(all, func(other nic) bool { return other.bridge == n.id })
	return n.parent == 0 && !isBridge
}

// macs returns those of the ports.
func (all nics) macs() (macs []string) {
	for _, n := range all {
		if n.mac != "" && all.isPort(n) && !slices.Contains(macs, n.mac) {
			macs = append(macs, n.mac)
		}
	}
	return macs
}

// addBond sets the columns uplinks and bond_mode. It sets neither, and returns false, if they would be a guess.
func (all nics) addBond(columns map[string]string) bool {
	var lags, addressed nics
	carries := all.carriersOfAddresses()
	for _, n := range all {
		if n.kind == "lag" {
			lags = append(lags, n)
		}
		if carries[n.id] && n.lag == 0 && (n.kind == "lag" || all.isPort(n)) {
			addressed = append(addressed, n)
		}
	}
	if len(lags) == 0 {
		columns["uplinks"], columns["bond_mode"] = "", ""
		return true
	}
	candidates := lags
	if len(addressed) > 0 {
		candidates = addressed
	}
	members := slices.DeleteFunc(slices.Clone(all), func(n nic) bool { return n.lag != candidates[0].id })
	macs := members.macs()
	if len(candidates) > 1 || len(macs) == 0 || len(macs) < len(members) {
		return false
	}
	// NetBox has no field for the mode. Link aggregation is what 802.3ad defines.
	columns["uplinks"], columns["bond_mode"] = strings.Join(macs, ","), "802.3ad"
	return true
}

// carriersOfAddresses returns the ids of the interfaces that have an address, or lie under a VLAN or a bridge that has one.
func (all nics) carriersOfAddresses() map[int64]bool {
	carries := map[int64]bool{}
	for before := -1; before != len(carries); {
		before = len(carries)
		for _, n := range all {
			if n.hasAddress || carries[n.bridge] {
				carries[n.id] = true
			}
			if carries[n.id] && n.parent != 0 {
				carries[n.parent] = true
			}
		}
	}
	return carries
}
