package controller

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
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

// OnChange calls changed with the name of each object that is added or deleted, or that has an update which matters.
// If matters is nil, every update does.
func OnChange[T any](informer cache.SharedInformer, changed func(name string), matters func(before, after T) bool) {
	notify := func(object any) {
		if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, after any) {
			if matters == nil || matters(before.(T), after.(T)) {
				notify(after)
			}
		},
	})
	utilruntime.Must(err) // it fails only if the informer has stopped
}

// OnObjectChange is like OnChange, for a controller that must know what an object was. It
// calls changed with a deleted object's last version, and with both versions of an update.
func OnObjectChange[T any](informer cache.SharedInformer, changed func(T), matters func(before, after T) bool) {
	notify := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok {
			changed(typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, after any) {
			if matters(before.(T), after.(T)) {
				notify(before)
				notify(after)
			}
		},
	})
	utilruntime.Must(err)
}

// AddIndex files an informer's objects under their keys, and returns the function that finds them by a key.
func AddIndex[T any](informer cache.SharedIndexInformer, name string, keys func(T) []string) func(key string) []T {
	index := func(object any) ([]string, error) { return keys(object.(T)), nil }
	utilruntime.Must(informer.AddIndexers(cache.Indexers{name: index}))
	return func(key string) (found []T) {
		objects, _ := informer.GetIndexer().ByIndex(name, key) // it fails only for an unknown index
		for _, object := range objects {
			found = append(found, object.(T))
		}
		return found
	}
}

// A Batch collects names for one goroutine that handles them together. It is safe for concurrent use.
type Batch struct {
	// Wake has a value once names have been added.
	Wake chan struct{}

	mu    sync.Mutex
	names sets.Set[string]
}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return &Batch{Wake: make(chan struct{}, 1), names: sets.New[string]()} }

// Add never waits for the goroutine.
func (b *Batch) Add(names ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.names.Insert(names...)
	Signal(b.Wake)
}

// Take returns the names, and empties the batch.
func (b *Batch) Take() (names sets.Set[string]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	names, b.names = b.names, sets.New[string]()
	return names
}

// Signal puts a value into a channel of one, unless it has one already.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
