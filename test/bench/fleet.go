package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const cluster = "prod"

// nameOf returns the name of the nth machine. Names are out of order, because sorted ones would favour a B-tree.
func nameOf(n int) string { return fmt.Sprintf("r%d-n%02d", n/40, n%40) }

func uuidOf(n int) string {
	sum := sha256.Sum256([]byte(nameOf(n)))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// machine returns the record of the nth machine. It has as many fields as a real one, and takes about 400 bytes.
func machine(n int) *musterv1.Instance {
	uuid := uuidOf(n)
	return &musterv1.Instance{
		Name: nameOf(n), Cluster: cluster, Region: "fra", Zone: "fra-" + string(rune('a'+n%3)),
		Rack: fmt.Sprint("r", n/40), InstanceType: "r650-32c-256g",
		Addresses: []*musterv1.Address{
			{Address: fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255)},
			{Address: fmt.Sprintf("2001:db8::%x:%x", n>>16, n&0xffff)},
		},
		Hardware: &musterv1.Hardware{
			SystemUuid: uuid, Serial: strings.ToUpper(uuid[:8]), Macs: []string{"02" + uuid[24:34], "06" + uuid[24:34]},
		},
		Labels: map[string]string{"example.com/tier": "batch", "example.com/pdu": fmt.Sprint("pdu-", n/20)},
		Bmc:    &musterv1.Bmc{Url: "redfish://bmc-" + nameOf(n) + ".example.com"},
	}
}

// macOf returns a machine's first MAC, with colons.
func macOf(in *musterv1.Instance) string {
	return net.HardwareAddr(must(hex.DecodeString(in.Hardware.Macs[0]))).String()
}

// An inventory is a daemon, with TLS and tokens on, and one connection to it.
type inventory struct {
	*bench
	*rig.Daemon
	musterv1.InventoryServiceClient
	conn   *grpc.ClientConn
	fleet  musterv1.FleetServiceClient
	health healthpb.HealthClient
	token  string
	size   int
}

type bearerToken string

func (b bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearerToken) RequireTransportSecurity() bool { return true }

func (b *bench) newInventory(args ...string) *inventory {
	return b.startInventory(b.NewDaemon(args...))
}

func (b *bench) startInventory(daemon *rig.Daemon) *inventory {
	inv := &inventory{bench: b, Daemon: daemon}
	check(inv.Start(b.ctx))
	inv.token = strings.TrimSpace(inv.muster("", "token", "create", "--role", "editor"))
	inv.connect()
	return inv
}

func (inv *inventory) connect() {
	conn := must(grpc.NewClient(inv.GRPCAddr,
		grpc.WithTransportCredentials(must(credentials.NewClientTLSFromFile(inv.CAFile(), ""))),
		grpc.WithPerRPCCredentials(bearerToken(inv.token)),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.ForceCodecV2(wire.ClientCodec)))) // as in muster's own client
	inv.InventoryServiceClient, inv.health = musterv1.NewInventoryServiceClient(conn), healthpb.NewHealthClient(conn)
	inv.conn, inv.fleet = conn, musterv1.NewFleetServiceClient(conn)
}

func (inv *inventory) muster(stdin string, args ...string) string {
	stdout, _, err := inv.CLI(inv.ctx, stdin, args...)
	check(err)
	return stdout
}

// fill imports more machines from a CSV file, and returns how long muster import took.
func (inv *inventory) fill(size int) measurement {
	table := inv.moreMachines(size)
	return timed(func() { inv.muster(table, "import", "-") })
}

// moreMachines returns a CSV file of machines that the inventory lacks, and counts them as its own.
func (inv *inventory) moreMachines(size int) string {
	progress("Importing %d records", size)
	table := machineTable(inv.size, size)
	inv.size += size
	return table
}

func machineTable(first, size int) string {
	all := make([]*musterv1.Instance, size)
	for n := range all {
		all[n] = machine(first + n)
		for _, a := range all[n].Addresses {
			a.Type = "InternalIP"
		}
	}
	var table strings.Builder
	writer := importer.NewCSVWriter(&table)
	check(writer.WriteHeader())
	for i, in := range all {
		check(writer.Write(in, i == len(all)-1))
	}
	return table.String()
}

// resolver returns a call that resolves a Node as the shim does for a new one, by only its name and UUID.
func (inv *inventory) resolver() call {
	requests := make([]*musterv1.ResolveNodeRequest, inv.size)
	for n := range requests {
		requests[n] = &musterv1.ResolveNodeRequest{Cluster: cluster, Name: nameOf(n), SystemUuid: uuidOf(n)}
	}
	return func(n int) error {
		req := requests[scatter(n, inv.size)]
		verdict, err := inv.ResolveNode(inv.ctx, req)
		if err == nil && verdict.Instance.GetName() != req.Name {
			return fmt.Errorf("%s: %s", req.Name, verdict.Reason)
		}
		return err
	}
}

func (inv *inventory) register(n int) error {
	_, err := inv.CreateInstance(inv.ctx, &musterv1.CreateInstanceRequest{Instance: machine(inv.size + n)})
	return err
}

func (inv *inventory) setZone(name, zone string) error {
	req := &musterv1.UpdateInstanceRequest{Ref: name, Instance: &musterv1.Instance{Zone: zone}}
	_, err := inv.UpdateInstance(inv.ctx, req)
	return err
}

// memory returns a process's current and peak resident memory, including memory-mapped files.
func memory(p *rig.Process) (now, peak measurement) {
	resident, highest, err := p.Memory()
	check(err)
	return measurement{float64(resident) / 1e6, " MB"}, measurement{float64(highest) / 1e6, " MB"}
}
