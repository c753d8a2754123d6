package address

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/text/iprange"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const maxNoteBytes = 256

// Reserve keeps an address for one Service, or from all of them. Repeating it is harmless.
func (s Service) Reserve(ctx context.Context, caller auth.Caller, req *musterv1.ReserveAddressRequest) (*musterv1.PoolAddress, error) {
	wanted, given, err := readReservation(caller, req)
	if err != nil {
		return nil, err
	}
	if !given.IsValid() && !req.ValidateOnly {
		if _, err := s.start(ctx); err != nil {
			return nil, err
		}
	}
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.PoolAddress, error) {
		r := reserver{newEditor(tx.Snapshot, s.Now()), caller, wanted}
		p, err := r.findPool(req.Pool, given)
		ip := given
		if err == nil && !given.IsValid() {
			ip, err = r.choose(p, req.Family)
		}
		if err == nil {
			err = r.check(p, ip)
		}
		if err != nil {
			return nil, err
		}
		r.reserve(ip)
		return describe(tx.Snapshot, caller, p, r.at(ip)), r.writeTo(tx)
	})
}

// readReservation returns the invalid address if the request has none.
func readReservation(caller auth.Caller, req *musterv1.ReserveAddressRequest) (*stored.Reservation, netip.Addr, error) {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	var c record.Checker
	r := &stored.Reservation{Cluster: c.Word("cluster", cluster), Service: strings.TrimSpace(req.Service), Note: strings.TrimSpace(req.Note)}
	if r.Service != "" {
		checkServiceName(&c.Fields, "service", r.Service)
		if r.Cluster == "" {
			c.Add("cluster", "is required with service")
		}
	}
	if len(r.Note) > maxNoteBytes || strings.ContainsFunc(r.Note, unicode.IsControl) {
		c.Add("note", "must be one line of at most %d bytes", maxNoteBytes)
	}
	ip, isIP := iprange.ParseIP(req.Ip)
	switch {
	case req.Ip == "" && req.Pool == "":
		c.Add("ip", "is required, unless you name a pool to take a free address from")
	case req.Ip != "" && !isIP:
		c.Add("ip", "%s is not an IP address", refusal.Quote(req.Ip))
	case req.Family != 0 && (!slices.Contains(families, req.Family) || isIP && req.Family != familyOf(ip)):
		c.Add("family", "must be IPV4 or IPV6, and that of ip; leave it out")
	}
	return r, ip, c.Err(refusal.Invalid)
}

// A reserver plans one reservation.
type reserver struct {
	*editor
	caller auth.Caller
	wanted *stored.Reservation
}

func (r reserver) findPool(name string, ip netip.Addr) (*pool, error) {
	p := r.pools.of(ip)
	if name != "" {
		if _, err := Table.Find(r.snapshot, r.caller, name); err != nil {
			return nil, err
		}
		p = r.pools.byName[name]
	}
	switch {
	case p == nil || !Table.Sees(r.caller, p.AddressPool):
		return nil, refusal.OfField(refusal.Invalid, "ip", "%s is in no address pool; see muster address-pool list", ip)
	case ip.IsValid() && !p.all.Contains(ip):
		return nil, refusal.OfField(refusal.Invalid, "ip", "%s is not in the address pool %s; see muster address-pool get %[2]s", ip, p.Name)
	case r.wanted.Cluster != "" && !p.isOpenTo(r.wanted.Cluster):
		return nil, refusal.OfField(refusal.Invalid, "cluster", "the address pool %s is not open to %s; add it to the pool's clusters first",
			p.Name, r.wanted.Cluster)
	}
	return p, nil
}

// choose returns the address that the Service already has or has reserved, or else a free one.
func (r reserver) choose(p *pool, family musterv1.IPFamily) (netip.Addr, error) {
	if family == 0 {
		family = familyOf(p.usable.Ranges()[0].From())
	}
	if len(p.usableRanges[family]) == 0 {
		return netip.Addr{}, refusal.OfField(refusal.Invalid, "family", "the address pool %s has no %s range; add one, or name another pool",
			p.Name, familyName(family))
	}
	if r.wanted.Service != "" {
		for _, e := range r.ofService(r.wanted.Cluster, r.wanted.Service) {
			if familyOf(e.ip) == family && p.all.Contains(e.ip) && r.isOwn(e) {
				return e.ip, nil
			}
		}
	}
	if why := r.whyClosed(p, false); why != nil {
		return netip.Addr{}, refusal.New(refusal.WrongState, "%s. Until then, name the address to reserve", why.message)
	}
	ip, holdLeft := r.findFree(p, family)
	if !ip.IsValid() {
		return ip, refusal.New(refusal.WrongState, "%s", poolFull(p, family, r.now, holdLeft).message)
	}
	return ip, nil
}

// isOwn reports whether an address belongs, or last belonged, to whatever the reservation is for.
func (r reserver) isOwn(e *entry) bool {
	if e.Reservation != nil {
		return e.Reservation.Cluster == r.wanted.Cluster && e.Reservation.Service == r.wanted.Service
	}
	cluster, services := e.owner()
	return cluster == r.wanted.Cluster && slices.Contains(services, r.wanted.Service)
}

func (r reserver) check(p *pool, ip netip.Addr) error {
	taken := func(format string, args ...any) error { return refusal.OfField(refusal.Taken, "ip", format, args...) }
	if occupant := describeOccupant(r.snapshot, ip, r.caller.Clusters); occupant != "" {
		return taken("%s belongs to %s, so no Service gets it anyway", ip, occupant)
	}
	switch e := r.at(ip); {
	case e == nil && !p.usable.Contains(ip):
		return taken("%s is the first or last address of a CIDR, so no Service gets it anyway", ip)
	case e != nil && r.isOwn(e) && r.wanted.Service == "" && e.Reservation.GetNote() != "" && e.Reservation.Note != r.wanted.Note:
		// Without a Service, only the note tells two people's reservations apart.
		return taken("%s is already reserved, with the note %s; choose another address, or release that one first",
			ip, refusal.Quote(e.Reservation.Note))
	case e == nil || r.isOwn(e):
	case e.state() != released:
		return taken("%s belongs to %s; choose another address, or release that one first", ip, e.describeOwner(r.caller.Clusters))
	case !r.caller.Sees(e.Last.GetCluster()) && e.holdLeft(p, r.now) > 0:
		return taken("%s was released by another cluster, and is on hold; choose another address", ip)
	}
	if r.wouldExceedLimit(p, r.wanted.Cluster, 0, ip) {
		return refusal.New(refusal.WrongState, "one cluster may have %s of the pool %s; release one, or raise maxPerCluster",
			words.Count(p.MaxPerCluster, "address"), p.Name)
	}
	return nil
}

func (r reserver) reserve(ip netip.Addr) {
	var old *stored.Reservation
	r.edit(ip, func(row *stored.Address) {
		old = row.Reservation
		row.Reservation = r.wanted
	})
	item := r.log("reserved", ip, r.wanted.Cluster, old.GetService(), r.wanted.Service)
	if old.GetNote() != r.wanted.Note {
		item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "note", OldValue: old.GetNote(), NewValue: r.wanted.Note})
	}
}
