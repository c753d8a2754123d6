package daemon

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Garbage may take garbageRoom between two collections, within these shares of the live heap. Any one share would make a
// small daemon collect all the time, or a large one waste a gigabyte.
const (
	garbageRoom                = 96 << 20
	minGCPercent, maxGCPercent = 40, 200
	// loadingGCPercent keeps a daemon that stays idle from holding that room, full of its start's garbage.
	loadingGCPercent = 50
)

// limitMemory leaves GOGC and GOMEMLIMIT alone if they are set. Call the result once the store is loaded.
func limitMemory(log *slog.Logger) (loaded func()) {
	// Go does not know its cgroup's limit, and would let garbage grow until the kernel kills the daemon.
	if _, err := memlimit.Set(); err != nil {
		log.Debug("the cgroup's memory limit cannot be read", "error", err)
	}
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	debug.SetGCPercent(loadingGCPercent)
	return followLiveHeap
}

// followLiveHeap sets the garbage collector's percentage, now and after each collection.
func followLiveHeap() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*int), func(struct{}) { followLiveHeap() }, struct{}{})
}

func gcPercentFor(liveBytes uint64) int {
	return int(min(max(100*garbageRoom/(liveBytes+1), minGCPercent), maxGCPercent))
}
