package importer

import (
	"strings"
	"testing"
)

const (
	metal3Hosts = `---
{apiVersion: v1, kind: Secret, metadata: {name: n1-bmc}, stringData: {password: hunter2}}
---
kind: BareMetalHost
metadata: {name: n1, namespace: lab}
spec: {bootMACAddress: "00:00:5e:00:53:01", bmc: {address: "198.51.100.1"}}
---
kind: HardwareData
metadata: {name: n1, namespace: lab}
spec:
  hardware:
    systemVendor: {serialNumber: "0123", productName: "R650 (SKU=0912)"}
    nics: [{mac: "00:00:5E:00:53:01", ip: 192.0.2.1}, {mac: "00:00:5e:00:53:01", ip: "fe80::1%eth0"}]
---
{kind: BareMetalHost, metadata: {name: n2}, spec: {bmc: {address: "ipmi://root:hunter2@198.51.100.2"}}}
`
	tinkerbellHardware = `
apiVersion: tinkerbell.org/v1alpha1
kind: Hardware
metadata: {name: slot-1}
spec:
  userData: "password: hunter2"
  bmcRef: {name: bmc-1}
  interfaces: [{dhcp: {hostname: n1, mac: "00:00:5e:00:53:01", ip: {address: 192.0.2.1}}}]
---
{kind: Machine, metadata: {name: bmc-1}, spec: {connection: {host: 198.51.100.1}}}
`
	maasMachines = `[{"system_id": "abc", "hostname": "n1", "zone": {"name": "default"}, "power_parameters": {"power_pass": "hunter2"},
		"hardware_info": {"system_serial": "Unknown", "system_product": "R650"}, "ip_addresses": ["172.17.0.1", "192.0.2.1"],
		"interface_set": [{"type": "physical", "mac_address": "00:00:5e:00:53:01"},
			{"type": "bridge", "parents": [], "mac_address": "02:42:00:00:00:01", "links": [{"ip_address": "172.17.0.1"}]},
			{"type": "bridge", "parents": ["eth0"], "links": [{"ip_address": "192.0.2.1"}]}]}]`
)

func TestOtherSystemsFiles(t *testing.T) {
	const n1 = "name=n1 ip=192.0.2.1"
	for _, c := range []struct {
		promise, data string
		options       Options
		rows, report  string
	}{
		{"Metal3", metal3Hosts, Options{},
			"name=n1 instanceType=R650 ip=192.0.2.1 serial=0123 macs=00:00:5e:00:53:01 bmc=ipmi://198.51.100.1; name=n2", "n2 at line 15: the BMC is left out"},
		{"Tinkerbell", tinkerbellHardware, Options{}, n1 + " macs=00:00:5e:00:53:01 bmc=198.51.100.1", "Tinkerbell"},
		{"MAAS", maasMachines, Options{}, "name=n1 instanceType=R650 ip=192.0.2.1 macs=00:00:5e:00:53:01", "MAAS"},
		{"NetBox's virtual machines", `[{"name": "n1", "vcpus": 2, "cluster": {"name": "vsan"}, "primary_ip4": {"address": "192.0.2.1"}}]`,
			Options{}, n1, "virtual machines"},
		{"a list from the API server may be a page", `{"kind": "BareMetalHostList", "items": [{"metadata": {"name": "n1"}}]}`, Options{}, "name=n1; partial", "kubectl get baremetalhosts"},

		{"a VM's host is not its name", "Host,VM,Primary IP Address\nesx,n1,192.0.2.1\n", Options{}, n1, "or --map name=Host"},
		{"in a hypervisor's export that is no doubt", "Host,Guest,Guest OS,IP\nesx,n1,Linux,192.0.2.1\n", Options{}, n1, ""},
		{"a VM's number is not its name", "Node,VM,IP\nn1,101,192.0.2.1\n", Options{}, n1, ""},
		{"nor is yes", "Host,IP,Virtual Machine\nn1,192.0.2.1,yes\n", Options{}, n1, ""},
		{"a host name comes first", "Hostname,VM Name,IP\nn1,prod-n1,192.0.2.1\n", Options{}, n1, "--map 'name=VM Name'"},
		{"one column about the hypervisor", "Hostname,Cluster,Hypervisor\nn1,prod,esx\n", Options{}, "name=n1 cluster=prod", ""},
		{"PowerCLI", "Name,PowerState,VMHost,Cluster\nn1,on,esx,vsan\n", Options{}, "name=n1", "warning: the column \"Cluster\""},
		{"NetBox's table of VMs", "Name,Status,Site,Cluster,Role,VCPUs\nn1,Active,fra,vsan,k8s,4\n", Options{}, "name=n1", ""},
		{"a note beside the header", "Name,IP,,Gateway,192.0.2.254\nn1,192.0.2.1,,,\n", Options{}, n1, ""},
		{"a tag is no password", "Name,tag_gpu-passthrough\nn1,true\n", Options{Map: []string{"labels.gpu=tag_gpu-passthrough"}}, "name=n1 labels=gpu=true", ""},
		{"nor is its cluster ours", "Name,Guest OS,Cluster\nn1,Linux,vsan\n", Options{Set: []string{"cluster=prod"}}, "name=n1 cluster=prod", "--map cluster=Cluster"},
		{"unless it is mapped", "VM,Cluster\nn1,prod\n", Options{Map: []string{"cluster=Cluster"}}, "name=n1 cluster=prod", ""},
		{"a column may hide --set", "Name,Cluster\nn1,old\n", Options{Set: []string{"cluster=prod"}}, "name=n1 cluster=old", "add --map cluster="},
		{"IPs that are left out", "Name,Data Net\nn1,192.0.2.1/24\n", Options{}, "name=n1", "add --map 'ip=Data Net'"},
		{"Nautobot", "name,device_type__model,rack__name,primary_ip4__host\nn1,R650,NoObject,192.0.2.1\n", Options{}, "name=n1 instanceType=R650 ip=192.0.2.1", ""},
		{"two names", "Name,Hostname\nMail,n1\n", Options{}, "name=Mail", "add --map name=Name or --map name=Hostname"},
		{"an unnamed device", "Name,IP\nn1,192.0.2.1\nUnnamed device,\n", Options{}, n1 + "; filtered name=Unnamed device", "line 3: a device without a name"},
		{"a mistyped --where", "Name,Role\nn1,Server\n", Options{Where: []string{"role=Sever"}}, "filtered name=n1", `the column "Role" has "Server"`},
		{"Markdown", "```\n| Host | IP |\n|:--|--:|\n| `n1` | **192.0.2.1** |\n```\n", Options{}, n1, ""},
		{"kubectl's table", "NAME   INTERNAL-IP   OS-IMAGE       EXTERNAL-IP\nn1     192.0.2.1     Debian  12     <none>\n", Options{}, n1, "aligned"},
		{"--format decides", "[node]\nn1\n", Options{Format: "csv"}, "name=n1", ""},

		{"no header", "node,192.0.2.1\nn2,192.0.2.2\n", Options{}, "error: line 1 would be the header, but a heading there is an IP address", ""},
		{"no header, and MACs", "n1,server,00:00:5e:00:53:01\nn2,agent,00:00:5e:00:53:02\n", Options{}, "error: no row is a header", ""},
		{"no header, and a row without an IP", "n1,server,192.0.2.1\nn2,server,\nn3,agent,192.0.2.3\n", Options{}, "error: line 1 would be", ""},
		{"hosts in a list", "spec:\n  hosts: [{role: worker}]\n", Options{}, "error: it is JSON or YAML of no known format", ""},
		{"nodes beside a name", "name: lab\nnodes:\n- address: 192.0.2.1\n", Options{}, "error: it is JSON or YAML of no known format", ""},
		{"columns that do not line up", "NAME  IP\nlong-name 192.0.2.1\n", Options{}, "error: line 2: its cells do not line up", ""},
		{"another program's hosts", "kind: Cluster\nspec:\n  hosts: [{role: worker}]\n", Options{}, "error: it is JSON or YAML of no known format", ""},
		{"another program's nodes", "nodes:\n- address: 192.0.2.1\n", Options{}, "error: it is JSON or YAML of no known format", ""},
		{"a template", `{"_meta": {"hostvars": {"n1": {"ip": "{{ a b }}"}}}}`, Options{}, "name=n1 ip: the variable is a template", ""},
		{"an unknown format", "", Options{Format: "pdf"}, `error: --format: "pdf" is not a format; use one of xlsx`, ""},
	} {
		got := read(t, c.data, c.options)
		if isExact := !strings.Contains(c.rows, ": "); isExact && got != c.rows || !strings.HasPrefix(got, c.rows) {
			t.Errorf("%s: got %s", c.promise, got)
		}
		if file, err := Read(t.Context(), []byte(c.data), c.options); err == nil {
			report := strings.Join(file.Report, "\n")
			if !strings.Contains(report, c.report) || c.report == "" && strings.Contains(report, "warning") {
				t.Errorf("%s: the report is\n%s", c.promise, report)
			}
		}
	}
}
