package addresspool

import (
	"fmt"
	"math"
	"strings"

	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func addressPoolRow(p *addressPool) []string {
	state := "Active"
	if p.Paused {
		state = "Paused"
	} else if p.Manual {
		state = "Manual"
	}
	// Each count is given for each family, because one may run out long before the other.
	perFamily := func(count func(*musterv1.AddressUsage) float64) string {
		var cells []string
		for _, u := range p.Status.GetUsage() {
			cells = append(cells, countText(count(u)))
		}
		return strings.Join(cells, "+")
	}
	return []string{p.Name, state, words.FirstN(p.Ranges), words.FirstN(p.Clusters),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Allocated) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Reserved) }),
		perFamily(func(u *musterv1.AddressUsage) float64 { return float64(u.Held) }),
		perFamily((*musterv1.AddressUsage).GetFree), fmt.Sprint(p.Status.GetConflicts())}
}

// countText writes a count of IPv6's size as a power of two.
func countText(count float64) string {
	if count < 1e9 {
		return fmt.Sprintf("%.0f", count)
	}
	return fmt.Sprintf("2^%.0f", math.Log2(count))
}
