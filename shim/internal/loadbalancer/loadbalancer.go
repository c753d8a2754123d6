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
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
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
	informer cache.SharedIndexInformer
	queue    controller.Queue
	// syncing keeps the workers and the comparison with the daemon from handling one Service at once.
	syncing keymutex.KeyMutex
	// clusterUID is set before the workers start.
	clusterUID string
	link       atomic.Pointer[link]

	mu     sync.Mutex
	states map[string]*state
}

// New must be called before the informers start.
func New(env *controller.Env, settings serviceplan.Settings) *Controller {
	c := &Controller{
		Env: env, settings: settings, informer: env.Informers.Core().V1().Services().Informer(),
		queue: controller.NewQueue("muster-load-balancers"), syncing: keymutex.NewHashed(64 * workers),
		states: map[string]*state{},
	}
	c.link.Store(new(link))
	utilruntime.Must(c.informer.SetTransform(trimService))
	controller.OnObjectChange(c.informer, c.queueIfRelevant, func(_, _ *v1.Service) bool { return true })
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
	go wait.UntilWithContext(ctx, c.measurePools, controller.RecheckInterval)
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

func keyOf(service *v1.Service) string { return service.Namespace + "/" + service.Name }

func (c *Controller) queueIfRelevant(service *v1.Service) {
	if service.Spec.Type == v1.ServiceTypeLoadBalancer || serviceplan.HasCondition(service) {
		c.queue.Add(keyOf(service))
	}
}

// cached returns a Service from the cache, or nil.
func (c *Controller) cached(key string) *v1.Service {
	return controller.Cached[v1.Service](c.informer, key)
}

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

// measurePools keeps the metrics of the pools that are open to the cluster. The daemon's own metrics name no pool.
func (c *Controller) measurePools(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	const all = 5000
	list, err := c.Daemon.ListAddressPools(ctx, &musterv1.ListAddressPoolsRequest{Cluster: c.Planner.Cluster, PageSize: all})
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

// A link is the state of the connection to the daemon. While the shim is comparing, both fields are empty.
type link struct {
	// claimedVersion is the version of the pools for which the daemon has been sent every address in use.
	claimedVersion string
	// err is why the daemon cannot be followed.
	err error
}

// followDaemon watches until that fails. If the cause is new, the Services that wait for an address are told.
func (c *Controller) followDaemon(ctx context.Context, _ func()) error {
	err := c.watch(ctx)
	if ctx.Err() != nil {
		return err
	}
	previous := c.link.Swap(&link{err: err})
	if status.Code(previous.err) != status.Code(err) {
		c.queueAll()
	}
	return err
}

// watch returns only with an error. It goes on reading during a comparison, whose own claims the daemon reports back.
func (c *Controller) watch(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	versions := make(chan *musterv1.WatchAddressesResponse, 1)
	group.Go(func() error { return c.receive(ctx, versions) })
	group.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case version := <-versions:
				if err := c.compare(ctx, version); err != nil {
					return err
				}
			}
		}
	})
	return group.Wait()
}

// receive keeps the latest message that has a poolsVersion in a channel of one.
func (c *Controller) receive(ctx context.Context, versions chan *musterv1.WatchAddressesResponse) error {
	anySize := grpc.MaxCallRecvMsgSize(math.MaxInt32) // a message may name every Service
	stream, err := c.Daemon.WatchAddresses(ctx, &musterv1.WatchAddressesRequest{Cluster: c.Planner.Cluster}, anySize)
	if err != nil {
		return err
	}
	for {
		news, err := stream.Recv()
		if err != nil {
			return err
		}
		if news.PoolsVersion != "" {
			select {
			case <-versions:
			default:
			}
			versions <- news
			continue
		}
		c.queue.AddAll(news.Services)
		if news.RetryWaiting {
			c.queueWaiting()
		}
	}
}

// compare claims every address in use, and only then tells the daemon so and lets the workers ask for new ones. In that order,
// a daemon that has forgotten an address cannot hand it out again. The workers release the addresses of Services that are gone.
func (c *Controller) compare(ctx context.Context, version *musterv1.WatchAddressesResponse) error {
	c.link.Store(&link{})
	var claims errgroup.Group // a claim that fails does not stop the others
	claims.SetLimit(workers)
	for _, service := range c.loadBalancers() {
		claims.Go(func() error { return c.claim(ctx, keyOf(service)) })
	}
	if err := claims.Wait(); err != nil {
		return err
	}
	if err := c.send(ctx, nil, version.PoolsVersion); err != nil {
		return err
	}

	klog.InfoS("The daemon knows every address in use")
	c.link.Store(&link{claimedVersion: version.PoolsVersion})
	c.queue.AddAll(slices.DeleteFunc(version.Services, func(key string) bool { return !c.factsOf(key, c.cached(key)).Gone }))
	c.queueAll()
	c.measurePools(ctx)
	return nil
}

// claim has the daemon record the addresses in a Service's status, if it has any.
func (c *Controller) claim(ctx context.Context, key string) error {
	defer c.lock(key)()
	service := c.cached(key)
	if service == nil || len(serviceplan.Addresses(service)) == 0 {
		return nil
	}
	return c.send(ctx, serviceplan.Claim(service), "")
}

func (c *Controller) send(ctx context.Context, facts *musterv1.ServiceFacts, claimedVersion string) error {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	_, err := c.Daemon.AssignAddresses(ctx, &musterv1.AssignAddressesRequest{
		Cluster: c.Planner.Cluster, ClusterUid: c.clusterUID, ClaimedVersion: claimedVersion, Service: facts,
	})
	return err
}

// queueAll also queues the Services that were deleted while nothing could be synced.
func (c *Controller) queueAll() {
	for _, service := range c.loadBalancers() {
		c.queue.Add(keyOf(service))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.states {
		c.queue.Add(key)
	}
}
