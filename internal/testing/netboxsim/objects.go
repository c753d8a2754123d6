package netboxsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

var statuses = []string{"offline", "active", "planned", "staged", "failed", "inventory", "decommissioning", "paused"}

// endpoint has no filters for a path that is not served.
func (s *Server) endpoint(path string) (e endpoint) {
	virtual := strings.HasPrefix(path, "virtualization/")
	machines := slices.DeleteFunc(slices.Clone(s.state.Machines), func(m *Machine) bool { return m.Virtual != virtual })
	switch path {
	case "dcim/sites":
		e.filters = []string{"slug"}
		for slug := range s.state.Regions {
			e.rows = append(e.rows, row{s.siteID(slug), slug, func() object { return s.site(slug) }, func(string) []string { return []string{slug} }})
		}
	case "virtualization/clusters":
		e.filters = []string{"name"}
		for name := range s.state.ClusterRegions {
			e.rows = append(e.rows, row{s.clusterID(name), name, func() object { return s.cluster(name) }, func(string) []string { return []string{name} }})
		}
	case "dcim/devices", "virtualization/virtual-machines":
		e.filters = []string{"name", "status", "role", "site", "tag", "has_primary_ip"}
		if !virtual {
			e.filters = append(e.filters, "serial")
		}
		for _, m := range machines {
			e.rows = append(e.rows, row{m.ID, m.Name, func() object { return s.machine(m) }, m.filterValues})
		}
	case "dcim/interfaces", "virtualization/interfaces":
		e.filters = []string{parentKey(virtual) + "_id"}
		for _, m := range machines {
			for i := range m.interfaces() {
				parent := func(string) []string { return []string{strconv.Itoa(m.ID)} }
				e.rows = append(e.rows, row{m.ID*100 + i, m.Name, func() object { return s.nic(m, i) }, parent})
			}
		}
	}
	if slices.Contains(s.state.Hidden, path) {
		e.rows = nil
	}
	return e
}

func parentKey(virtual bool) string {
	if virtual {
		return "virtual_machine"
	}
	return "device"
}

func (m *Machine) interfaces() []Interface {
	all := slices.Clone(m.Interfaces)
	for i, mac := range m.MACs {
		all = append(all, Interface{Name: fmt.Sprint("eth", i), MAC: mac})
	}
	if m.ManagementMAC != "" {
		all = append(all, Interface{Name: "bmc", MAC: m.ManagementMAC, ManagementOnly: true})
	}
	return all
}

func (m *Machine) status() string { return cmp.Or(m.Status, "active") }

func (m *Machine) filterValues(filter string) []string {
	if filter == "tag" {
		return m.Tags
	}
	return []string{map[string]string{
		"name": m.Name, "status": m.status(), "role": m.Role, "site": m.Site, "serial": m.Serial,
		"has_primary_ip": strconv.FormatBool(m.IPv4+m.IPv6 != ""),
	}[filter]}
}

func (s *Server) siteID(slug string) int {
	return 1 + slices.Index(slices.Sorted(maps.Keys(s.state.Regions)), slug)
}

// nested returns an object within another, or nil if its text is empty.
func (s *Server) nested(path string, id int, display string, more object) any {
	if display == "" {
		return nil
	}
	o := object{"id": id, "url": fmt.Sprintf("%s/api/%s/%d/", s.URL, path, id), "display": display}
	if s.isVersion4() {
		o["description"] = ""
	}
	maps.Copy(o, more)
	return o
}

// slugged has a name that differs from its slug, as most do.
func (s *Server) slugged(path string, id int, slug string) any {
	name := strings.ToUpper(strings.ReplaceAll(slug, "-", " "))
	return s.nested(path, id, name, object{"name": name, "slug": slug})
}

func (s *Server) site(slug string) object {
	o := s.slugged("dcim/sites", s.siteID(slug), slug).(object)
	o["region"] = s.slugged("dcim/regions", 1, s.state.Regions[slug])
	return o
}

func (s *Server) clusterID(name string) int {
	return 2 + slices.Index(slices.Sorted(maps.Keys(s.state.ClusterRegions)), name)
}

func (s *Server) cluster(name string) object {
	o := s.nested("virtualization/clusters", s.clusterID(name), name, object{"name": name}).(object)
	if !s.isVersion4() {
		o["site"] = nil
		return o
	}
	o["scope_type"], o["scope"] = nil, nil
	if region := s.state.ClusterRegions[name]; region != "" {
		o["scope_type"], o["scope"] = "dcim.region", s.slugged("dcim/regions", 1, region)
	}
	return o
}

func (s *Server) ip(address string) any {
	number := 4
	if strings.Contains(address, ":") {
		number = 6
	}
	var family any = number
	if s.isVersion4() {
		family = object{"value": number, "label": fmt.Sprint("IPv", number)}
	}
	return s.nested("ipam/ip-addresses", 1, address, object{"family": family, "address": address})
}

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

func (m *Machine) path() string {
	if m.Virtual {
		return "virtualization/virtual-machines"
	}
	return "dcim/devices"
}

func (s *Server) machine(m *Machine) object {
	tags, customFields := []any{}, object{}
	for i, tag := range m.Tags {
		tags = append(tags, s.slugged("extras/tags", i+1, tag))
	}
	for key, value := range m.CustomFields {
		if choice, isSelection := value.(Selection); isSelection && s.version == "4.7" {
			value = object{"value": choice, "label": strings.ToUpper(string(choice))}
		}
		customFields[key] = value
	}
	o := s.nested(m.path(), m.ID, cmp.Or(m.Name, "Unnamed device"), object{
		"name": orNull(m.Name), "status": object{"value": m.status(), "label": strings.ToUpper(m.status()[:1]) + m.status()[1:]},
		"role": s.slugged("dcim/device-roles", 1, m.Role), "site": s.slugged("dcim/sites", s.siteID(m.Site), m.Site),
		"cluster": s.nested("virtualization/clusters", s.clusterID(m.Cluster), m.Cluster, object{"name": m.Cluster}), "tenant": nil, "platform": nil,
		"primary_ip": s.ip(cmp.Or(m.IPv6, m.IPv4)), "primary_ip4": s.ip(m.IPv4), "primary_ip6": s.ip(m.IPv6),
		"description": "", "comments": "", "local_context_data": object{"password": "hunter2"},
		"config_context": object{"password": "hunter2"},
		"tags":           tags, "custom_fields": customFields, "interface_count": len(m.interfaces()),
	}).(object)
	if s.isVersion4() || !m.Virtual {
		o["serial"] = m.Serial
	}
	if m.Virtual {
		maps.Copy(o, object{"device": nil, "vcpus": 4.0, "memory": 8192, "disk": nil})
		return o
	}
	model := cmp.Or(m.Type, "Generic")
	maps.Copy(o, object{
		"device_type": s.nested("dcim/device-types", 1, model,
			object{"model": model, "slug": strings.ToLower(model), "manufacturer": s.slugged("dcim/manufacturers", 1, "acme")}),
		"rack": s.nested("dcim/racks", 1, m.Rack, object{"name": m.Rack}), "position": orNull(m.Position), "location": nil,
		"asset_tag": nil, "oob_ip": s.ip(m.OutOfBandIP), "parent_device": nil,
	})
	if !s.isVersion4() {
		o["device_role"] = o["role"]
	}
	return o
}

func (s *Server) nic(m *Machine, i int) object {
	app, _, _ := strings.Cut(m.path(), "/")
	all := m.interfaces()
	other := func(name string) any {
		id := m.ID*100 + slices.IndexFunc(all, func(n Interface) bool { return n.Name == name })
		return s.nested(app+"/interfaces", id, name, object{"name": name})
	}
	n := all[i]
	shown := strings.ToUpper(n.MAC)
	o := s.nested(app+"/interfaces", m.ID*100+i, n.Name, object{
		"name": n.Name, "enabled": true, "mac_address": orNull(shown),
		"parent": other(n.Parent), "bridge": other(n.Bridge), "count_ipaddresses": n.Addresses,
		parentKey(m.Virtual): s.nested(m.path(), m.ID, cmp.Or(m.Name, "Unnamed device"), object{"name": orNull(m.Name)}),
	}).(object)
	if !m.Virtual {
		kind := cmp.Or(n.Type, "25gbase-x-sfp28")
		o["type"], o["lag"], o["mgmt_only"] = object{"value": kind, "label": strings.ToUpper(kind)}, other(n.LAG), n.ManagementOnly
	}
	if s.isVersion4() {
		o["mac_addresses"], o["primary_mac_address"] = []any{}, nil
	}
	if s.isVersion4() && n.MAC != "" { // only the first interface has its MAC marked as the primary one
		address := s.nested("dcim/mac-addresses", m.ID*100+i, shown, object{"mac_address": shown})
		o["mac_addresses"], o["primary_mac_address"] = []any{address}, address
		if i > 0 {
			o["primary_mac_address"], o["mac_address"] = nil, nil
		}
	}
	return o
}
