package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const rackSize = 40

// A site is a daemon with a fleet that has some of everything, in proportion to its size.
type site struct {
	*inventory
	admin   *client.Client
	browser *http.Client
	servers []*rig.Process
	// bmcAddress is in every BMC's URL. It is on loopback, and the daemon has no credentials for it.
	bmcAddress string
	variables  map[string]string
	round      int
	reported   time.Time
}

func (b *bench) newSite(store string, size int) *site {
	progress("Making a fleet of %d machines on %s", size, store)
	s := &site{bmcAddress: rig.FreeAddress()}
	var args []string
	if store == "etcd" {
		etcd := must(b.StartEtcd(b.ctx, 1))[0]
		args, s.servers = []string{"--etcd", etcd.URL}, []*rig.Process{etcd.Process}
	}
	s.inventory = b.newInventory(args...)
	s.size, s.servers = size, append(s.servers, s.Process)
	s.token = strings.TrimSpace(string(must(os.ReadFile(s.TokenFile()))))
	s.connect()
	s.admin, s.browser = must(s.Client()), must(s.SignIn(b.ctx, s.token))

	s.addResources()
	imported := s.addMachines()
	s.addPast()
	subject := s.machine(5*rackSize + 7)
	edit := &musterv1.EditInstancesRequest{Refs: []string{s.machine(9).Name}}
	edit.Action = &musterv1.EditInstancesRequest_Set{Set: &musterv1.Instance{Notes: "to be undone"}}
	s.variables = map[string]string{
		"name": subject.Name, "ip": subject.Addresses[0].Address, "mac": macOf(subject), "rack": subject.Rack,
		"zone": subject.Zone, "cluster": subject.Cluster, "big": s.clusterName(0), "spare": s.machine(6*rackSize - 1).Name,
		"import": imported, "change": must(s.admin.EditInstances(b.ctx, edit)).ChangeId,
		"lancluster": s.clusterOf(3), "pools": s.endClaims(s.clusterOf(3)),
		"dir": must(os.MkdirTemp(b.Dir, "files")),
	}
	s.writeFile("rack.csv", s.muster("", "export", "--rack", subject.Rack, "-o", "csv"))
	s.writeFile("rack.yaml", s.muster("", "export", "--rack", subject.Rack, "-o", "manifests"))
	s.writeFile("big.csv", s.muster("", "export", "--cluster", s.clusterName(0), "-o", "csv"))
	s.writeFile("big.yaml", s.muster("", "export", "--cluster", s.clusterName(0), "-o", "manifests"))
	s.writeTerraformFiles()
	roll := &musterv1.Roll{Name: "kernel", Action: musterv1.Roll_RUN, NoReboot: true}
	roll.Filter = &musterv1.ListInstancesRequest{Cluster: s.clusterName(0)}
	s.variables["runner"] = must(s.admin.StartRoll(b.ctx, &musterv1.StartRollRequest{Roll: roll})).Runner
	return s
}

func (s *site) close() {
	check(s.admin.Close())
	check(s.conn.Close())
	for _, server := range slices.Backward(s.servers) {
		server.Kill()
	}
}

// clusters stays under the 100 that may report for the first time at once.
func (s *site) clusters() int { return 8 + s.size/500 }

func (*site) clusterName(n int) string { return fmt.Sprintf("payments-platform-production-%03d", n) }

// clusterOf gives every tenth rack to the first cluster, and spreads the others over the rest.
func (s *site) clusterOf(rack int) string {
	if rack%10 == 0 {
		return s.clusterName(0)
	}
	return s.clusterName(1 + rack%(s.clusters()-1))
}

// machine returns a record with a long name and 16 labels. One rack in ten is a machine pool.
func (s *site) machine(n int) *musterv1.Instance {
	in, rack, unit := machine(n), n/rackSize, n%rackSize
	in.Name = fmt.Sprintf("compute-%s-rack%04d-unit%02d.frankfurt.dc.example.com", uuidOf(rack * rackSize)[:4], rack, unit)
	in.Id, in.Cluster, in.Zone = fmt.Sprint("asset-", n), s.clusterOf(rack), fmt.Sprint("europe-frankfurt-", rack%3)
	in.Rack, in.RackUnit = fmt.Sprintf("hall-2-rack-%04d", rack), int32(1+unit)
	in.Addresses[0].Address = fmt.Sprintf("10.%d.%d.%d", rack>>8, rack&255, 10+unit)
	in.BootProfile = fmt.Sprint("profile-", rack/10)
	in.Network = &musterv1.Network{Uplinks: in.Hardware.Macs[:1]}
	in.Bmc.Url = fmt.Sprintf("redfish://%s/redfish/v1/Systems/%d", s.bmcAddress, n)
	for i := range 14 {
		in.Labels[fmt.Sprint("inventory.example.com/attribute-", i)] = fmt.Sprint("Value-", n%(2+i*i*i))
	}
	if rack%10 == 3 {
		in.Pool = fmt.Sprint("pool-", rack/10)
	}
	if n%10 == 0 {
		in.Notes = fmt.Sprintf("Ticket OPS-%d: the fan was replaced.", n)
	}
	return in
}

// addResources adds a subnet and a token for each rack, and a profile and three pools for every ten.
func (s *site) addResources() {
	must(s.admin.PutBootProfile(s.ctx, &musterv1.PutBootProfileRequest{
		Ref: "unused", Profile: &musterv1.BootProfile{UserData: "#cloud-config\n"},
	}))
	must(s.admin.PutSubnet(s.ctx, &musterv1.PutSubnetRequest{Ref: "six", Subnet: &musterv1.Subnet{Cidr: "2001:db8::/64"}}))
	runParallel(s.size/rackSize, func(rack int) error {
		steps := fmt.Sprintf(`rpc PutSubnet {"ref": "subnet-%d", "subnet": {"cidr": "%[2]s.0/24", "gateway": "%[2]s.1", `+
			`"allocate": ["%[2]s.100-%[2]s.250"]}} && `+
			`rpc CreateToken {"token": {"name": "token-%[1]d", "role": "editor", "cluster": %[3]q}}`,
			rack, fmt.Sprintf("10.%d.%d", rack>>8, rack&255), s.clusterOf(rack))
		if rack%10 == 3 {
			steps += fmt.Sprintf(` && rpc PutMachinePool {"ref": "pool-%d", "pool": {"cluster": %[2]q, `+
				`"allocatable": {"cpu": "32", "memory": "250Gi"}}} && `+
				`rpc PutAddressPool {"ref": "lan-%[1]d", "pool": {"ranges": ["172.16.%[1]d.0/24"], "clusters": [%[2]q]}} && `+
				`rpc PutAddressPool {"ref": "six-%[1]d", "pool": {"ranges": ["2001:db8:1%[1]d::/64"], "clusters": [%[2]q]}} && `+
				`rpc PutBootProfile {"ref": "profile-%[1]d", "profile": {"template": true, "generateNetworkConfig": true, `+
				`"userData": "#cloud-config\nhostname: {{ .Name }}\n"}}`, rack/10, s.clusterOf(rack))
		}
		_, err := s.run(steps)
		return err
	})
}

// addMachines also reports a Node for all but the last machine of each rack, and in each cluster one that has no
// machine. It returns the id of the import's change.
func (s *site) addMachines() string {
	req := &musterv1.ImportInstancesRequest{Source: "assets"}
	nodes := map[string][]*musterv1.Node{}
	for n := range s.size {
		in := s.machine(n)
		req.Instances = append(req.Instances, in)
		if n%rackSize < rackSize-1 {
			nodes[in.Cluster] = append(nodes[in.Cluster], &musterv1.Node{
				Name: in.Name, InstanceId: in.Id, Outcome: musterv1.InstanceNode_MANAGED, Ready: n%100 != 50,
			})
		}
	}
	imported := must(s.admin.Import(s.ctx, req))
	if imported.Refusal != "" {
		check(fmt.Errorf("%s: %v", imported.Refusal, imported.Results[0]))
	}
	for name, all := range nodes {
		all = append(all, &musterv1.Node{Name: "control-plane", Outcome: musterv1.InstanceNode_WAITING})
		for some := range slices.Chunk(all, nodesPerReport) {
			s.reportNodes(name, some)
		}
	}
	return imported.ChangeId
}

func (s *site) reportNodes(cluster string, nodes []*musterv1.Node) {
	req := &musterv1.ReportNodesRequest{Cluster: cluster, ClusterUid: cluster, Nodes: nodes, MayDrain: true}
	must(s.admin.ReportNodes(s.ctx, req))
}

// keepClustersAlive reports as often as the shims would, so that no cluster counts as silent.
func (s *site) keepClustersAlive() {
	if time.Since(s.reported) < time.Minute {
		return
	}
	for n := range s.clusters() {
		s.reportNodes(s.clusterName(n), nil)
	}
	s.reported = time.Now()
}

// addPast gives addresses to Services and changes single machines, each a quarter as often as there are machines.
func (s *site) addPast() {
	runParallel(s.size/4, func(n int) error {
		pool := n / 100
		_, err := s.run(fmt.Sprintf(`rpc AssignAddresses {"cluster": %q, "clusterUid": %[1]q, "service": `+
			`{"service": "checkout/frontend-%d", "current": ["172.16.%d.%d"], "families": ["IPV4"]}} && `+
			`rpc UpdateInstance {"ref": "asset-%d", "instance": {"labels": {"example.com/audit": "done"}}}`,
			s.clusterOf(10*pool+3), n, pool, 10+n%100, 4*n))
		return err
	})
}

// endClaims tells the daemon that a cluster has no other addresses, so that its pools hand out new ones.
// It returns the version of the pools.
func (s *site) endClaims(cluster string) string {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	news := must(must(s.admin.WatchAddresses(ctx, &musterv1.WatchAddressesRequest{Cluster: cluster})).Recv())
	req := &musterv1.AssignAddressesRequest{Cluster: cluster, ClusterUid: cluster, ClaimedVersion: news.PoolsVersion}
	must(s.admin.AssignAddresses(ctx, req))
	return news.PoolsVersion
}
