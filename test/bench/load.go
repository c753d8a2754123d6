package main

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	callers     = 64
	rounds      = 9
	slowRounds  = 3 // for work that takes many seconds
	roundLength = time.Second
)

// bystander is the machine that writeWhile changes. No import or sync has it.
const bystander = "bystander"

// A call does one piece of work, and returns an error if the answer is wrong. Within one run of measureRates, each
// invocation gets a different n.
type call func(n int) error

// measureRates returns how many times per second each call runs in each round. The calls alternate in short
// rounds, so that other load on the computer affects them all equally. The first round is a warm-up, and is not
// counted.
func measureRates(callers int, calls ...call) []series {
	var next atomic.Int64
	rates := make([]series, len(calls))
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
				rates[i].add(measurement{float64(next.Load()-first) / time.Since(began).Seconds(), "/s"})
			}
		}
	}
	return rates
}

// writeWhile does some work while another user changes a record every 5 ms. It returns the milliseconds of each
// of those writes.
func (inv *inventory) writeWhile(work func()) (took []float64) {
	done := make(chan struct{})
	var writer errgroup.Group
	writer.Go(func() error {
		for n := 0; ; n++ {
			select {
			case <-done:
				return nil
			case <-time.After(5 * time.Millisecond):
			}
			began := time.Now()
			if err := inv.setZone(bystander, fmt.Sprint("z", n)); err != nil {
				return err
			}
			took = append(took, 1000*time.Since(began).Seconds())
		}
	})
	work()
	close(done)
	check(writer.Wait())
	return took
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
