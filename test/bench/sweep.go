package main

import (
	"cmp"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	sweepSmall, sweepLarge = 400, 40_000
	// A corner has this many rounds, but gets no more once it has used sweepBudget.
	sweepRounds = 5
	sweepBudget = 400 * time.Millisecond
	// everyday is the longest that one step of a corner should take in the small fleet.
	everyday = 200 * time.Millisecond
	// longestScan is the most CPU time that a scan should take in the large fleet.
	longestScan = 100 * time.Millisecond
)

var cornerPattern = flag.String("corners", "",
	"in the suite sweep, time only the corners that match this `pattern`, such as '^bbolt .*/ui/racks'")

//go:embed sweep.txt
var cornerTable string

// jobGrowth says how many times as much work each kind of job is in the large fleet.
var jobGrowth = map[string]float64{"one": 1, "page": 1, "scan": sweepLarge / sweepSmall, "fleet": sweepLarge / sweepSmall}

// A corner is one line of sweep.txt on one store.
type corner struct {
	store, job, steps, mustShow string
	small, large                cost
}

// A cost has the time on the clock, and the CPU time of the daemon, etcd and the client together. Other programs on
// the computer change the second much less.
type cost struct{ clock, cpu time.Duration }

func (c *corner) String() string { return c.store + " " + c.steps }

// excess says how much faster the corner's cost grows than its job.
func (c *corner) excess() float64 {
	return float64(c.large.cpu) / float64(c.small.cpu) / jobGrowth[c.job]
}

// sweep times every feature through each interface, in a small and a large fleet, and ranks them.
func (b *bench) sweep() {
	pattern := must(regexp.Compile(*cornerPattern))
	var all []*corner
	var failures error
	for _, store := range []string{"bbolt", "etcd"} {
		corners := cornersOn(store, pattern)
		if len(corners) == 0 {
			continue
		}
		small, large := b.newSite(store, sweepSmall), b.newSite(store, sweepLarge)
		for _, c := range corners {
			var err error
			c.small, err = small.measure(c)
			if err == nil {
				c.large, err = large.measure(c)
			}
			check(b.ctx.Err())
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%v: %.600s", c, err.Error()))
				progress("  %v: %.600v", c, err)
				continue
			}
			progress("  %9v %9v  %v", inMilliseconds(c.small.cpu), inMilliseconds(c.large.cpu), c)
			all = append(all, c)
		}
		small.close()
		large.close()
	}
	b.rank(all)
	check(failures)
}

func cornersOn(store string, pattern *regexp.Regexp) (corners []*corner) {
	for line := range strings.Lines(cornerTable) {
		job, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if job == "" || job == "#" {
			continue
		}
		if jobGrowth[job] == 0 {
			check(fmt.Errorf("sweep.txt: %q is no job; write one, page, scan or fleet", job))
		}
		c := &corner{store: store, job: job}
		c.steps, c.mustShow, _ = strings.Cut(strings.TrimSpace(rest), " => ")
		if pattern.MatchString(c.String()) {
			corners = append(corners, c)
		}
	}
	return corners
}

func (b *bench) rank(corners []*corner) {
	slices.SortFunc(corners, func(x, y *corner) int { return cmp.Compare(y.excess(), x.excess()) })
	for _, c := range corners {
		excess := measurement{c.excess(), "x"}
		b.rows = append(b.rows, []string{
			fmt.Sprintf("CPU at 40,000 (%s): %.90v", c.job, c), inMilliseconds(c.large.cpu).String(),
			"at 400", inMilliseconds(c.small.cpu).String(), excess.String() + " its job's growth", atMost(2).verdict(excess),
		})
	}
	for _, c := range corners {
		if c.job == "scan" {
			b.addWithTarget(fmt.Sprintf("Scan at 40,000: %.90v", c), inMilliseconds(c.large.cpu), atMost(inMilliseconds(longestScan).value))
		}
	}
	slices.SortFunc(corners, func(x, y *corner) int { return cmp.Compare(y.small.clock, x.small.clock) })
	for _, c := range corners {
		if c.small.clock > everyday*time.Duration(1+strings.Count(c.steps, " && ")) {
			work := fmt.Sprintf("Time at 400: %.90v", c)
			b.addWithTarget(work, inMilliseconds(c.small.clock), atMost(inMilliseconds(everyday).value))
		}
	}
}

func inMilliseconds(d time.Duration) measurement { return measurement{1000 * d.Seconds(), " ms"} }

// measure returns the least that a corner has cost in any round.
func (s *site) measure(c *corner) (cost, error) {
	s.keepClustersAlive()
	best := cost{math.MaxInt64, math.MaxInt64}
	var spent time.Duration
	for round := 0; round < sweepRounds && spent < sweepBudget; round++ {
		s.round++
		began, used := time.Now(), s.cpuTime()
		answer, err := s.run(s.expand(c.steps))
		took := cost{time.Since(began), s.cpuTime() - used}
		if err != nil {
			return best, err
		}
		if want := s.expand(c.mustShow); !strings.Contains(answer, want) {
			return best, fmt.Errorf("the answer lacks %q: %q", want, answer)
		}
		best = cost{min(best.clock, took.clock), min(best.cpu, took.cpu)}
		spent += took.cpu
	}
	return best, nil
}

// cpuTime adds up the site's servers, this program, and its children that have ended.
func (s *site) cpuTime() (sum time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		check(unix.Getrusage(who, &usage))
		sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for _, server := range s.servers {
		clock := int32(^server.PID()<<3 | 2) // what clock_getcpuclockid(3) returns on Linux
		var used unix.Timespec
		check(unix.ClockGettime(clock, &used))
		sum += time.Duration(used.Nano())
	}
	return sum
}
