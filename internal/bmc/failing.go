package bmc

import "time"

// A BMC keeps failing if it had a problem the last three times that it was asked. BMCs are asked only when somebody needs
// them, so that is forgotten after a while.
const (
	minFailures = 3
	failureLife = 10 * time.Minute
)

type failureRun struct {
	count int
	last  time.Time
}

func (p *Prober) countFailure(id string, answer Reading) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case answer.Problem != "":
		run := p.failures[id]
		if time.Since(run.last) > failureLife {
			run.count = 0
		}
		p.failures[id] = failureRun{run.count + 1, time.Now()}
	case answer.State != 0:
		delete(p.failures, id)
	}
}

// Failing returns the ids of the machines whose BMCs keep failing.
func (p *Prober) Failing() map[string]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	failing := map[string]bool{}
	for id, run := range p.failures {
		if time.Since(run.last) > failureLife {
			delete(p.failures, id)
		} else if run.count >= minFailures {
			failing[id] = true
		}
	}
	return failing
}
