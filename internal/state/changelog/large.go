package changelog

// A largeChange is the latest request that takes more than an eighth of a token's limit, such as a large import. It is the one
// that most needs an undo, and may be larger than that limit. So for a while it does not count against any limit.
type largeChange struct {
	run
	Actor string
	// After is how much its token has written since. That does not count either, so that only older parts are taken.
	After int64
}

// noteChange is given each new part, once it is booked.
func (r *round) noteChange(p *Part) {
	if p.class != ordinary {
		return
	}
	latest, large, limit := &r.accounts[p.owner()].Latest, &r.Large, r.limitOf(ordinary)
	of := p.request()
	if latest.request != of {
		*latest = run{request: of}
	}
	latest.Bytes += p.weight
	switch {
	case large.Actor == p.Header.Actor && large.request == of:
		large.Bytes += p.weight
	case latest.Bytes > limit.Each/8:
		*large = largeChange{run: *latest, Actor: p.Header.Actor}
	case large.Actor == p.Header.Actor:
		large.After += p.weight
	}
}

// countedBytes returns how much of an account counts against the limits.
func (r *round) countedBytes(o owner) int64 {
	large, limit := r.Large, r.limitOf(ordinary)
	if o != (owner{ordinary, large.Actor}) || large.Bytes > limit.All || large.After > limit.Each/8 {
		return r.accounts[o].Bytes
	}
	return max(0, r.accounts[o].Bytes-large.Bytes-large.After)
}
