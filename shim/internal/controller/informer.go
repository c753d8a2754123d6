package controller

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Cached returns an object from an informer's cache, or nil.
func Cached[T cache.Object](informer cache.TypedSharedIndexInformer[T], key string) T {
	object, _, _ := informer.GetStore().GetByKey(key) // a store in memory has no errors
	found, _ := object.(T)
	return found
}

// OnChange calls changed with the name of each object that is added or deleted, or that has an update which matters.
// If matters is nil, every update does. It is for objects that have no namespace.
func OnChange[T cache.Object](
	informer cache.TypedSharedIndexInformer[T], changed func(name string), matters func(before, after T) bool,
) {
	_, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc:    func(added T) { changed(added.GetName()) },
		DeleteFunc: func(deleted cache.DeletedObject[T]) { changed(deleted.GetName()) },
		UpdateFunc: func(before, after T) {
			if matters == nil || matters(before, after) {
				changed(after.GetName())
			}
		},
	})
	utilruntime.Must(err) // it fails only if the informer has stopped
}

// OnObjectChange is like OnChange, for a controller that must know what an object was. It
// calls changed with a deleted object's last version, and with both versions of an update.
func OnObjectChange[T cache.Object](
	informer cache.TypedSharedIndexInformer[T], changed func(T), matters func(before, after T) bool,
) {
	_, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: changed,
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			var none T
			if deleted.OptionalObj != none {
				changed(deleted.OptionalObj)
			}
		},
		UpdateFunc: func(before, after T) {
			if matters == nil || matters(before, after) {
				changed(before)
				changed(after)
			}
		},
	})
	utilruntime.Must(err)
}

// AddIndex indexes an informer's objects by their keys, and returns the function that finds them by a key.
func AddIndex[T cache.Object](
	informer cache.TypedSharedIndexInformer[T], name string, keys func(T) []string,
) func(key string) []T {
	index := func(object T) ([]string, error) { return keys(object), nil }
	utilruntime.Must(informer.AddTypedIndexers(cache.TypedIndexers[T]{name: index}))
	return func(key string) []T {
		found, _ := informer.GetTypedIndexer().ByTypedIndex(name, key) // it fails only for an unknown index
		return found
	}
}
