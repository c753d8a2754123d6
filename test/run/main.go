// Command run runs every test, and passes its arguments to go test. It ends with what was skipped and what has failed,
// and writes each test's time to .cache/test-times.tsv. Run it with make test.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// endToEndParts is how many processes share the end-to-end tests. Those spend much of their time waiting for programs,
// and the tests of one process take turns on its API servers.
const endToEndParts = 3

// These packages take the longest, and get processes of their own.
const endToEnd, browsers = "./test/e2e", "./test/console"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(flags []string) error {
	packages, err := goWords("list", "./...")
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(packages, func(name string) bool {
		return strings.HasSuffix(name, endToEnd[1:]) || strings.HasSuffix(name, browsers[1:])
	})
	// go test starts them in order. The slowest are outside internal/, and should not run alone at the end.
	slices.SortStableFunc(others, func(a, b string) int { return strings.Count(a, "/internal/") - strings.Count(b, "/internal/") })
	names, err := goWords(slices.Concat([]string{"test", "-list", "^Test"}, flags, []string{endToEnd})...)
	if err != nil {
		return err
	}
	parts := make([][]string, endToEndParts)
	for i, name := range names {
		if strings.HasPrefix(name, "Test") {
			parts[i%endToEndParts] = append(parts[i%endToEndParts], name)
		}
	}

	results := newReport(os.Stdout)
	// As the parts end, the browsers' tests take the place of the first, and all other packages that of the second.
	var processes errgroup.Group
	processes.SetLimit(endToEndParts)
	for i, part := range parts {
		args := slices.Concat([]string{"-run", "^(" + strings.Join(part, "|") + ")$"}, flags, []string{endToEnd})
		processes.Go(func() error { return goTest(results, args, fmt.Sprint("RIG_PART=", i)) })
	}
	processes.Go(func() error { return goTest(results, slices.Concat(flags, []string{browsers})) })
	processes.Go(func() error { return goTest(results, slices.Concat(flags, others)) })
	err = processes.Wait()
	results.summarize()
	return errors.Join(err, os.MkdirAll(".cache", 0o755), os.WriteFile(".cache/test-times.tsv", results.times(), 0o644))
}

// goWords runs go, and returns the words that it prints.
func goWords(args ...string) ([]string, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return strings.Fields(string(output)), err
}

func goTest(results *report, args []string, env ...string) error {
	cmd := exec.Command("go", slices.Concat([]string{"test", "-json", "-count=1", "-timeout=50m"}, args)...)
	// By default the race detector sleeps for a second at the end of each program.
	cmd.Env, cmd.Stderr = slices.Concat([]string{"GORACE=atexit_sleep_ms=0"}, os.Environ(), env), os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	if err := results.follow(json.NewDecoder(output)); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return cmd.Wait()
}
