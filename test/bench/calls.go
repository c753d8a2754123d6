package main

import (
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	largeFleet = 100_000
	smallFleet = 10_000
)

// calls compares the daemon's reads and writes with those of etcd and kube-apiserver.
//
// Each gRPC side has one connection, with its own Go client's codec, and each HTTP side has 64 of HTTP/1.1. ResolveNode
// asks by name and UUID, as the shim does for a new Node. The empty RPC is gRPC's health check, whose token is not
// checked.
func (b *bench) calls() {
	inv := b.newInventory()
	inv.fill(largeFleet)
	record := must(inv.GetInstance(b.ctx, &musterv1.GetInstanceRequest{Ref: nameOf(largeFleet / 2)}))

	progress("Filling etcd")
	etcd, value := b.securedEtcd(), string(must(proto.Marshal(record)))
	defer etcd.Close()
	const perTxn = 100
	runParallel(largeFleet/perTxn, func(batch int) error {
		var puts []clientv3.Op
		for n := range perTxn {
			puts = append(puts, clientv3.OpPut(nameOf(batch*perTxn+n), value))
		}
		_, err := etcd.Txn(b.ctx).Then(puts...).Commit()
		return err
	})

	rates := measureRates(callers, inv.resolver(), func(int) error {
		_, err := inv.health.Check(b.ctx, new(healthpb.HealthCheckRequest))
		return err
	}, func(n int) error {
		got, err := etcd.Get(b.ctx, nameOf(scatter(n, largeFleet)))
		if err == nil && len(got.Kvs) != 1 {
			return fmt.Errorf("etcd has no key %s", nameOf(scatter(n, largeFleet)))
		}
		return err
	})
	b.compareRounds("ResolveNode, 64 callers, 100,000 records", rates[0], "an empty RPC", rates[1], atLeast(0.8))
	b.compareRounds("the same", rates[0], fmt.Sprintf("etcd Get of %d bytes", len(value)), rates[2], atLeast(1.5))

	progress("Filling kube-apiserver")
	resource := b.customResources(2000, func(n int) json.RawMessage { return must(protojson.Marshal(machine(n))) })
	rates = measureRates(callers, b.getter(inv.URL()+"/v1/instances", inv.CAFile(), inv.token, largeFleet), resource)
	b.compareRounds("GET /v1/instances/NAME, 64 connections", rates[0], "GET of a custom resource", rates[1], atLeast(3))

	rates = measureRates(callers, inv.register, func(n int) error {
		_, err := etcd.Put(b.ctx, nameOf(largeFleet+n), value)
		return err
	})
	b.compareRounds("Durable registrations, 64 writers", rates[0], "etcd Put", rates[1], atLeast(1.5))
}

// onEtcd reports the rates of a daemon whose store is one etcd member.
func (b *bench) onEtcd() {
	inv := b.newInventory("--etcd", must(b.StartEtcd(b.ctx, 1))[0].URL)
	b.addValue("On etcd: import of 10,000 records", inv.fill(smallFleet))
	b.addValue("On etcd: ResolveNode, 64 callers", measureRates(callers, inv.resolver())[0].median())
	b.addValue("On etcd: durable registrations, 64 writers", measureRates(callers, inv.register)[0].median())
}
