package duration

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90d": 2160 * time.Hour, "1d12h": 36 * time.Hour, "30m": 30 * time.Minute, "0": 0, "-1h": -time.Hour,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "d", "7", "-1d", "1d-1h", "1.5d", "7days", "106752d", "106751d24h"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
