// Package duration reads durations as people write them.
package duration

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Parse is time.ParseDuration, which also takes whole days at the start: 90d, or 1d12h.
func Parse(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	invalid := fmt.Errorf("%.100q is not a duration; write it like 30m, 12h or 90d", text)
	var total time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		days, err := strconv.ParseUint(count, 10, 64)
		if err != nil || days > uint64(math.MaxInt64/day) || strings.HasPrefix(rest, "-") {
			return 0, invalid
		}
		if rest == "" {
			rest = "0"
		}
		total, text = time.Duration(days)*day, rest
	}
	d, err := time.ParseDuration(text)
	if err != nil || d > math.MaxInt64-total {
		return 0, invalid
	}
	return total + d, nil
}
