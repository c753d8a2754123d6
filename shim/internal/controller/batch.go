package controller

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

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

// Signal puts a value into a channel with a buffer of one, unless the buffer is full.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
