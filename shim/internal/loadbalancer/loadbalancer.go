// Package loadbalancer gives each Service of type LoadBalancer the address that the daemon allocates for it.
//
// It writes only a Service's status, which MetalLB, kube-vip, Cilium or Calico then announces. It adds no finalizer, so
// an outage never holds up a deletion. Instead, whenever it connects, it compares the daemon's list with the cluster.
//
// Upstream's service controller is not used. It would put its finalizer on every Service, does not repair a status, and
// cannot be woken when an address becomes free.
package loadbalancer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/keymutex"

	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

const workers = 8

// A Controller is safe for concurrent use.
type Controller struct {
	*controller.Env
	settings serviceplan.Settings
	informer cache.TypedSharedIndexInformer[*v1.Service]
	queue    controller.Queue
	// serviceLocks keeps the workers and resync from handling one Service at once.
	serviceLocks keymutex.KeyMutex
	// clusterUID is set before the workers start.
	clusterUID string
	connection atomic.Pointer[connection]

	mu     sync.Mutex
	states map[string]*state
}

// New must be called before the informers start.
func New(env *controller.Env, settings serviceplan.Settings) *Controller {
	c := &Controller{
		Env: env, settings: settings, informer: env.Informers.Core().V1().Services().TypedInformer(),
		queue: controller.NewQueue("muster-load-balancers"), serviceLocks: keymutex.NewHashed(64 * workers),
		states: map[string]*state{},
	}
	c.connection.Store(new(connection))
	utilruntime.Must(c.informer.SetTransform(trimService))
	controller.OnObjectChange(c.informer, c.queueIfRelevant, nil)
	return c
}

func trimService(object any) (any, error) {
	if service, ok := object.(*v1.Service); ok {
		service.ManagedFields = nil
		delete(service.Annotations, v1.LastAppliedConfigAnnotation)
	}
	return object, nil
}

// Run returns when ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if !cache.WaitForNamedCacheSyncWithContext(ctx, c.informer.HasSynced) || !c.readClusterUID(ctx) {
		return
	}
	c.queue.Work(ctx, workers, c.sync)
	go wait.UntilWithContext(ctx, c.updatePoolMetrics, controller.RecheckInterval)
	controller.KeepWatching(ctx, "Cannot follow the addresses; Services keep theirs, and new ones wait", c.followDaemon)
}

// readClusterUID tries until it succeeds, or until ctx ends.
func (c *Controller) readClusterUID(ctx context.Context) bool {
	const retry = 5 * time.Second
	return wait.PollUntilContextCancel(ctx, retry, true, func(ctx context.Context) (bool, error) {
		var err error
		c.clusterUID, err = c.ClusterUID(ctx)
		if err != nil {
			klog.ErrorS(err, "Cannot read the namespace kube-system, so no Service gets an address yet")
		}
		return err == nil, nil
	}) == nil
}

func (c *Controller) queueIfRelevant(service *v1.Service) {
	if service.Spec.Type == v1.ServiceTypeLoadBalancer || serviceplan.HasCondition(service) {
		c.queue.Add(serviceplan.Key(service))
	}
}

// cached returns a Service from the cache, or nil.
func (c *Controller) cached(key string) *v1.Service { return controller.Cached(c.informer, key) }

// loadBalancers returns every Service of type LoadBalancer in the cache, oldest first.
func (c *Controller) loadBalancers() (all []*v1.Service) {
	for _, object := range c.informer.GetStore().List() {
		if service := object.(*v1.Service); service.Spec.Type == v1.ServiceTypeLoadBalancer {
			all = append(all, service)
		}
	}
	slices.SortFunc(all, func(a, b *v1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return all
}

// updatePoolMetrics covers the pools that are open to the cluster. The daemon's own metrics name no pool.
func (c *Controller) updatePoolMetrics(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	const pageSize = 5000
	req := &musterv1.ListAddressPoolsRequest{Cluster: c.Planner.Cluster, PageSize: pageSize}
	list, err := c.Daemon.ListAddressPools(ctx, req)
	if err != nil {
		return // the watch logs trouble with the daemon
	}
	metrics.AddressPoolSize.Reset()
	metrics.AddressPoolUsed.Reset()
	for _, pool := range list.AddressPools {
		for _, u := range pool.Status.GetUsage() {
			family := fmt.Sprintf("IPv%d", u.Family)
			metrics.AddressPoolSize.WithLabelValues(pool.Name, family).Set(u.Size)
			metrics.AddressPoolUsed.WithLabelValues(pool.Name, family).Set(float64(u.Allocated + u.Reserved + u.Held + u.Machines))
		}
	}
}
