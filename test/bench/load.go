package main

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	callers = 64
	rounds  = 5
	round   = 2 * time.Second
)

// A call does one piece of work, and fails unless the answer is right. No two calls of a race get the same n.
type call func(n int) error

// race returns the median rate of each call. They take turns, round after round, so
// that whatever else the machine does falls on all alike. The first round only warms up.
func race(callers int, calls ...call) []figure {
	var next atomic.Int64
	rates := make([][]float64, len(calls))
	for range 1 + rounds {
		for i, do := range calls {
			first, began := next.Load(), time.Now()
			var group errgroup.Group
			for range callers {
				group.Go(func() (err error) {
					for err == nil && time.Since(began) < round {
						err = do(int(next.Add(1)))
					}
					return err
				})
			}
			check(group.Wait())
			rates[i] = append(rates[i], float64(next.Load()-first)/time.Since(began).Seconds())
		}
	}
	medians := make([]figure, len(calls))
	for i := range rates {
		medians[i] = figure{percentile(rates[i][1:], 50), "/s"}
	}
	return medians
}

// each does a call for every n below count.
func each(count int, do call) {
	var group errgroup.Group
	group.SetLimit(callers)
	for n := range count {
		group.Go(func() error { return do(n) })
	}
	check(group.Wait())
}

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

func timed(work func()) figure {
	began := time.Now()
	work()
	return figure{time.Since(began).Seconds(), " s"}
}

// scatter spreads successive numbers over count, so that no cache sees one twice in a row.
func scatter(n, count int) int { return n * 7919 % count }
