package loadbalancer

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

const watchRetry = 250 * time.Millisecond

// A link is the state of the connection to the daemon. While the shim is comparing, both fields are empty.
type link struct {
	// claimedVersion is the version of the pools for which the daemon has been sent every address in use.
	claimedVersion string
	// err is why the daemon cannot be followed.
	err error
}

func (c *Controller) followDaemon(ctx context.Context) {
	logLimit := &rate.Sometimes{Interval: time.Minute}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.watch(ctx)
		if ctx.Err() != nil {
			return
		}
		logLimit.Do(func() { klog.ErrorS(err, "Cannot follow the addresses; Services keep theirs, and new ones wait") })
		if previous := c.link.Swap(&link{err: err}); status.Code(previous.err) != status.Code(err) {
			c.queueAll()
		}
	}, watchRetry)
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
	stream, err := c.Daemon.WatchAddresses(ctx, &musterv1.WatchAddressesRequest{Cluster: c.Planner.Cluster})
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

// compare claims every address in use, then releases those of Services that are gone, and only then lets the workers
// ask for new ones. In that order, a daemon that has forgotten an address cannot hand it out again.
func (c *Controller) compare(ctx context.Context, version *musterv1.WatchAddressesResponse) error {
	c.link.Store(&link{})
	var withAddress, gone []string
	for _, service := range c.loadBalancers() {
		if len(serviceplan.Addresses(service)) > 0 {
			withAddress = append(withAddress, keyOf(service))
		}
	}
	for _, key := range version.Services {
		if c.factsOf(key, c.cached(key)).Gone {
			gone = append(gone, key)
		}
	}
	for _, keys := range [][]string{withAddress, gone} {
		if err := c.sendAll(ctx, keys); err != nil {
			return err
		}
	}

	klog.InfoS("The daemon knows every address in use", "services", len(withAddress), "released", len(gone))
	c.link.Store(&link{claimedVersion: version.PoolsVersion})
	c.queueAll()
	c.measurePools(ctx)
	return nil
}

func (c *Controller) sendAll(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, key := range keys {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
			defer cancel()
			defer c.lock(key)()
			_, _, err := c.ask(ctx, key, c.cached(key), "")
			return err
		})
	}
	return group.Wait()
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
