package bmc

import (
	"errors"
	"time"
)

// A BMC locks an account after a few wrong passwords, and its administrators with it.
const refusedPause, maxRefusedPause = 5 * time.Minute, time.Hour

// scoutWait is how long the other machines of a BMC let one try an unproven password.
const scoutWait = 3 * time.Second

// A login is one credential at one BMC, which several machines may share.
type login struct {
	host, port string
	credential [32]byte
}

// An account is what is known of a login.
type account struct {
	backoff               // since it was refused
	proven  bool          // it worked when it was last tried
	scout   chan struct{} // nil unless a probe is trying it first
	usedAt  time.Time
}

// account needs the prober's lock.
func (p *Prober) account(t target) *account {
	key := login{t.host, t.port, t.credential}
	if p.accounts[key] == nil {
		p.accounts[key] = new(account)
	}
	p.accounts[key].usedAt = time.Now()
	return p.accounts[key]
}

// readAs asks a BMC, such that a wrong password is tried once and not once for each machine.
func (p *Prober) readAs(t target, c *credential) (Reading, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unlocked := func(do func()) {
		p.mu.Unlock()
		defer p.mu.Lock()
		do()
	}

	a := p.account(t)
	if scout := a.scout; scout != nil {
		unlocked(func() {
			select {
			case <-scout:
			case <-time.After(scoutWait):
			}
		})
	} else if !a.proven {
		a.scout = make(chan struct{})
		defer func() { close(a.scout); a.scout = nil }()
	}
	if !a.over(time.Now(), true) {
		return Reading{Problem: errRefused.Error(), Began: time.Now()}, errRefused
	}

	var reading Reading
	var err error
	unlocked(func() { reading, err = p.read(p.ctx, t.address, c) })
	if err == nil {
		a.backoff, a.proven = backoff{}, true
	} else if errors.Is(err, errRefused) && a.over(time.Now(), true) {
		a.fail(refusedPause, maxRefusedPause)
		a.proven = false
	}
	return reading, err
}
