package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A fieldFlag sets part of a record. It only takes its text apart: the daemon judges the values.
type fieldFlag struct {
	name, usage string
	// path is what the flag may change, for an update's mask.
	path string
	// one or many is set, for a flag that takes one value or a list.
	one  func(in *musterv1.Instance, value string)
	many func(in *musterv1.Instance, values []string) error
}

var fieldFlags = []fieldFlag{
	{name: "ip", path: "addresses", usage: "internal IP `addresses`", many: addressesOfType("InternalIP")},
	{name: "external-ip", path: "addresses", usage: "external IP `addresses`", many: addressesOfType("ExternalIP")},
	{name: "internal-dns", path: "addresses", usage: "internal DNS `names`", many: addressesOfType("InternalDNS")},
	{name: "external-dns", path: "addresses", usage: "external DNS `names`", many: addressesOfType("ExternalDNS")},
	{name: "cluster", path: "cluster", usage: "the cluster that may use the machine (default: any)", one: func(in *musterv1.Instance, v string) { in.Cluster = v }},
	{name: "region", path: "region", usage: "the Node's region", one: func(in *musterv1.Instance, v string) { in.Region = v }},
	{name: "zone", path: "zone", usage: "the Node's zone", one: func(in *musterv1.Instance, v string) { in.Zone = v }},
	{name: "rack", path: "rack", usage: "the Node's rack", one: func(in *musterv1.Instance, v string) { in.Rack = v }},
	{name: "instance-type", path: "instanceType", usage: "the Node's instance type", one: func(in *musterv1.Instance, v string) { in.InstanceType = v }},
	{name: "label", path: "labels", usage: "`KEY=VALUE` sets a label, KEY- removes it", many: editLabels},
	{name: "taint", path: "taints", usage: "`KEY[=VALUE]:EFFECT` sets a taint, KEY[:EFFECT]- removes it", many: editTaints},
	{name: "alias", path: "aliases", usage: "other `names` that the Node may have", many: func(in *musterv1.Instance, v []string) error { in.Aliases = v; return nil }},
	{name: "uuid", path: "hardware.systemUuid", usage: "the SMBIOS system UUID", one: func(in *musterv1.Instance, v string) { in.Hardware.SystemUuid = v }},
	{name: "serial", path: "hardware.serial", usage: "the serial number", one: func(in *musterv1.Instance, v string) { in.Hardware.Serial = v }},
	{name: "mac", path: "hardware.macs", usage: "MAC `addresses`", many: func(in *musterv1.Instance, v []string) error { in.Hardware.Macs = v; return nil }},
	{name: "provider-id", path: "providerId", usage: "the providerID that the Node already has (default muster://ID)", one: func(in *musterv1.Instance, v string) { in.ProviderId = v }},
	{name: "bmc", path: "bmc.url", usage: "the management controller's `URL`", one: func(in *musterv1.Instance, v string) { in.Bmc.Url = v }},
	{name: "bmc-credentials", path: "bmc.credentials", usage: "the `name` of its credentials", one: func(in *musterv1.Instance, v string) { in.Bmc.Credentials = v }},
	{name: "boot-profile", path: "bootProfile", usage: "the boot profile's `name`", one: func(in *musterv1.Instance, v string) { in.BootProfile = v }},
	{name: "source", path: "source", usage: "the `name` of the import that manages the record", one: func(in *musterv1.Instance, v string) { in.Source = v }},
}

func addFieldFlags(flags *pflag.FlagSet) {
	for _, f := range fieldFlags {
		if f.one != nil {
			flags.String(f.name, "", f.usage)
		} else {
			flags.StringSlice(f.name, nil, f.usage)
		}
	}
}

// applyFieldFlags changes a record as the flags say, and returns the paths that they cover.
func applyFieldFlags(flags *pflag.FlagSet, in *musterv1.Instance) (paths []string, err error) {
	if in.Hardware == nil {
		in.Hardware = new(musterv1.Hardware)
	}
	if in.Bmc == nil {
		in.Bmc = new(musterv1.Bmc)
	}
	for _, f := range fieldFlags {
		if !flags.Changed(f.name) {
			continue
		}
		paths = append(paths, f.path)
		if value := flags.Lookup(f.name).Value; f.one != nil {
			f.one(in, value.String())
		} else if problem := f.many(in, value.(pflag.SliceValue).GetSlice()); problem != nil {
			err = errors.Join(err, fmt.Errorf("--%s: %w", f.name, problem))
		}
	}
	return paths, err
}

// addressesOfType replaces the addresses of one type where they stand, and keeps the rest.
func addressesOfType(kind string) func(*musterv1.Instance, []string) error {
	return func(in *musterv1.Instance, values []string) error {
		ofType := func(a *musterv1.Address) bool { return a.Type == kind }
		at := slices.IndexFunc(in.Addresses, ofType)
		if in.Addresses = slices.DeleteFunc(in.Addresses, ofType); at < 0 {
			at = len(in.Addresses)
		}
		for i, value := range values {
			in.Addresses = slices.Insert(in.Addresses, at+i, &musterv1.Address{Type: kind, Address: value})
		}
		return nil
	}
}

func editLabels(in *musterv1.Instance, edits []string) error {
	if in.Labels == nil {
		in.Labels = map[string]string{}
	}
	for _, edit := range edits {
		if key, value, ok := strings.Cut(edit, "="); ok {
			in.Labels[key] = value
		} else if key, ok := strings.CutSuffix(edit, "-"); ok {
			delete(in.Labels, key)
		} else {
			return fmt.Errorf("%q is neither KEY=VALUE nor KEY-", edit)
		}
	}
	return nil
}

func editTaints(in *musterv1.Instance, edits []string) error {
	for _, edit := range edits {
		taint, remove := strings.CutSuffix(edit, "-")
		pair, effect, hasEffect := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		if !remove && !hasEffect {
			return fmt.Errorf("%q has no effect; write it like %s:NoSchedule", edit, edit)
		}
		same := func(t *musterv1.Taint) bool {
			return t.Key == key && (!hasEffect || strings.EqualFold(t.Effect, effect))
		}
		if i := slices.IndexFunc(in.Taints, same); remove {
			in.Taints = slices.DeleteFunc(in.Taints, same)
		} else if i >= 0 {
			in.Taints[i].Value = value
		} else {
			in.Taints = append(in.Taints, &musterv1.Taint{Key: key, Value: value, Effect: effect})
		}
	}
	return nil
}
