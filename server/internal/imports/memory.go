package imports

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// importGCPercent is the garbage collector's setting during a large import. An import uses one core, so the extra
// collections mostly run on another.
const importGCPercent = 25

// collector is held while that setting is changed. One program may run several daemons.
var collector sync.Mutex

// saveMemory makes the garbage collector run sooner. The function that it returns undoes that, and gives back the
// memory that the import took, which Go would otherwise keep for minutes.
func saveMemory() (done func()) {
	if !collector.TryLock() {
		return func() {}
	}
	usual := debug.SetGCPercent(importGCPercent)
	if usual < importGCPercent { // the user has set GOGC lower, or to off
		debug.SetGCPercent(usual)
	}
	return func() {
		debug.SetGCPercent(usual)
		collector.Unlock()
		go func() {
			runtime.GC() // pooled buffers outlive one collection
			debug.FreeOSMemory()
		}()
	}
}
