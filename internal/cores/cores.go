// Package cores spreads the work on a long list over all cores. A panic reaches the caller.
package cores

import (
	"cmp"

	"github.com/sourcegraph/conc/iter"
)

// itemsAtOnce is how many items a core takes. A list with no more stays in the caller's goroutine.
const itemsAtOnce = 128

// MapErr returns the result of do for each item, in order, and the error of the first item that has one.
func MapErr[T, R any](items []T, do func(T) (R, error)) ([]R, error) {
	results, errs := make([]R, len(items)), make([]error, len(items)/itemsAtOnce+1)
	doChunk := func(chunk int, firstErr *error) {
		for i := chunk * itemsAtOnce; i < min(len(items), (chunk+1)*itemsAtOnce) && *firstErr == nil; i++ {
			results[i], *firstErr = do(items[i])
		}
	}
	if len(errs) == 1 {
		doChunk(0, &errs[0])
	} else {
		iter.ForEachIdx(errs, doChunk)
	}
	return results, cmp.Or(errs...)
}

// Map is MapErr for work that cannot fail.
func Map[T, R any](items []T, do func(T) R) []R {
	results, _ := MapErr(items, func(item T) (R, error) { return do(item), nil })
	return results
}

// ForEach is Map for work without a result.
func ForEach[T any](items []T, do func(T)) {
	Map(items, func(item T) (nothing struct{}) {
		do(item)
		return nothing
	})
}
