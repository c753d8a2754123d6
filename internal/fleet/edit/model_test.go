package edit_test

import (
	"maps"
	"slices"
	"strings"
)

// This file says afresh what a write means, for the property test. It uses none of the product's code.

// A part is the smallest piece of a record that a write sets or keeps.
type part struct {
	// names are those that clear it, separated by spaces. The first is its own, and the last is a field of a mask.
	names string
	// values are the pieces of a record that it may be, in their stored form.
	values []string
}

func (p part) name() string { return strings.Fields(p.names)[0] }

func (p part) isAmong(names []string) bool {
	return slices.ContainsFunc(strings.Fields(p.names), func(name string) bool { return slices.Contains(names, name) })
}

func addresses(addressType string, all ...string) string {
	var items []string
	for _, address := range all {
		items = append(items, "{'type':'"+addressType+"','address':'"+address+"'}")
	}
	return "'addresses':[" + strings.Join(items, ",") + "]"
}

func taint(key, value, effect string) string {
	return "'taints':[{'key':'" + key + "','value':'" + value + "','effect':'" + effect + "'}]"
}

const withoutReason = "'maintenance':{}"

var parts = []part{
	{"zone", []string{"'zone':'z1'", "'zone':'z2'"}},
	{"rackUnit", []string{"'rackUnit':1", "'rackUnit':2"}},
	{"aliases", []string{"'aliases':['x']", "'aliases':['y','x']"}},
	{"hardware.serial hardware", []string{"'hardware':{'serial':'S1'}", "'hardware':{'serial':'S2'}"}},
	{"hardware.macs hardware", []string{"'hardware':{'macs':['00:00:5e:00:53:01']}", "'hardware':{'macs':['00:00:5e:00:53:02']}"}},
	{"labels.a labels", []string{"'labels':{'a':''}", "'labels':{'a':'1'}"}},
	{"labels.ab labels", []string{"'labels':{'ab':'1'}", "'labels':{'ab':'2'}"}},
	{"variables.a variables", []string{"'variables':{'a':'1'}", "'variables':{'a':'2'}"}},
	{"variables.b variables", []string{"'variables':{'b':'1'}", "'variables':{'b':'2'}"}},
	{"taints.a:NoSchedule taints.a taints", []string{taint("a", "", "NoSchedule"), taint("a", "1", "NoSchedule")}},
	{"taints.a:NoExecute taints.a taints", []string{taint("a", "", "NoExecute"), taint("a", "1", "NoExecute")}},
	{"taints.b:NoSchedule taints.b taints", []string{taint("b", "", "NoSchedule"), taint("b", "1", "NoSchedule")}},
	{"ipv4 ip addresses", []string{addresses("InternalIP", "192.0.2.1"), addresses("InternalIP", "192.0.2.2", "192.0.2.1")}},
	{"ipv6 ip addresses", []string{addresses("InternalIP", "2001:db8::1"), addresses("InternalIP", "2001:db8::2")}},
	{"externalIp addresses", []string{addresses("ExternalIP", "203.0.113.1"), addresses("ExternalIP", "203.0.113.2")}},
	{"internalDns addresses", []string{addresses("InternalDNS", "a.example.com"), addresses("InternalDNS", "b.example.com")}},
	{"bmc.url bmc", []string{"'bmc':{'url':'ipmi://198.51.100.1'}", "'bmc':{'url':'ipmi://198.51.100.2'}"}},
	{"bmc.credentials bmc", []string{"'bmc':{'credentials':'c1'}", "'bmc':{'credentials':'c2'}"}},
	{"maintenance", []string{withoutReason, "'maintenance':{'reason':'disk'}", "'maintenance':{'reason':'fan'}"}},
	{"name", []string{"'name':'n'"}},
	{"providerId", []string{"'providerId':'k3s://1'", "'providerId':'k3s://2'"}},
}

// values has the value of each part that a record has, or that a write gives.
type values map[string]string

func (v values) has(name string) bool { return v[name] != "" }

// with returns v after a write that gives some parts, and clears those others that the names select.
func (v values) with(given values, cleared ...string) values {
	next := maps.Clone(v)
	for _, p := range parts {
		if !given.has(p.name()) && p.isAmong(cleared) {
			delete(next, p.name())
		}
	}
	for name, value := range given {
		if value != withoutReason || !v.has(name) { // a reason that is left out is kept too
			next[name] = value
		}
	}
	if !next.has("bmc.url") {
		delete(next, "bmc.credentials")
	}
	return next
}

// A model is one record, and which of its parts are its source's.
type model struct {
	values   values
	ofSource map[string]bool
	// maintainer is who started the maintenance.
	maintainer string
}

func (m *model) become(next values, writer string) {
	if !m.values.has("maintenance") {
		m.maintainer = writer
	}
	m.values = next
}

// personWrites takes each part that changes from the source.
func (m *model) personWrites(next values) {
	maps.DeleteFunc(m.ofSource, func(name string, _ bool) bool {
		return next[name] != m.values[name] || !next.has("source")
	})
	m.become(next, person)
}

// sourceWrites gives the source the parts in its file. A declarative write clears the source's other parts.
func (m *model) sourceWrites(file values, isDeclarative bool) {
	file = maps.Clone(file)
	if m.values.has("maintenance") && !m.ofSource["maintenance"] {
		delete(file, "maintenance")
	}
	base := maps.Clone(m.values)
	if isDeclarative {
		maps.DeleteFunc(base, func(name, _ string) bool { return m.ofSource[name] && name != "name" && name != "providerId" })
		clear(m.ofSource)
	}
	for name := range file {
		m.ofSource[name] = true
	}
	m.become(base.with(file), robot)
}
