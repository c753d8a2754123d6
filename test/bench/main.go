// Command bench compares muster with similar programs, on loopback, and prints the ratios. Run it with make bench.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// A bench is one suite's rig, and the report that all suites add to.
type bench struct {
	*rig.Rig
	*report
	ctx       context.Context
	extraRigs []*rig.Rig // closed when the suite ends
}

var suites = []struct {
	name string
	run  func(*bench)
}{
	{"nodes", (*bench).nodes},
	{"shim", (*bench).shim},
	{"services", (*bench).services},
	{"metallb", (*bench).metallb},
	{"boot", (*bench).boot},
	{"storm", (*bench).storm},
	{"calls", (*bench).calls},
	{"sign-in", (*bench).signIn},
	{"import", (*bench).largeImport},
	{"edit", (*bench).edit},
	{"diff", (*bench).diff},
	{"scale", (*bench).scale},
	{"million", (*bench).million},
	{"etcd", (*bench).onEtcd},
	{"search", (*bench).search},
	{"console", (*bench).console},
	{"sync", (*bench).sync},
	{"report-cost", (*bench).reportCost},
	{"report-delay", (*bench).reportDelay},
	{"sweep", (*bench).sweep},
}

func main() {
	only := flag.String("only", "", "run only the suites whose names match this `pattern`")
	flag.Parse()
	if err := run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(only string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pattern, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	progress("Building the programs")
	for _, pkg := range []string{"cmd/muster", "cmd/muster-ccm", "test/etcd", "test/idle-ccm"} {
		if _, err := rig.Build(pkg); err != nil {
			return err
		}
	}

	results := new(report)
	for _, suite := range suites {
		if pattern.MatchString(suite.name) && err == nil {
			err = runSuite(ctx, results, suite.run)
		}
	}
	if err == nil && len(results.rows) == 0 {
		return fmt.Errorf("no suite matches %q", only)
	}
	fmt.Printf("\n%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	return errors.Join(err, results.print(os.Stdout))
}

// A failure is the value that check panics with to end a suite. runSuite recovers it.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func runSuite(ctx context.Context, results *report, suite func(*bench)) (err error) {
	r, err := rig.New()
	if err != nil {
		return err
	}
	b := &bench{Rig: r, report: results, ctx: ctx}
	defer func() {
		for _, r := range append(b.extraRigs, r) {
			err = errors.Join(err, r.Close())
		}
		if cause := recover(); cause != nil {
			failed, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = failed.error
		}
	}()
	suite(b)
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
