package console

import (
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A tally is a count that a page shows, with the address of the list that has exactly those rows.
type tally struct {
	statusBadge
	Count int
	Link  string
}

// A bar shows shares of a whole. It is 100 wide.
type bar []segment

type segment struct {
	tally
	X, Width float64
}

// barOf leaves out the empty parts.
func barOf(whole int32, parts ...tally) (b bar) {
	x := 0.0
	for _, part := range parts {
		if part.Count > 0 {
			width := 100 * float64(part.Count) / float64(whole)
			b = append(b, segment{part, x, width})
			x += width
		}
	}
	return b
}

func clusterBar(c *musterv1.Cluster) bar {
	part := func(badge statusBadge, count int32, node string) tally {
		return tally{badge, int(count), listLink("machines", "countedIn", orNone(c.Name), "state", "active", "node", node)}
	}
	return barOf(c.Machines, part(good("ready"), c.Ready, "ready"), part(bad("not ready"), c.NotReady, "notReady"),
		part(absent("without a Node"), c.WithoutNode, "none"), part(unknown("unknown"), c.Unknown, "unknown"))
}

func poolBar(p *musterv1.MachinePool) bar {
	part := func(badge statusBadge, count int32) tally {
		return tally{badge, int(count), listLink("machines", "pool", p.Name, "poolState", badge.Label)}
	}
	s := p.Status
	return barOf(s.Members, part(bad("failed"), s.Failed), part(good("serving"), s.Serving),
		part(busy("starting"), s.Starting), part(busy("stopping"), s.Stopping), part(absent("spare"), s.Spare))
}
