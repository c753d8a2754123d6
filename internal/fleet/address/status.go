package address

import (
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (p *pool) status(s *ledger.Snapshot, taken sortedIPs, now time.Time) *musterv1.AddressPoolStatus {
	ix := indexOf(s)
	usage := map[musterv1.IPFamily]*musterv1.AddressUsage{}
	for _, family := range families {
		usage[family] = &musterv1.AddressUsage{Family: family, Size: p.size[family]}
	}
	status := &musterv1.AddressPoolStatus{AwaitedClusters: awaited(s, p, dueRound(s, p), now)}
	for e := range within(ix.byIP, p.all.Ranges()) {
		u := usage[familyOf(e.ip)]
		switch state := e.state(); {
		case state == allocated:
			u.Allocated++
		case state == reserved:
			u.Reserved++
		case p.usable.Contains(e.ip) && !taken.has(e.ip) && e.holdLeft(p, now) > 0:
			u.Held++
			continue
		default:
			continue
		}
		if !p.usable.Contains(e.ip) { // a Service had the end of a CIDR before muster came
			u.Size++
		}
		if e.contested() || taken.has(e.ip) && describeOccupant(s, e.ip, nil) != "" {
			status.Conflicts++
		}
	}
	for _, r := range p.usable.Ranges() {
		for _, ip := range taken.within(r) {
			if e := ix.at(ip); e == nil || e.state() == released {
				usage[familyOf(ip)].Machines++
			}
		}
	}
	for _, family := range families {
		if u := usage[family]; u.Size > 0 {
			u.Free = u.Size - float64(u.Allocated+u.Reserved+u.Held+u.Machines)
			status.Usage = append(status.Usage, u)
		}
	}
	return status
}
