// Package reload follows files that may be replaced while a program runs, such as a token or a certificate.
package reload

import (
	"sync"
	"time"
)

// A Value is made from files. It reads them again when it is used, so it needs no goroutine. It does not go by their
// modification times, because a copied file may keep its old one.
type Value[T any] struct {
	maxAge time.Duration
	read   func(last T) (T, error)
	warn   func(error)

	mu     sync.Mutex
	value  T
	err    error
	readAt time.Time
}

// New reads the value, and fails if it cannot. After that, the value is used for maxAge before it is read again.
//
// read is given the last good value, which is the zero value the first time. warn is told when a later read fails,
// unless the read before it failed in the same way.
func New[T any](maxAge time.Duration, read func(last T) (T, error), warn func(error)) (*Value[T], error) {
	var none T
	value, err := read(none)
	if err != nil {
		return nil, err
	}
	return &Value[T]{maxAge: maxAge, read: read, warn: warn, value: value, readAt: time.Now()}, nil
}

// Get always returns a good value. While the files are broken or half replaced, it returns the last good one
// together with the error.
func (v *Value[T]) Get() (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.readAt) < v.maxAge {
		return v.value, v.err
	}
	value, err := v.read(v.value)
	if err == nil {
		v.value = value
	} else if v.err == nil || v.err.Error() != err.Error() {
		v.warn(err)
	}
	v.err, v.readAt = err, time.Now()
	return v.value, v.err
}
