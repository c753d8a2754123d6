// Package shim is the cloud provider that answers Kubernetes from a muster daemon.
//
// It keeps no copy of the inventory and has no matching rules: it asks the daemon. It deletes a Node only if the
// daemon answers that its machine is retired or parked, and never because an answer is missing.
//
// Upstream's controllers, those of k8s.io/cloud-provider, write a Node once, cannot set taints, and delete on a
// single answer. So the work is divided:
//
//   - nodesync gives a new Node its addresses, and whatever else upstream cannot write. Later it makes every change.
//   - Upstream's node controller is then handed the Node. It sets the providerID and labels, and removes the cloud taint.
//   - failover reads the power of Nodes that are not Ready, and sets and removes the out-of-service taint.
//   - Upstream's lifecycle controller sets the shutdown taint when InstanceShutdown says so, and deletes a Node when
//     InstanceExists allows it.
//   - drain evicts the pods of a Node whose record asks for it, and knows what is left on each cordoned Node.
//   - servingcert approves kubelets' serving certificates.
//   - reports tells the daemon about every Node, and writes nothing to the cluster.
//   - autoscaler serves cluster-autoscaler, and deletes the Node of a machine that it has released and that is off.
//   - loadbalancer writes the status of Services of type LoadBalancer.
//   - jointoken makes a bootstrap token for each machine that is being installed.
//
// Each of muster's controllers is a package under internal, and [Cloud.Initialize] starts them.
package shim

import (
	"context"
	"errors"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/autoscaler"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/drain"
	"github.com/muster-ccm/muster/shim/internal/failover"
	"github.com/muster-ccm/muster/shim/internal/jointoken"
	"github.com/muster-ccm/muster/shim/internal/loadbalancer"
	"github.com/muster-ccm/muster/shim/internal/metrics"
	"github.com/muster-ccm/muster/shim/internal/nodesync"
	"github.com/muster-ccm/muster/shim/internal/reports"
	"github.com/muster-ccm/muster/shim/internal/servingcert"
	"github.com/muster-ccm/muster/shim/internal/upstream"
)

// ProviderName is the value of --cloud-provider.
const ProviderName = "muster"

// Cloud implements cloudprovider.Interface.
type Cloud struct {
	daemon  *client.Client
	planner *nodeplan.Planner
	config  cloudconfig.Config

	// Attach sets these.
	manager    *config.CompletedConfig
	filter     *upstream.NodeFilter
	guard      *upstream.WriteGuard
	autoscaler *autoscaler.Autoscaler // nil unless the cloud-config asks for it

	// Initialize sets these, before upstream's controllers start.
	started  sync.Once
	nodes    *nodesync.Controller
	failover *failover.Controller
}

// New reads a cloud-config and any extra keys for it, and reports all of their
// problems at once. It does not need the daemon to be up.
func New(cloudConfig, extra []byte) (*Cloud, error) {
	config, err := cloudconfig.Parse(cloudConfig, extra)
	if err != nil {
		return nil, err
	}
	daemon, connectionErr := connect(config.Connection)
	planner, settingsErr := nodeplan.NewPlanner(config.Settings)
	servicesErr := config.LoadBalancers.Check(config.Settings.Cluster)
	err = errors.Join(connectionErr, settingsErr, autoscaler.Check(config), servicesErr, config.JoinTokens.Check())
	if err != nil {
		return nil, err
	}
	return &Cloud{daemon: daemon, planner: planner, config: config}, nil
}

// Attach is the app.InitCloudFunc that joins the cloud to a controller manager. It lets the manager's controllers
// write only to the Node that they asked about.
//
// It also edits two entries of app.DefaultInitFuncConstructors, so that upstream's node and node lifecycle controllers
// see only the Nodes that muster serves. So give the manager that map itself, and not a copy.
func (c *Cloud) Attach(manager *config.CompletedConfig) cloudprovider.Interface {
	c.manager = manager
	c.startAutoscaler()
	c.guard = upstream.NewWriteGuard()
	manager.ClientBuilder = c.guard.Wrap(manager.ClientBuilder)
	c.filter = upstream.NewNodeFilter(func(node *v1.Node) bool { return c.nodes.Serves(node) })
	for _, name := range []string{names.CloudNodeController, names.CloudNodeLifecycleController} {
		app.DefaultInitFuncConstructors[name] = c.filter.Wrap(app.DefaultInitFuncConstructors[name])
	}
	return c
}

// startAutoscaler runs on every replica. Attach can return no error, so this exits as upstream's start-up does.
func (c *Cloud) startAutoscaler() {
	if c.config.Autoscaler.Listen == "" {
		return
	}
	var err error
	c.autoscaler, err = autoscaler.Start(c.config.Autoscaler, c.daemon, c.planner, c.manager.Client)
	if err != nil {
		klog.ErrorS(err, "Cannot serve cluster-autoscaler; check autoscaler.listen in the cloud-config")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}

// Initialize implements cloudprovider.Interface. It starts muster's controllers. It is called only on the leader, and
// nothing is written before it.
func (c *Cloud) Initialize(builder cloudprovider.ControllerClientBuilder, stop <-chan struct{}) {
	c.started.Do(func() { // with leader migration, upstream calls Initialize once for each of its two Leases
		metrics.Register()
		env := controller.NewEnv(c.daemon, c.planner, builder.ClientOrDie(controller.Component), c.manager.SharedInformers)
		ctx := wait.ContextForChannel(stop)
		for _, run := range c.newControllers(env) {
			go run(ctx)
		}
	})
}

// newControllers returns the Run method of each controller that is enabled. To add a controller, give it a package
// under internal, with a New that takes the Env and registers its event handlers, and list it here.
func (c *Cloud) newControllers(env *controller.Env) []func(context.Context) {
	flags := c.manager.ComponentConfig
	lifecycle := flags.NodeLifecycleController

	c.nodes = nodesync.New(env, c.filter, c.guard, int(flags.NodeController.ConcurrentNodeSyncs))
	c.failover = failover.New(env, c.nodes.Plan, lifecycle.NodeMonitorPeriod.Duration, int(lifecycle.ConcurrentNodeLifecycleSyncs))
	reporter := reports.New(env, c.lastSync)
	c.failover.OnFenceHeld = reporter.Queue
	c.nodes.AfterSync = append(c.nodes.AfterSync, reporter.Queue)
	c.nodes.OnConnect = reporter.DaemonConnected
	all := []func(context.Context){c.nodes.Run, c.failover.Run, reporter.Run}

	if c.planner.ApproveServingCerts {
		certs := servingcert.New(env, c.nodes.Plan)
		c.nodes.AfterSync = append(c.nodes.AfterSync, certs.QueueRequestsOf)
		all = append(all, certs.Run)
	}
	if c.config.Drain.Enabled {
		drainer := drain.New(env, c.nodes.Plan, reporter.Queue)
		reporter.DrainStatus = drainer.Status
		c.nodes.AfterSync = append(c.nodes.AfterSync, drainer.Queue)
		all = append(all, drainer.Run)
	}
	if c.autoscaler != nil {
		all = append(all, c.autoscaler.NewController(env, c.nodes.Plan).Run)
	}
	if c.config.LoadBalancers.Enabled {
		all = append(all, loadbalancer.New(env, c.config.LoadBalancers).Run)
	}
	if c.config.JoinTokens.Enabled {
		all = append(all, jointoken.New(env, c.config.JoinTokens).Run)
	}
	return all
}

// lastSync returns what to report of a Node. Someone waits for a fence, so why it is held comes before other notices.
func (c *Cloud) lastSync(node *v1.Node) controller.SyncResult {
	result := c.nodes.LastSync(node)
	if held := c.failover.FenceHeld(node); held != nil {
		result.Notice = *held
	}
	return result
}

// ProviderName implements cloudprovider.Interface.
func (c *Cloud) ProviderName() string { return ProviderName }

// HasClusterID implements cloudprovider.Interface.
func (c *Cloud) HasClusterID() bool { return true }

// InstancesV2 implements cloudprovider.Interface.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{c}, true }

// Instances is superseded by InstancesV2.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// LoadBalancer keeps upstream's service controller off. muster has its own, which adds no finalizer.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return nil, false }

// Routes is left to the CNI.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) { return nil, false }

// Clusters is used by no controller.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }
