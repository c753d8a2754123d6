// Package shim is the cloud provider that answers Kubernetes from a muster daemon.
//
// It keeps no copy of the inventory and has no matching rules: it asks. Doubt
// never destroys, so anything short of an explicit retired record leaves a Node
// where it is.
//
// Upstream's controllers write a Node once, cannot set taints, and delete on a
// single answer. So the work is divided in a way that leaves nothing to fight over:
//
//   - Our node controller writes everything, at first and ever after: providerID,
//     labels, taints and addresses.
//   - Upstream's node controller is then handed the Node, and lifts the cloud taint.
//   - Upstream's lifecycle controller sets the shutdown taint, and deletes a Node
//     when InstanceExists allows it.
package shim

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app/config"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

// ProviderName is the value of --cloud-provider.
const ProviderName = "muster"

// component is the shim's name as a client, and as the source of Events.
const component = "muster-ccm"

// Cloud implements cloudprovider.Interface.
type Cloud struct {
	daemon  *client.Client
	planner *nodeplan.Planner

	informers informers.SharedInformerFactory
	workers   int
	nodes     *nodeController
}

// New reads a cloud-config and any extra keys for it, and reports all of their
// problems at once. It does not need the daemon to be up.
func New(cloudConfig, extra []byte) (*Cloud, error) {
	config, err := cloudconfig.Parse(cloudConfig, extra)
	if err != nil {
		return nil, err
	}
	daemon, connectionErr := client.New(config.Connection)
	planner, settingsErr := nodeplan.NewPlanner(config.Settings)
	if err := errors.Join(connectionErr, settingsErr); err != nil {
		return nil, err
	}
	return &Cloud{daemon: daemon, planner: planner}, nil
}

// Attach is the app.InitCloudFunc that joins the cloud to a controller manager.
// It narrows what the manager's controllers see to the Nodes that muster serves,
// and lets them write only to the Node that they asked about.
func (c *Cloud) Attach(manager *config.CompletedConfig) cloudprovider.Interface {
	c.informers, c.workers = manager.SharedInformers, int(manager.ComponentConfig.NodeController.ConcurrentNodeSyncs)
	c.nodes = newNodeController(c.daemon, c.planner, c.informers.Core().V1().Nodes())
	manager.SharedInformers = c.nodes.view.within(c.informers)
	manager.ClientBuilder = c.nodes.guard.within(manager.ClientBuilder)
	return c
}

// Initialize implements cloudprovider.Interface. It is called only on the
// leader, and nothing is written before it.
func (c *Cloud) Initialize(builder cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	ctx, kube := wait.ContextForChannel(stop), builder.ClientOrDie(component)
	registerMetrics()
	c.nodes.kube, c.nodes.events = kube, newEvents(kube)
	if c.planner.ApproveServingCerts {
		approver := newApprover(c.nodes, c.informers.Certificates().V1().CertificateSigningRequests())
		c.nodes.afterSync = approver.reconsider
		go approver.run(ctx)
	}
	go c.nodes.run(ctx, c.workers)
}

// ProviderName implements cloudprovider.Interface.
func (c *Cloud) ProviderName() string { return ProviderName }

// HasClusterID implements cloudprovider.Interface.
func (c *Cloud) HasClusterID() bool { return true }

// InstancesV2 implements cloudprovider.Interface.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{c.nodes}, true }

// Instances is superseded by InstancesV2.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// LoadBalancer is left to MetalLB, kube-vip and their like.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return nil, false }

// Routes is left to the CNI.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) { return nil, false }

// Clusters is used by no controller.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }
