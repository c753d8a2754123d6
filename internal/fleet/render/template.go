// Package render makes a machine's own boot files: from a profile's templates, and its network-config from its subnets.
package render

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

// The limits of one file.
const (
	// maxTime includes the wait for a lane.
	maxTime   = time.Second
	maxOutput = 4 << 20
	// These bound the stack, both of the parser and of a run.
	maxActions     = 5000
	maxParentheses = 20
	// maxWords bounds the time of one action, during which a run cannot be ended.
	maxWords = 500
)

// A run's work is an estimate of the bytes that it allocates. These are the rates.
const (
	workPerTemplateByte = 16
	// workPerArgumentByte is how much a function can make of one byte, as when it writes \u0000.
	workPerArgumentByte = 6
	workPerYAMLMark     = 400
)

// A lane bounds the memory of all runs together: it has a number of places, and each run in it has a budget of work.
type lane struct {
	places *semaphore.Weighted
	budget int
	// workPerStep stands for time. It is high in the quick lane, so that a long loop leaves it soon.
	workPerStep int
}

// Every file is tried in the quick lane. One that needs more starts again in the slow lane. So it holds no memory
// while it waits, and a costly template does not keep ordinary ones waiting.
var (
	quickLane = lane{semaphore.NewWeighted(8), 1 << 20, 512}
	slowLane  = lane{semaphore.NewWeighted(2), 64 << 20, 16}
)

// ErrBusy means that a file's time ran out after it had waited for others. The template may be fine.
var ErrBusy = errors.New("the daemon is busy with other large templates; try again")

// IPXE is the name of the one file that is neither YAML nor JSON.
const IPXE = "ipxe"

// Check returns an error, with its line, if a template does not parse.
func Check(file, text string) error {
	_, err := new(run).parse(file, text)
	return err
}

// UsesDisk reports whether a template names .Disk, and so is an installer's.
func UsesDisk(file, text string) bool {
	r := new(run)
	_, err := r.parse(file, text)
	return err == nil && r.usesDisk
}

// Template fills in one of a profile's files for a machine.
func (m Machine) Template(file, text string) (content string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), maxTime)
	defer cancel()
	for _, l := range []lane{quickLane, slowLane} {
		r := &run{lane: l, isScript: file == IPXE, timeIsUp: ctx.Done(), shellWords: map[string]bool{}}
		hasWaited := !l.places.TryAcquire(1)
		if hasWaited && l.places.Acquire(ctx, 1) != nil {
			return "", ErrBusy
		}
		content, err = r.fillAndLeaveLane(m, file, text)
		// The quick lane's budget is far less than a second's work, so its time runs out only on a daemon that lacks CPU.
		if err != nil && (hasWaited || l == quickLane && r.work <= l.budget) && ctx.Err() != nil {
			return "", ErrBusy
		}
		if r.work <= l.budget {
			break
		}
	}
	return content, err
}

// A run is one use of a template.
type run struct {
	lane
	isScript      bool
	usesDisk      bool
	optionalNames []string
	timeIsUp      <-chan struct{}
	work          int
	output        strings.Builder
	shellWords    map[string]bool
}

func (r *run) fillAndLeaveLane(m Machine, file, text string) (string, error) {
	defer r.places.Release(1)
	if err := r.spend(workPerTemplateByte * len(text)); err != nil {
		return "", err
	}
	t, err := r.parse(file, text)
	if err != nil {
		return "", err
	}
	var values any = newData[documentText](m, r.optionalNames)
	if r.isScript {
		values = newData[scriptText](m, r.optionalNames)
	}
	if err := t.Execute(r, values); err != nil {
		return "", plainError(err)
	}
	if err := r.checkShellWords(); err != nil {
		return "", err
	}
	return r.output.String(), nil
}

func (r *run) Write(text []byte) (int, error) {
	if r.output.Len()+len(text) > maxOutput {
		return 0, fmt.Errorf("the template makes more than %d MiB", maxOutput>>20)
	}
	if err := r.spend(r.workPerStep + len(text)); err != nil {
		return 0, err
	}
	return r.output.Write(text)
}

// spend is called before some work is done. Once it has failed, it always fails.
func (r *run) spend(work int) error {
	r.work += work
	if r.work > r.budget {
		return fmt.Errorf("the template needs more than %d MiB of work; shorten its loops, "+
			"or have the machine fetch the large parts from a web server", r.budget>>20)
	}
	select {
	case <-r.timeIsUp:
		return fmt.Errorf("the template takes longer than %v", maxTime)
	default:
		return nil
	}
}

// spendOn is called before some values are printed, each of them at most that many times.
func (r *run) spendOn(times int, values []any) error {
	for _, value := range values {
		if err := r.spend(workPerArgumentByte * times * len(unquoted(value))); err != nil {
			return err
		}
	}
	return nil
}
