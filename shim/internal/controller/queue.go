package controller

import (
	"context"
	"time"

	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// A Queue holds the names of objects to sync. No two workers have the same name at once.
type Queue struct {
	workqueue.TypedRateLimitingInterface[string]
	// Timeout bounds one sync. It is CallTimeout at first.
	Timeout time.Duration
}

// NewQueue returns a queue with this name in the workqueue metrics.
func NewQueue(name string) Queue {
	return Queue{workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: name},
	), CallTimeout}
}

// AddAll adds each of the names, in order.
func (q Queue) AddAll(names []string) {
	for _, name := range names {
		q.Add(name)
	}
}

// Work starts workers that call sync for each name until ctx ends. A sync that fails is repeated with a back-off.
func (q Queue) Work(ctx context.Context, workers int, sync func(ctx context.Context, name string) error) {
	context.AfterFunc(ctx, q.ShutDown)
	for range workers {
		go func() {
			for name, closed := q.Get(); !closed; name, closed = q.Get() {
				attempt, cancel := context.WithTimeout(ctx, q.Timeout)
				q.finish(name, sync(attempt, name))
				cancel()
			}
		}()
	}
}

func (q Queue) finish(name string, err error) {
	defer q.Done(name)
	if err == nil {
		q.Forget(name)
		return
	}
	q.AddRateLimited(name)
	// Conflicts are routine. Trouble with the daemon is logged by the inventory watch, once for all Nodes.
	if _, fromDaemon := status.FromError(err); fromDaemon || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		klog.V(3).InfoS("Will try again", "name", name, "err", err)
	} else {
		klog.ErrorS(err, "Will try again", "name", name)
	}
}
