package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestTheCollectorFollowsTheLiveHeap(t *testing.T) {
	awaitPercent := func(want uint64) {
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for metrics.Read(percent); percent[0].Value.Uint64() != want; metrics.Read(percent) {
			runtime.GC()
		}
	}
	followLiveHeap()
	awaitPercent(maxGCPercent)
	large := make([]byte, 4*garbageRoom)
	awaitPercent(minGCPercent)
	runtime.KeepAlive(large)
	awaitPercent(maxGCPercent)
}
