package cores

import (
	"fmt"
	"slices"
	"testing"
)

func TestResultsKeepTheirOrderAndTheFirstErrorCounts(t *testing.T) {
	for _, length := range []int{0, 1, itemsAtOnce - 1, itemsAtOnce, itemsAtOnce + 1, 10 * itemsAtOnce} {
		items := make([]int, length)
		for i := range items {
			items[i] = i
		}
		if got := Map(items, func(n int) int { return n }); !slices.Equal(got, items) {
			t.Errorf("%d items became %v", length, got)
		}
		_, err := MapErr(items, func(n int) (int, error) {
			if n >= length/2 {
				return 0, fmt.Errorf("%d", n)
			}
			return n, nil
		})
		if length > 0 && fmt.Sprint(err) != fmt.Sprint(length/2) {
			t.Errorf("%d items gave the error %v", length, err)
		}
	}
}
