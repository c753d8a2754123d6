package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const bootingMachines = 64

// userData has a verb for each of a machine's values: its name, IP, zone, rack and type.
const userData = `#cloud-config
hostname: %[1]s
manual_cache_clean: true
ntp:
  servers: [ntp1.example.com, ntp2.example.com]
package_update: true
packages: [containerd, kubelet, kubeadm, open-iscsi, nfs-common]
write_files:
  - path: /etc/modules-load.d/kubernetes.conf
    content: |
      overlay
      br_netfilter
  - path: /etc/sysctl.d/90-kubernetes.conf
    content: |
      net.ipv4.ip_forward = 1
      net.ipv6.conf.all.forwarding = 1
      net.bridge.bridge-nf-call-iptables = 1
  - path: /etc/motd
    content: |
      %[1]s is a %[5]s in the rack %[4]s of %[3]s.
  - path: /etc/kubernetes/join.yaml
    permissions: "0600"
    content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: JoinConfiguration
      discovery:
        file: {kubeConfigPath: /etc/kubernetes/discovery.conf}
      nodeRegistration:
        name: %[1]s
        kubeletExtraArgs:
          - {name: cloud-provider, value: external}
          - {name: node-ip, value: "%[2]s"}
          - {name: node-labels, value: "example.com/zone=%[3]s,example.com/rack=%[4]s"}
runcmd:
  - systemctl restart systemd-modules-load systemd-sysctl
  - systemctl enable --now containerd kubelet
  - kubeadm join --config /etc/kubernetes/join.yaml
`

var bootValueNames = []string{"name", "ip", "zone", "rack", "type"}

// bootValues returns the nth machine's values for userData.
func bootValues(n int) []any {
	in := machine(n)
	ips := in.Addresses[0].Address + "," + netip.MustParseAddr(in.Addresses[1].Address).String()
	return []any{in.Name, ips, in.Zone, in.Rack, in.InstanceType}
}

// boot compares the boot server with poseidon/matchbox. Both find a machine by its MAC, and fill in one template.
//
// With a group for each machine, matchbox reads every group's file for each request. With the values in the URL, it
// looks up nothing.
func (b *bench) boot() {
	const work = "Serve user-data to 64 booting machines"
	ours := b.musterBootServer()
	program := os.Getenv("MATCHBOX")
	if program == "" {
		b.add(work, measureRates(callers, ours)[0].median().String(), "matchbox", "", "",
			"skipped: set MATCHBOX to the path of that program")
		return
	}
	rates := measureRates(callers, ours, b.matchboxWithGroups(program), b.matchboxWithOneGroup(program))
	b.compareRounds(work, rates[0], "matchbox, with a group for each", rates[1], atLeast(2))
	b.compareRounds("the same", rates[0], "matchbox, with the values in the URL", rates[2], atLeast(1))
}

func (b *bench) musterBootServer() call {
	address := rig.FreeAddress()
	inv := b.newInventory("--boot-listen", address)
	inv.fill(bootingMachines)
	template := fmt.Sprintf(userData, "{{.Name}}", "{{.NodeIP}}", "{{.Zone}}", "{{.Rack}}", "{{.InstanceType}}")
	inv.muster("", "profile", "set", "default", "--template", "--user-data", must(b.WriteFile("user-data", []byte(template))))
	token := strings.TrimSpace(inv.muster("", "token", "create", "--role", "boot"))
	return b.booter(func(n int) string {
		return fmt.Sprintf("http://%s/boot/%s/%s/user-data", address, token, macOf(machine(n)))
	})
}

// matchboxWithGroups keeps each machine's values in its own group, as muster keeps them in its record.
func (b *bench) matchboxWithGroups(program string) call {
	groups := map[string]any{}
	for n := range bootingMachines {
		metadata := map[string]any{}
		for i, value := range bootValues(n) {
			metadata[bootValueNames[i]] = value
		}
		groups[nameOf(n)] = map[string]any{
			"id": nameOf(n), "profile": "worker", "selector": map[string]string{"mac": macOf(machine(n))}, "metadata": metadata,
		}
	}
	base := b.startMatchbox(program, "", groups)
	return b.booter(func(n int) string { return base + "/generic?mac=" + macOf(machine(n)) })
}

// matchboxWithOneGroup is matchbox at its fastest. It knows no machine, so each one sends its own values.
func (b *bench) matchboxWithOneGroup(program string) call {
	base := b.startMatchbox(program, ".request.query", map[string]any{"all": map[string]any{"id": "all", "profile": "worker"}})
	return b.booter(func(n int) string {
		query := url.Values{}
		for i, value := range bootValues(n) {
			query.Set(bootValueNames[i], fmt.Sprint(value))
		}
		return base + "/generic?" + query.Encode()
	})
}

// startMatchbox returns its URL. The template finds the machine's values under valuesPath.
func (b *bench) startMatchbox(program, valuesPath string, groups map[string]any) string {
	dir := must(os.MkdirTemp(b.Dir, "matchbox-"))
	write := func(folder, name string, content []byte) {
		check(os.MkdirAll(filepath.Join(dir, folder), 0o700))
		check(os.WriteFile(filepath.Join(dir, folder, name), content, 0o600))
	}
	var actions []any
	for _, name := range bootValueNames {
		actions = append(actions, "{{"+valuesPath+"."+name+"}}")
	}
	write("generic", "user-data", fmt.Appendf(nil, userData, actions...))
	write("profiles", "worker.json", []byte(`{"id": "worker", "generic_id": "user-data"}`))
	for id, group := range groups {
		write("groups", id+".json", must(json.Marshal(group)))
	}

	address := rig.FreeAddress()
	matchbox := must(b.Start(program, "-address", address, "-data-path", dir, "-assets-path", ""))
	check(matchbox.Await(b.ctx, func() error {
		_, err := rig.Fetch(b.ctx, http.DefaultClient, http.MethodGet, "http://"+address, "")
		return err
	}))
	return "http://" + address
}

// booter returns a call that fetches one machine's user-data, and checks every byte of it.
func (b *bench) booter(urlOf func(n int) string) call {
	var urls, wanted [bootingMachines]string
	for n := range bootingMachines {
		urls[n], wanted[n] = urlOf(n), fmt.Sprintf(userData, bootValues(n)...)
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers, DisableCompression: true}}
	return func(n int) error {
		n %= bootingMachines
		got, err := rig.Fetch(b.ctx, client, http.MethodGet, urls[n], "")
		if err == nil && got != wanted[n] {
			return fmt.Errorf("%s got the wrong user-data:\n%s", nameOf(n), got)
		}
		return err
	}
}
