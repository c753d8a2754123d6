package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file reads Kubernetes objects: those of Metal3 and Tinkerbell, and Nodes. The readers copy only the values
// that they name, so a Secret or a user-data that is in the same file goes no further.

func hasKind(kind string) func(*reader, *input) bool {
	return func(_ *reader, in *input) bool { return len(objectsOfKind(in, kind)) > 0 }
}

// objectsOfKind also finds the items of a list from the API server, which have no kind of their own.
func objectsOfKind(in *input, kind string) (found []any) {
	for _, document := range in.documents {
		list, _ := machinesOf(document) // parse has checked it
		for _, object := range list {
			if cmp.Or(textAt(object, "kind"), strings.TrimSuffix(textAt(document, "kind"), "List")) == kind {
				found = append(found, object)
			}
		}
	}
	return found
}

// objectsByName returns the objects of a kind by NAMESPACE/NAME.
func objectsByName(in *input, kind string) map[string]any {
	byName := map[string]any{}
	for _, object := range objectsOfKind(in, kind) {
		byName[textAt(object, "metadata", "namespace")+"/"+textAt(object, "metadata", "name")] = object
	}
	return byName
}

// objectRow begins the row of an object, with its namespace and labels for --where and --map.
func objectRow(object any) map[string]string {
	row := map[string]string{"namespace": textAt(object, "metadata", "namespace")}
	for key, value := range members(at(object, "metadata", "labels")) {
		row["metadata.labels."+key] = textAt(value)
	}
	return row
}

// joinDistinct makes a list's cell, without blanks and repeats.
func joinDistinct(values []string) string {
	var distinct []string
	seen := map[string]bool{"": true}
	for _, value := range values {
		if !seen[strings.ToLower(value)] {
			distinct, seen[strings.ToLower(value)] = append(distinct, value), true
		}
	}
	return strings.Join(distinct, ",")
}

// withoutLinkLocal drops the addresses that every interface has by itself.
func withoutLinkLocal(ips []string) []string {
	return slices.DeleteFunc(ips, func(text string) bool {
		ip, err := netip.ParseAddr(text)
		return err == nil && (ip.IsLinkLocalUnicast() || ip.IsLoopback())
	})
}

// readMetal3 reads BareMetalHosts, with their HardwareData if that is in the same file.
func readMetal3(_ *reader, in *input) (*sheet, error) {
	hosts, inspected := objectsOfKind(in, "BareMetalHost"), objectsByName(in, "HardwareData")
	var rows []SourceRow
	var otherBMCs []int
	for i, host := range hosts {
		row := objectRow(host)
		row["name"], row["state"] = textAt(host, "metadata", "name"), textAt(host, "status", "provisioning", "state")
		hardware := at(host, "status", "hardware")
		if data := at(inspected[row["namespace"]+"/"+row["name"]], "spec", "hardware"); data != nil {
			hardware = data
		}
		ips, macs := []string{}, []string{textAt(host, "spec", "bootMACAddress")}
		for _, nic := range items(at(hardware, "nics")) {
			ips, macs = append(ips, textAt(nic, "ip")), append(macs, textAt(nic, "mac"))
		}
		row["ip"], row["macs"] = joinDistinct(withoutLinkLocal(ips)), joinDistinct(macs)
		row["hostname"] = textAt(hardware, "hostname")
		row["serialNumber"] = textAt(hardware, "systemVendor", "serialNumber")
		row["productName"], _, _ = strings.Cut(textAt(hardware, "systemVendor", "productName"), " (") // Dell adds its SKU

		address := bmc.WithScheme(textAt(host, "spec", "bmc", "address"))
		if address != "" && !strings.Contains(address, "://") {
			address = "ipmi://" + address // as Metal3 reads a bare host
		}
		if known, _ := bmc.Identify(address); known != "" {
			row["bmc"] = address
		} else if address != "" {
			otherBMCs = append(otherBMCs, i)
		}
		rows = append(rows, SourceRow{in.locate(host, "BareMetalHost "+cmp.Or(row["name"], fmt.Sprint(i+1))), row})
	}

	s, err := sheetOf("Metal3's BareMetalHosts", rows, map[string]string{
		"name": "name", "ip": "ip", "macs": "macs", "serialNumber": "serial", "productName": "instanceType", "bmc": "bmc",
	})
	if err != nil {
		return nil, err
	}
	s.blankIsUnknown, s.scattered = true, true
	for _, i := range otherBMCs { // the address is not quoted, because it may have a password in it
		s.entries[i].warning = "the BMC is left out, because its address is not a plain one of Redfish or IPMI"
	}
	if slices.ContainsFunc(rows, func(row SourceRow) bool { return row.Cells["ip"] != "" }) {
		s.warn("the addresses are from each host's inspection, and may be DHCP leases; --map ip= leaves them out")
	}
	s.mayBePartial(whyPartialObjects(in.documents))
	return s, nil
}

// readTinkerbell reads Hardware, with the BMC of its Machine if that is in the same file.
func readTinkerbell(_ *reader, in *input) (*sheet, error) {
	all, machines := objectsOfKind(in, "Hardware"), objectsByName(in, "Machine")
	var rows []SourceRow
	for i, hardware := range all {
		if version := textAt(hardware, "apiVersion"); version != "" && !strings.HasSuffix(version, "/v1alpha1") {
			return nil, fmt.Errorf("it has Hardware of the version %s, and muster reads only Tinkerbell's v1alpha1", refusal.Quote(version))
		}
		row, spec := objectRow(hardware), at(hardware, "spec")
		var ips, macs []string
		name := textAt(spec, "metadata", "instance", "hostname")
		for _, nic := range items(at(spec, "interfaces")) {
			name = cmp.Or(name, textAt(nic, "dhcp", "hostname"))
			ips, macs = append(ips, textAt(nic, "dhcp", "ip", "address")), append(macs, textAt(nic, "dhcp", "mac"))
		}
		row["metadata.name"] = textAt(hardware, "metadata", "name")
		row["hostname"], row["ip"], row["macs"] = cmp.Or(name, row["metadata.name"]), joinDistinct(ips), joinDistinct(macs)
		row["serialNumber"] = textAt(hardware, "status", "attributes", "outOfBand", "product", "serialNumber")
		row["facility_code"] = textAt(spec, "metadata", "facility", "facility_code")
		row["plan_slug"] = textAt(spec, "metadata", "facility", "plan_slug")
		row["bmc"] = textAt(machines[row["namespace"]+"/"+textAt(spec, "bmcRef", "name")], "spec", "connection", "host")
		if strings.Contains(row["bmc"], "@") { // it has a password in it
			row["bmc"] = ""
		}
		rows = append(rows, SourceRow{in.locate(hardware, "Hardware "+cmp.Or(row["metadata.name"], fmt.Sprint(i+1))), row})
	}
	s, err := sheetOf("Tinkerbell's Hardware", rows, map[string]string{
		"hostname": "name", "ip": "ip", "macs": "macs", "serialNumber": "serial", "plan_slug": "instanceType", "bmc": "bmc",
	})
	if err == nil {
		s.blankIsUnknown, s.scattered = true, true
		s.mayBePartial(whyPartialObjects(in.documents))
	}
	return s, err
}

// isNodes also takes an empty List, which is what kubectl prints for a cluster without Nodes.
func isNodes(_ *reader, in *input) bool {
	return len(objectsOfKind(in, "Node")) > 0 || len(in.machines) == 0 && someHave(in.documents, "kind") ||
		someHave(in.documents, "kind") && someHave(in.machines, "metadata") && !someHave(in.machines, "kind")
}

// readNodes takes identity, addresses and topology from kubectl's Nodes, and whatever muster once set on them.
func readNodes(_ *reader, file *input) (*sheet, error) {
	s := &sheet{format: "Kubernetes Nodes", columns: exportHeader()}
	for i, tree := range file.machines {
		// Only these parts are converted. The rest of a Node has numbers, which are text in a tree and would not parse.
		data, _ := json.Marshal(map[string]any{
			"metadata": pick(at(tree, "metadata"), "name", "labels", "annotations"),
			"spec":     pick(at(tree, "spec"), "providerID", "taints"),
			"status":   pick(at(tree, "status"), "addresses"),
		})
		var node v1.Node
		err := json.Unmarshal(data, &node)
		if err != nil || node.Name == "" || cmp.Or(textAt(tree, "kind"), "Node") != "Node" {
			return nil, fmt.Errorf("%s is not a Node with a name; give the output of: kubectl get nodes -o json",
				file.locate(tree, fmt.Sprint("item ", i+1)))
		}

		e, labels := newEntry(file.locate(tree, "Node "+node.Name)), node.Labels
		in := nodeplan.RecordFromAnnotation(&node)
		e.Instance, e.KeepName = in, true
		in.Name, in.ProviderId, in.Rack = node.Name, node.Spec.ProviderID, labels[nodekeys.RackLabel]
		in.Region = cmp.Or(labels[v1.LabelTopologyRegion], labels[v1.LabelFailureDomainBetaRegion])
		in.Zone = cmp.Or(labels[v1.LabelTopologyZone], labels[v1.LabelFailureDomainBetaZone])
		// The built-in providers of k3s and RKE2 put their own name here, and not the machine's type.
		kind := cmp.Or(labels[v1.LabelInstanceTypeStable], labels[v1.LabelInstanceType])
		if kind != "k3s" && kind != "rke2" {
			in.InstanceType = kind
		}
		in.Hardware = &musterv1.Hardware{SystemUuid: textAt(tree, "status", "nodeInfo", "systemUUID")}
		for _, a := range node.Status.Addresses {
			switch _, err := netip.ParseAddr(a.Address); {
			case a.Type == v1.NodeHostName: // the kubelet sets it
			case err != nil && (a.Type == v1.NodeInternalIP || a.Type == v1.NodeExternalIP):
				e.warning = fmt.Sprintf("the %s is %s, which is left out", a.Type, refusal.Quote(a.Address))
			default:
				in.Addresses = append(in.Addresses, &musterv1.Address{Type: string(a.Type), Address: a.Address})
			}
		}
		s.addRecord(e)
	}
	s.findRecordFields(func(*fields.Field) bool { return false })
	s.mayBePartial(whyPartialObjects(file.documents))
	return s, nil
}

// pick returns some members of an object.
func pick(object any, keys ...string) map[string]any {
	picked := map[string]any{}
	for _, key := range keys {
		picked[key] = at(object, key)
	}
	return picked
}
