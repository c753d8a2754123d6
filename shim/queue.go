package shim

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"google.golang.org/grpc/status"
)

// callTimeout bounds one attempt at one object.
const callTimeout = 15 * time.Second

// A queue holds the names of objects to look at, each by one worker at a time.
type queue struct {
	workqueue.TypedRateLimitingInterface[string]
}

func newQueue(name string) queue {
	return queue{workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{Name: name},
	)}
}

func (q queue) addObject(object any) {
	if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
		q.Add(name)
	}
}

// work calls sync for each name until ctx ends, and again later if it fails.
func (q queue) work(ctx context.Context, workers int, sync func(ctx context.Context, name string) error) {
	context.AfterFunc(ctx, q.ShutDown)
	for range workers {
		go func() {
			for name, closed := q.Get(); !closed; name, closed = q.Get() {
				attempt, cancel := context.WithTimeout(ctx, callTimeout)
				q.finish(name, sync(attempt, name))
				cancel()
			}
		}()
	}
}

func (q queue) finish(name string, err error) {
	defer q.Done(name)
	if err == nil {
		q.Forget(name)
		return
	}
	q.AddRateLimited(name)
	// A conflict is routine, and the watch reports the daemon's trouble once for all Nodes.
	if _, fromDaemon := status.FromError(err); fromDaemon || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		klog.V(3).InfoS("Will try again", "name", name, "err", err)
	} else {
		klog.ErrorS(err, "Will try again", "name", name)
	}
}
