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
	large = 100_000
	small = 10_000
)

// calls sets the daemon's reads and writes beside etcd's and kube-apiserver's.
func (b *bench) calls() {
	inv := b.newInventory()
	inv.fill(large)
	record := must(inv.GetInstance(b.ctx, &musterv1.GetInstanceRequest{Ref: nameOf(large / 2)}))

	progress("Filling etcd")
	etcd, value := b.securedEtcd(), string(must(proto.Marshal(record)))
	defer etcd.Close()
	const perTxn = 100
	each(large/perTxn, func(batch int) error {
		var puts []clientv3.Op
		for n := range perTxn {
			puts = append(puts, clientv3.OpPut(nameOf(batch*perTxn+n), value))
		}
		_, err := etcd.Txn(b.ctx).Then(puts...).Commit()
		return err
	})

	rates := race(callers, inv.resolver(), func(int) error {
		_, err := inv.health.Check(b.ctx, new(healthpb.HealthCheckRequest))
		return err
	}, func(n int) error {
		got, err := etcd.Get(b.ctx, nameOf(scatter(n, large)))
		if err == nil && len(got.Kvs) != 1 {
			return fmt.Errorf("etcd lacks %s", nameOf(scatter(n, large)))
		}
		return err
	})
	b.compare("ResolveNode, 64 callers, 100,000 records", rates[0], "an empty RPC", rates[1], atLeast(0.7))
	b.compare("the same", rates[0], fmt.Sprintf("etcd Get of %d bytes", len(value)), rates[2], atLeast(1.5))

	progress("Filling kube-apiserver")
	resource := b.customResources(2000, func(n int) json.RawMessage { return must(protojson.Marshal(machine(n))) })
	rates = race(callers, b.getter(inv.URL()+"/v1/instances", inv.CAFile(), inv.token, large), resource)
	b.compare("GET /v1/instances/NAME, 64 connections", rates[0], "GET of a custom resource", rates[1], atLeast(3))

	rates = race(callers, inv.register, func(n int) error {
		_, err := etcd.Put(b.ctx, nameOf(large+n), value)
		return err
	})
	b.compare("Durable registrations, 64 writers", rates[0], "etcd Put", rates[1], atLeast(1))
}

// onEtcd reports the rates of a daemon whose store is one etcd member.
func (b *bench) onEtcd() {
	inv := b.newInventory("--etcd", must(b.StartEtcd(b.ctx, 1))[0].URL)
	b.note("On etcd: import of 10,000 records", inv.fill(small))
	b.note("On etcd: ResolveNode, 64 callers", race(callers, inv.resolver())[0])
	b.note("On etcd: durable registrations, 64 writers", race(callers, inv.register)[0])
}
