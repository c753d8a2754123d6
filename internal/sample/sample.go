// Package sample fills a daemon with 400 made-up machines in three clusters, and plays their shims.
package sample

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An AddBMC gives a machine a simulated BMC, and returns its URL. The record names the credentials "lab".
type AddBMC func(name, uuid string, isOn bool) (url string)

// A Fleet is the sample in one daemon.
type Fleet struct {
	client *client.Client
	// members are the machines of the pool, which have BMCs.
	members []string
	// mu is held while a shim reports.
	mu       sync.Mutex
	nodes    map[string][]*musterv1.Node // by cluster
	mayDrain bool
}

var racks = []struct {
	name, zone, cluster, model string
	machines, height           int
}{
	{"a01", "fra-a", "web", "r650-32c-256g", 38, 1}, {"a02", "fra-a", "web", "r650-32c-256g", 38, 1},
	{"a03", "fra-a", "web", "r650-32c-256g", 34, 1}, {"a04", "fra-a", "batch", "dl360-64c-512g", 36, 1},
	{"a05", "fra-a", "batch", "dl360-64c-512g", 30, 1}, {"a06", "fra-a", "batch", gpuModel, 8, 4},
	{"b01", "fra-b", "web", "r650-32c-256g", 40, 1}, {"b02", "fra-b", "web", "r650-32c-256g", 40, 1},
	{"b03", "fra-b", "batch", "dl360-64c-512g", 40, 1}, {"b04", "fra-b", "batch", "dl360-64c-512g", 40, 1},
	{"c01", "ams-a", "edge", "sys-110d-16c", 28, 1}, {"c02", "ams-a", "edge", "sys-110d-16c", 28, 1},
}

const gpuModel = "xe9680-8xh100"

var (
	notReady    = []string{"a01-n17", "a04-n09", "b02-n31"}
	withoutNode = []string{"a03-n33", "a03-n34", "a06-n06", "a06-n07", "a06-n08", "c02-n28"}
)

// Fill needs an admin's client, and a daemon that has the credentials of the BMCs.
func Fill(ctx context.Context, c *client.Client, addBMC AddBMC) (*Fleet, error) {
	f := &Fleet{client: c, nodes: map[string][]*musterv1.Node{}}
	because := func(reason string) context.Context { return changeid.Outgoing(ctx, changeid.New(), reason) }
	if err := f.importMachines(because("the first inventory"), addBMC); err != nil {
		return nil, err
	}
	return f, errors.Join(
		f.Report(ctx),
		f.makePool(because("let idle GPU servers sleep")),
		f.makeAddresses(because("one range for all clusters")),
		f.enrol(ctx),
		f.edit(because("new top-of-rack switch"), &musterv1.Instance{Maintenance: &musterv1.Maintenance{Reason: "new top-of-rack switch"}},
			"a05-n01", "a05-n02", "a05-n03", "a05-n04"),
		f.edit(because("ticket OPS-2214"), &musterv1.Instance{Notes: "DIMM B3 has correctable errors. A spare is on order."}, "a01-n17"),
	)
}

func hardwareOf(name string) *musterv1.Hardware {
	sum := sha256.Sum256([]byte(name))
	return &musterv1.Hardware{
		SystemUuid: fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]),
		Serial:     fmt.Sprintf("CZ%X", sum[16:20]), Macs: []string{fmt.Sprintf("02%x10", sum[20:24]), fmt.Sprintf("02%x11", sum[20:24])},
	}
}

func (f *Fleet) importMachines(ctx context.Context, addBMC AddBMC) error {
	req := new(musterv1.ImportInstancesRequest)
	for r, rack := range racks {
		for n := 1; n <= rack.machines; n++ {
			name := fmt.Sprintf("%s-n%02d", rack.name, n)
			in := &musterv1.Instance{
				Name: name, Id: "asset-" + name, Cluster: rack.cluster, Region: rack.zone[:3], Zone: rack.zone, Rack: rack.name,
				RackUnit: int32(1 + (n-1)*rack.height), InstanceType: rack.model, Hardware: hardwareOf(name),
				Addresses: []*musterv1.Address{{Address: fmt.Sprintf("10.20.%d.%d", r+1, n+10)}},
				Labels:    map[string]string{"example.com/pdu": fmt.Sprint(rack.name, "-", 1+n%2)},
			}
			if rack.model == gpuModel {
				f.members = append(f.members, name)
				url := addBMC(name, in.Hardware.SystemUuid, !slices.Contains(withoutNode, name))
				in.Bmc, in.Labels = &musterv1.Bmc{Url: url, Credentials: "lab"}, nil
			}
			if !slices.Contains(withoutNode, name) {
				f.nodes[in.Cluster] = append(f.nodes[in.Cluster], &musterv1.Node{
					Name: name, InstanceId: in.Id, Outcome: musterv1.InstanceNode_MANAGED, Ready: !slices.Contains(notReady, name),
					NotReadyTime: timestamppb.Now(), // the daemon drops that of a Ready Node
				})
			}
			req.Instances = append(req.Instances, in)
		}
	}
	for i, name := range []string{"edge-spare-1", "worker-c02-28"} {
		f.nodes["edge"] = append(f.nodes["edge"], &musterv1.Node{
			Name: name, NodeIps: []string{fmt.Sprint("10.20.12.", 200+i)}, Outcome: musterv1.InstanceNode_WAITING, Reason: "InstanceNotFound",
			Message: "no record has the name " + name + ", its system UUID or its address; register the machine, or add an alias",
		})
	}
	if _, err := f.client.Import(ctx, req); err != nil {
		return err
	}
	for _, in := range req.Instances {
		report := &musterv1.ReportPowerRequest{Ref: in.Id, State: musterv1.Power_ON}
		if slices.Contains(withoutNode, in.Name) {
			report.State = musterv1.Power_OFF
		}
		if _, err := f.client.ReportPower(ctx, report); err != nil {
			return err
		}
	}
	return nil
}

// Report does what each cluster's shim does once a minute.
func (f *Fleet) Report(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for cluster, all := range f.nodes {
		req := &musterv1.ReportNodesRequest{Cluster: cluster, ClusterUid: cluster, ShimVersion: "(simulated)", Nodes: all, MayDrain: f.mayDrain}
		if _, err := f.client.ReportNodes(ctx, req); err != nil {
			return err
		}
	}
	return nil
}

// KeepReporting returns when ctx ends.
func (f *Fleet) KeepReporting(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
			_ = f.Report(ctx) // the console shows the clusters as silent
		}
	}
}

func (f *Fleet) edit(ctx context.Context, with *musterv1.Instance, names ...string) error {
	for _, name := range names {
		if _, err := f.client.UpdateInstance(ctx, &musterv1.UpdateInstanceRequest{Ref: name, Instance: with}); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) enrol(ctx context.Context) error {
	ctx = changeid.Outgoing(ctx, changeid.New(), "")
	for i := range 3 {
		facts := &musterv1.Instance{
			Name: "ubuntu-server", InstanceType: "r660-48c-384g", Hardware: hardwareOf(fmt.Sprint("new", i)),
			Addresses: []*musterv1.Address{{Address: fmt.Sprint("10.20.99.", 101+i)}},
		}
		facts.Hardware.Facts = &musterv1.HardwareFacts{
			CpuModel: "Intel(R) Xeon(R) Gold 6442Y", CpuSockets: 2, CpuCores: 48, CpuThreads: 96, MemoryBytes: 384 << 30,
			Disks: []*musterv1.HardwareFacts_Disk{{Name: "nvme0n1", Id: fmt.Sprintf("nvme-eui.%032x", i+1), SizeBytes: 960e9, Model: "NVMe RI 960GB"}},
			Nics:  []*musterv1.HardwareFacts_Nic{{Name: "eno1", Mac: facts.Hardware.Macs[0], Link: "up", SpeedMbps: 25000}},
		}
		if _, err := f.client.EnrollInstance(ctx, &musterv1.EnrollInstanceRequest{Instance: facts}); err != nil {
			return err
		}
	}
	return nil
}
