// Package render makes a machine's own boot files: from a profile's templates, and its network-config from its subnets.
package render

import (
	"fmt"
	"strings"
	"time"
)

// The limits of one file.
const (
	maxTime   = time.Second
	maxOutput = 4 << 20
	// maxWork is how many bytes may pass through functions.
	maxWork = 32 << 20
	// These bound the stack, both of the parser and of a run.
	maxActions     = 5000
	maxParentheses = 20
)

// IPXE is the name of the one file that is neither YAML nor JSON.
const IPXE = "ipxe"

// Check returns an error, with its line, if a template does not parse.
func Check(file, text string) error {
	_, err := new(run).parse(file, text)
	return err
}

// Template fills in one of a profile's files for a machine.
func (m Machine) Template(file, text string) (string, error) {
	r := &run{isScript: file == IPXE, deadline: time.Now().Add(maxTime), shellWords: map[string]bool{}}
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
	return r.output.String(), r.checkShellWords()
}

// A run is one use of a template.
type run struct {
	isScript      bool
	optionalNames []string
	deadline      time.Time
	work          int
	output        strings.Builder
	shellWords    map[string]bool
}

func (r *run) Write(text []byte) (int, error) {
	if r.output.Len()+len(text) > maxOutput {
		return 0, fmt.Errorf("the template makes more than %d MiB", maxOutput>>20)
	}
	if err := r.spend(0); err != nil {
		return 0, err
	}
	return r.output.Write(text)
}

// spend is called before some bytes are made.
func (r *run) spend(bytes int) error {
	r.work += bytes
	switch {
	case r.work > maxWork:
		return fmt.Errorf("the template passes more than %d MiB through functions", maxWork>>20)
	case time.Now().After(r.deadline):
		return fmt.Errorf("the template takes longer than %v", maxTime)
	default:
		return nil
	}
}

// spendOn is called before some values are printed, each of them at most that many times.
func (r *run) spendOn(times int, values []any) error {
	for _, value := range values {
		if err := r.spend(times * len(unquoted(value))); err != nil {
			return err
		}
	}
	return nil
}
