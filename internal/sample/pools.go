package sample

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// makePool shows the daemon each member's Node, or that it has none, until it knows the member's state.
func (f *Fleet) makePool(ctx context.Context) error {
	const name = "h100"
	pool := &musterv1.MachinePool{Cluster: "batch", Allocatable: map[string]string{"cpu": "96", "memory": "2000Gi", "nvidia.com/gpu": "8"}}
	if _, err := f.client.PutMachinePool(ctx, &musterv1.PutMachinePoolRequest{Ref: name, Pool: pool}); err != nil {
		return err
	}
	for _, machine := range f.members {
		in, err := f.client.UpdateInstance(ctx, &musterv1.UpdateInstanceRequest{Ref: machine, Instance: &musterv1.Instance{Pool: name}})
		if err != nil {
			return err
		}
		seen := &musterv1.Observation{Id: in.Id, Etag: in.Etag, JustRead: true}
		if !slices.Contains(withoutNode, machine) {
			seen.Node = &musterv1.ObservedNode{Name: machine, Uid: machine, Ready: true, Managed: true, ProviderId: in.ProviderId}
			seen.Node.SystemUuid = in.Hardware.SystemUuid
		}
		if _, err := f.client.AdvancePoolMember(ctx, &musterv1.AdvancePoolMemberRequest{Ref: name, Observation: seen}); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) makeAddresses(ctx context.Context) error {
	pool := &musterv1.AddressPool{Ranges: []string{"203.0.113.64/27"}, Clusters: []string{"web", "edge"}}
	if _, err := f.client.PutAddressPool(ctx, &musterv1.PutAddressPoolRequest{Ref: "public", Pool: pool}); err != nil {
		return err
	}
	reservation := &musterv1.ReserveAddressRequest{Ip: "203.0.113.65", Cluster: "web", Note: "the control plane's virtual IP"}
	if _, err := f.client.ReserveAddress(ctx, reservation); err != nil {
		return err
	}
	for i, service := range strings.Fields("ingress/nginx shop/storefront shop/api mail/smtp dns/resolver vpn/gateway metrics/grafana git/ssh") {
		cluster := pool.Clusters[i%3/2]
		facts := &musterv1.ServiceFacts{
			Service: service, Current: []string{fmt.Sprint("203.0.113.", 70+i)}, Families: []musterv1.IPFamily{musterv1.IPFamily_IPV4},
		}
		if _, err := f.client.AssignAddresses(ctx, &musterv1.AssignAddressesRequest{Cluster: cluster, ClusterUid: cluster, Service: facts}); err != nil {
			return err
		}
	}
	return errors.Join(f.endClaims(ctx, "web"), f.endClaims(ctx, "edge"))
}

// endClaims tells the daemon that a cluster has no other addresses, as its shim would.
func (f *Fleet) endClaims(ctx context.Context, cluster string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch, err := f.client.WatchAddresses(ctx, &musterv1.WatchAddressesRequest{Cluster: cluster})
	if err != nil {
		return err
	}
	news, err := watch.Recv()
	if err != nil {
		return err
	}
	_, err = f.client.AssignAddresses(ctx, &musterv1.AssignAddressesRequest{Cluster: cluster, ClusterUid: cluster, ClaimedVersion: news.PoolsVersion})
	return err
}
