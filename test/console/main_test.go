// Package console tests the web console in a real Chromium and a real Firefox, against the built daemon.
// Every step is made with the keyboard.
package console

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

var (
	browsers = flag.String("browsers", "chromium,firefox", "run the tests in each of these `browsers`")
	patience = flag.Duration("patience", time.Minute, "how long to wait for a page")
)

// engine is the browser that the tests are running in. They share its process, so they cannot run in parallel.
var engine struct {
	name   string
	driver func() (*driver, error)
}

// TestMain runs all the tests once in each browser.
func TestMain(m *testing.M) {
	flag.Parse()
	status := 0
	for name := range strings.SplitSeq(*browsers, ",") {
		status = max(status, runIn(m, name))
	}
	os.Exit(status)
}

func runIn(m *testing.M, name string) int {
	r, err := rig.New()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer r.Close()
	var started *driver
	engine.name = name
	engine.driver = sync.OnceValues(func() (_ *driver, err error) {
		started, err = startDriver(r, name)
		return started, err
	})
	status := m.Run()
	if started != nil {
		_ = started.call("browser.close", object{}, nil) // it may close before it answers
	}
	return status
}

func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, rig.ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
