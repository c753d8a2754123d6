package main

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	callers     = 64
	rounds      = 10
	roundLength = time.Second
)

// A call does one piece of work, and returns an error if the answer is wrong. Within one run of measureRates, each
// invocation gets a different n.
type call func(n int) error

// measureRates returns how many times per second each call runs, over all its rounds. The calls alternate in short
// rounds, so that other load on the computer affects them all equally. The first round is a warm-up, and is not
// counted.
func measureRates(callers int, calls ...call) []measurement {
	var next atomic.Int64
	done, took := make([]int64, len(calls)), make([]time.Duration, len(calls))
	for round := range 1 + rounds {
		for i, do := range calls {
			first, began := next.Load(), time.Now()
			var group errgroup.Group
			for range callers {
				group.Go(func() (err error) {
					for err == nil && time.Since(began) < roundLength {
						err = do(int(next.Add(1)))
					}
					return err
				})
			}
			check(group.Wait())
			if round > 0 {
				done[i] += next.Load() - first
				took[i] += time.Since(began)
			}
		}
	}
	rates := make([]measurement, len(calls))
	for i := range rates {
		rates[i] = measurement{float64(done[i]) / took[i].Seconds(), "/s"}
	}
	return rates
}

// runParallel runs a call for every n below count, several at a time.
func runParallel(count int, do call) {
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

func timed(work func()) measurement {
	began := time.Now()
	work()
	return measurement{time.Since(began).Seconds(), " s"}
}

// scatter maps consecutive values of n to distant numbers below count, so that consecutive calls do not hit the same
// cache entry.
func scatter(n, count int) int { return n * 7919 % count }
