package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// console compares the time to fetch a page with 100,000 records and with 10,000.
func (b *bench) console() {
	pages := []struct {
		name, path, mustShow string
		hasTarget            bool
	}{
		{"machine list", "/ui/machines", nameOf(0), true},
		{"racks of a zone", "/ui/racks?zone=fra-b", nameOf(1), true},
		{"search", "/ui/machines?q=r7-n", nameOf(7 * 40), false},
		{"list sorted by address", "/ui/machines?sort=address", nameOf(0), false},
		{"overview", "/ui/", cluster, false},
	}
	var calls []call
	for _, size := range []int{smallFleet, largeFleet} {
		inv := b.newInventory()
		inv.fill(size)
		browser := must(inv.SignIn(b.ctx, inv.token))
		for _, page := range pages {
			calls = append(calls, func(int) error {
				html, err := rig.Fetch(b.ctx, browser, http.MethodGet, inv.URL()+page.path, "")
				if err == nil && !strings.Contains(html, ">"+page.mustShow+"<") {
					err = fmt.Errorf("%s does not show %s", page.path, page.mustShow)
				}
				return err
			})
		}
	}
	for i, page := range pages {
		if !page.hasTarget {
			const times = 20
			took := timed(func() {
				for n := range times {
					check(calls[len(pages)+i](n))
				}
			})
			b.addValue("The console's "+page.name+", 100,000 records", measurement{1000 * took.value / times, " ms"})
			continue
		}
		rates := measureRates(1, calls[i], calls[len(pages)+i])
		small, large := rates[0].milliseconds(), rates[1].milliseconds()
		b.compareRounds("The console's "+page.name+", 100,000 records", large, "10,000", small, atMost(2))
	}
}
