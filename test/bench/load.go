package main

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	callers = 64
	rounds  = 10
	round   = time.Second
)

// A call does one piece of work, and fails unless the answer is right. No two calls of a race get the same n.
type call func(n int) error

// race returns the rate of each call over all its rounds. They take turns, round after round, so
// that whatever else the machine does falls on all alike. The first round only warms up.
func race(callers int, calls ...call) []figure {
	var next atomic.Int64
	done, took := make([]int64, len(calls)), make([]time.Duration, len(calls))
	for turn := range 1 + rounds {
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
			if check(group.Wait()); turn > 0 {
				done[i], took[i] = done[i]+next.Load()-first, took[i]+time.Since(began)
			}
		}
	}
	rates := make([]figure, len(calls))
	for i := range rates {
		rates[i] = figure{float64(done[i]) / took[i].Seconds(), "/s"}
	}
	return rates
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
