package controller

import "time"

// After flapLimit identical repairs, each within flapGap of the last, that repair is made only once per FlapBackoff.
const (
	flapLimit   = 5
	flapGap     = time.Minute
	FlapBackoff = 15 * time.Minute
)

// A FlapDetector notices that something else keeps overwriting what the shim writes to one object. A value that changes
// all the time is worse than either writer's value. A repair is any text that identifies what is written.
type FlapDetector struct {
	repair    string
	repeats   int
	lastWrite time.Time
}

// RecordWrite counts a repair that was made.
func (d *FlapDetector) RecordWrite(repair string, now time.Time) {
	gap := flapGap
	if d.repeats >= flapLimit { // the one repair after a back-off does not start the count again
		gap += FlapBackoff + RecheckInterval
	}
	if repair != d.repair || now.Sub(d.lastWrite) > gap {
		*d = FlapDetector{repair: repair}
	}
	d.repeats++
	d.lastWrite = now
}

// BackingOff reports whether a repair should not be made for now.
func (d *FlapDetector) BackingOff(repair string, now time.Time) bool {
	return d.repeats >= flapLimit && now.Sub(d.lastWrite) <= FlapBackoff && repair == d.repair
}
