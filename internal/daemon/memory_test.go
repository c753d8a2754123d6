package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestTheCollectorFollowsTheLiveHeap(t *testing.T) {
	awaitPercent := func(want uint64) {
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for range 1000 {
			runtime.GC()
			metrics.Read(percent)
			if percent[0].Value.Uint64() == want {
				return
			}
		}
		t.Fatalf("the percentage stays at %d, want %d", percent[0].Value.Uint64(), want)
	}
	followLiveHeap()
	awaitPercent(maxGCPercent)
	large := make([]byte, 4*garbageRoom)
	awaitPercent(minGCPercent)
	runtime.KeepAlive(large)
	awaitPercent(maxGCPercent)
}
