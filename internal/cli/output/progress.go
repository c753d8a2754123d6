package output

import (
	"fmt"
	"sync"
	"time"
)

// Progress prints what the command is waiting for every few seconds, until done is called.
func (p Printer) Progress(what string) (done func()) {
	var running sync.WaitGroup
	began, stop := time.Now(), make(chan struct{})
	running.Go(func() {
		for {
			select {
			case <-time.After(3 * time.Second):
				fmt.Fprintf(p.Notes, "%s (%.0fs)\n", what, time.Since(began).Seconds())
			case <-stop:
				return
			}
		}
	})
	return func() { close(stop); running.Wait() }
}
