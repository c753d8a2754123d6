package nodesync

import (
	"fmt"
	"testing"
	"time"
)

func TestAWaitingNodeIsPolledLessAndLess(t *testing.T) {
	c := newConflicts()
	var delays []time.Duration
	for range 9 {
		delays = append(delays, c.wait("clone", "first"))
	}
	delays = append(delays, c.wait("clone", "second")) // another conflict starts afresh
	if got, want := fmt.Sprint(delays), "[500ms 1s 2s 4s 8s 16s 32s 1m0s 1m0s 500ms]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANodeIsWokenOnlyByTheOneThatItWaitsFor(t *testing.T) {
	c := newConflicts()
	for _, name := range []string{"a", "b", "moved", "served"} {
		c.wait(name, "first")
	}
	c.wait("moved", "second")
	c.forget("served")
	if got, want := fmt.Sprint(c.waitingFor("first"), c.waitingFor("second"), c.waitingFor("a")), "[a b] [moved] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
