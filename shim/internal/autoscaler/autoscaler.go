// Package autoscaler lets the stock cluster-autoscaler switch the machines of the cluster's pools on and off.
//
// The daemon has the pools, their rules and the BMCs. This package has two halves that tell it what happens in the cluster:
//
//   - Every replica runs the server, because the autoscaler elects a leader of its own. It answers the
//     autoscaler's externalgrpc API, passes its requests to the daemon, and writes nothing to the cluster.
//   - The leader runs the Controller. It describes each member's Node to the daemon, which sends a power command
//     only during such a call. It also deletes the Node of a machine that is off.
package autoscaler

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

// An Autoscaler is what the server and the Controller share.
type Autoscaler struct {
	daemon    *client.Client
	planner   *nodeplan.Planner
	poolCache *poolCache
}

// Check reports every problem with the cloud-config's key autoscaler.
func Check(config cloudconfig.Config) error {
	if config.Autoscaler == (cloudconfig.Autoscaler{}) {
		return nil
	}
	_, err := newEndpoint(config.Autoscaler)
	if config.Settings.Cluster == "" {
		err = errors.Join(err, errors.New("autoscaler: needs the key cluster, because a machine pool belongs to one cluster"))
	}
	if !config.Settings.Deletion.Enabled {
		err = errors.Join(err, errors.New("autoscaler: needs deletion.enabled, "+
			"because a machine is not started again until its old Node has been deleted"))
	}
	return err
}

// Start serves the autoscaler for as long as the process runs.
func Start(
	config cloudconfig.Autoscaler, daemon *client.Client, planner *nodeplan.Planner, kube kubernetes.Interface,
) (*Autoscaler, error) {
	endpoint, err := newEndpoint(config)
	if err != nil {
		return nil, err
	}
	listener, err := endpoint.listen()
	if err != nil {
		return nil, err
	}
	a := &Autoscaler{daemon: daemon, planner: planner, poolCache: &poolCache{daemon: daemon, cluster: planner.Cluster}}
	grpcServer := endpoint.newServer()
	externalgrpc.RegisterCloudProviderServer(grpcServer, &server{Autoscaler: a, kube: kube})
	klog.InfoS("Serving cluster-autoscaler", "address", config.Listen)
	go func() { klog.ErrorS(grpcServer.Serve(listener), "Stopped serving cluster-autoscaler") }()
	return a, nil
}

// planWithoutCache is a controller.PlanFunc for a replica that has no cache of Nodes. It cannot
// see that a second Node claims the record. The leader looks for that before any command is sent.
func (a *Autoscaler) planWithoutCache(ctx context.Context, node *v1.Node) (nodeplan.Plan, error) {
	facts := nodeplan.Facts{Node: node, Now: time.Now()}
	if a.planner.DependsOnInventory(node) {
		var err error
		facts.Verdict, err = a.daemon.ResolveNode(ctx, a.planner.ResolveRequest(node))
		if byClaim := a.planner.ClaimRequest(node, facts.Verdict); byClaim != nil && err == nil {
			facts.Verdict, err = a.daemon.ResolveNode(ctx, byClaim)
		}
		if err != nil {
			return nodeplan.Plan{}, err
		}
	}
	return a.planner.Plan(facts), nil
}
