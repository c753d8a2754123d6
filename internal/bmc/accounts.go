package bmc

import (
	"errors"
	"time"
)

// A BMC locks an account after a few wrong passwords, and its administrators with it.
const refusedPause, maxRefusedPause = 5 * time.Minute, time.Hour

// scoutWait is how long the other machines of a BMC let one try an unproven password, in case that one hangs.
// If the BMC has refused the password already, they wait until the try has ended.
const scoutWait = 3 * time.Second

// A login is one credential at one BMC, which several machines may share.
type login struct {
	host, port string
	credential [32]byte
}

// An account is what is known of a login.
type account struct {
	backoff               // since it was refused
	refusal error         // nil unless it was refused since the last good reading
	proven  bool          // it worked when it was last tried
	scout   chan struct{} // nil unless a probe is trying it first
	usedAt  time.Time
	redfish redfishAuth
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

// readAs asks a BMC, such that a wrong password is tried by one probe and not by one for each machine.
func (p *Prober) readAs(t target, r request) (Reading, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unlocked := func(do func()) {
		p.mu.Unlock()
		defer p.mu.Lock()
		do()
	}

	a := p.account(t)
	if scout := a.scout; scout != nil {
		refusedBefore := a.refusal != nil
		unlocked(func() {
			select {
			case <-scout:
			case <-time.After(scoutWait):
				if refusedBefore || a.redfish.basicRefused() {
					<-scout
				}
			}
		})
	} else if !a.proven {
		a.scout = make(chan struct{})
		a.redfish.allowTrial()
		defer func() { close(a.scout); a.scout = nil }()
	}
	if !a.over(time.Now(), true) {
		// The BMC is not asked, so this must not use up the machine's one more try.
		return Reading{Problem: a.refusal.Error(), Began: time.Now()}, errRefused
	}

	// These are noted before the reading. Probes that run at once and are all refused are one try, not several.
	wasProven, wasRefused := a.proven, a.refusal != nil
	r.auth = &a.redfish
	var reading Reading
	var err error
	unlocked(func() { reading, err = p.read(p.ctx, r) })
	if err == nil {
		a.backoff, a.refusal, a.proven = backoff{}, nil, true
	} else if errors.Is(err, errRefused) {
		justAccepted := wasProven || errors.Is(err, errRefusedOnce)
		a.noteRefusal(err, justAccepted && !wasRefused)
		reading.Problem, err = a.refusal.Error(), a.refusal
	}
	return reading, err
}

// noteRefusal starts a pause. A busy BMC sometimes refuses the right password, and a long pause would hold up
// a failover. So a password that it has just accepted gets one more try soon.
func (a *account) noteRefusal(err error, tryOnceMore bool) {
	if !a.over(time.Now(), true) {
		return // another probe has started the pause
	}
	a.proven = false
	if tryOnceMore {
		a.refusal = errRefusedOnce
		a.fail(pause, pause)
		return
	}
	a.refusal = err
	if errors.Is(err, errRefusedOnce) {
		a.refusal = errRefused
	}
	a.fail(refusedPause, maxRefusedPause)
	a.redfish.setMethod(authUnknown) // an administrator may have switched that method off
}
