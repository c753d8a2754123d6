package export

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const formatAnsible output.Format = "ansible"

// An ansibleText stays text. Ansible would otherwise evaluate any Jinja in it, and a machine that enrols chooses its own serial.
type ansibleText struct {
	Text string `json:"__ansible_unsafe"`
}

type ansibleGroup struct {
	Hosts []string `json:"hosts"`
	// value is what the group is named after.
	value string
}

// Ansible warns of any other character in a group's name.
var notInGroupName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// printAnsible prints a dynamic inventory of the active machines. It prints nothing if the listing fails.
func printAnsible(p output.Printer, records output.Listing) error {
	everything := &ansibleGroup{Hosts: []string{}} // Ansible drops a host that is in no group
	groups, variables := map[string]*ansibleGroup{"muster_machines": everything}, map[string]any{}
	warned := map[string]bool{}
	for in, err := range records {
		if err != nil {
			return err
		}
		if in.State != musterv1.Instance_ACTIVE {
			continue
		}
		// Ansible takes such a host for its own group of that name, and then loses the other hosts' variables.
		if in.Name == "all" || in.Name == "ungrouped" {
			p.Note("warning: left out, because Ansible has a group of that name: " + in.Name)
			continue
		}
		everything.Hosts, variables[in.Name] = append(everything.Hosts, in.Name), ansibleVariables(in)
		for kind, value := range map[string]string{"cluster": in.Cluster, "zone": in.Zone, "rack": in.Rack, "type": in.InstanceType, "pool": in.Pool} {
			if value == "" {
				continue
			}
			name := kind + "_" + notInGroupName.ReplaceAllString(value, "_")
			group := cmp.Or(groups[name], &ansibleGroup{value: value})
			group.Hosts, groups[name] = append(group.Hosts, in.Name), group
			if group.value != value && !warned[name] {
				p.Note(fmt.Sprintf("warning: the group %s has the machines of both %s and %s", name, group.value, value))
				warned[name] = true
			}
		}
	}

	inventory := map[string]any{"_meta": map[string]any{"hostvars": variables}}
	for name, group := range groups {
		inventory[name] = group
	}
	return p.PrintValue(inventory)
}

// ansibleVariables marks every text but ansible_host, which is an IP. A variable that is added later is then safe too.
func ansibleVariables(in *musterv1.Instance) map[string]any {
	texts := func(values []string) []ansibleText {
		all := []ansibleText{}
		for _, value := range values {
			all = append(all, ansibleText{value})
		}
		return all
	}
	labels := map[string]ansibleText{}
	for key, value := range in.Labels {
		labels[key] = ansibleText{value}
	}
	internal, external := fields.Addresses(in, "InternalIP"), fields.Addresses(in, "ExternalIP")
	variables := map[string]any{
		"muster_internal_ips": texts(internal), "muster_external_ips": texts(external), "muster_macs": texts(in.Hardware.GetMacs()),
		"muster_labels": labels, "muster_rack_unit": in.RackUnit, "muster_maintenance": in.Maintenance != nil,
	}
	for name, value := range map[string]string{
		"id": in.Id, "provider_id": in.ProviderId, "cluster": in.Cluster, "region": in.Region, "zone": in.Zone, "rack": in.Rack,
		"instance_type": in.InstanceType, "pool": in.Pool, "serial": in.Hardware.GetSerial(), "system_uuid": in.Hardware.GetSystemUuid(),
		"bmc": in.Bmc.GetUrl(), "notes": in.Notes,
	} {
		variables["muster_"+name] = ansibleText{value}
	}
	if ips := append(internal, external...); len(ips) > 0 {
		variables["ansible_host"] = ips[0]
	}
	return variables
}
