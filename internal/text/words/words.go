// Package words puts numbers and lists into messages.
package words

import (
	"fmt"
	"math"
	"strings"
)

// Count returns "1 machine" or "2 machines".
func Count[N int | int32 | int64](n N, noun string) string {
	stem, endsInY := strings.CutSuffix(noun, "y")
	switch {
	case n == 1:
		return "1 " + noun
	case endsInY:
		return fmt.Sprintf("%d %sies", n, stem)
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// FirstN joins the first five names, and counts the others.
func FirstN(names []string) string {
	const most = 5
	text := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// AddressCount writes a number of addresses. One of IPv6's size is written as a power of two.
func AddressCount(count float64) string {
	if count < 1e9 {
		return fmt.Sprintf("%.0f", count)
	}
	return fmt.Sprintf("2^%.0f", math.Log2(count))
}
