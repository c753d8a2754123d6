package bmc

import (
	"errors"
	"time"
)

// After a refused password, muster waits this long before it tries again. A BMC locks an account after a few wrong
// passwords, and that also locks out any administrators who use the account.
const refusedPause, maxRefusedPause = 5 * time.Minute, time.Hour

// While a password is unproven, one probe tries it first, and the probes of the BMC's other machines wait for the
// result. firstTryWait limits that wait, in case the first probe hangs. If the BMC has already refused the password,
// they wait until the first probe has ended.
const firstTryWait = 3 * time.Second

// A login is one credential at one BMC, which several machines may share.
type login struct {
	host, port string
	credential [32]byte
}

// An account is what the prober knows about a login.
type account struct {
	backoff                // the pause after a refused password
	refusal  error         // nil unless the password was refused since the last good reading
	proven   bool          // the password worked when it was last tried
	firstTry chan struct{} // set while one probe tries the unproven password, and closed when it ends
	usedAt   time.Time
	redfish  redfishAuth
}

// account returns the account for a target, and creates it if needed. The caller must hold p.mu.
func (p *Prober) account(t target) *account {
	key := login{t.host, t.port, t.credential}
	if p.accounts[key] == nil {
		p.accounts[key] = new(account)
	}
	p.accounts[key].usedAt = time.Now()
	return p.accounts[key]
}

// readAs reads a machine's power state from its BMC. It coordinates the probes that share a login, so that a wrong
// password is tried once, and not once for each machine.
func (p *Prober) readAs(t target, r request) (Reading, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	withoutLock := func(do func()) {
		p.mu.Unlock()
		defer p.mu.Lock()
		do()
	}

	a := p.account(t)
	if firstTry := a.firstTry; firstTry != nil {
		refusedBefore := a.refusal != nil
		withoutLock(func() {
			select {
			case <-firstTry:
			case <-time.After(firstTryWait):
				if refusedBefore || a.redfish.basicRefused() {
					<-firstTry
				}
			}
		})
	} else if !a.proven {
		a.firstTry = make(chan struct{})
		a.redfish.resetTrial()
		defer func() { close(a.firstTry); a.firstTry = nil }()
	}
	if !a.over(time.Now(), true) {
		// The BMC is not contacted here. So return errRefused, because errRefusedOnce would use up the machine's one
		// retry.
		return Reading{Problem: a.refusal.Error(), Began: time.Now()}, errRefused
	}

	// Read these before the request. If several concurrent probes are all refused, that must count as one failed
	// attempt.
	wasProven, wasRefused := a.proven, a.refusal != nil
	r.auth = &a.redfish
	var reading Reading
	var err error
	withoutLock(func() { reading, err = p.read(p.ctx, r) })
	if err == nil {
		a.backoff, a.refusal, a.proven = backoff{}, nil, true
	} else if errors.Is(err, errRefused) {
		justAccepted := wasProven || errors.Is(err, errRefusedOnce)
		a.recordRefusal(err, justAccepted && !wasRefused)
		reading.Problem, err = a.refusal.Error(), a.refusal
	}
	return reading, err
}

// recordRefusal starts a pause after a refused password. A busy BMC sometimes refuses the right password, and a long
// pause would delay a failover. So if the BMC has just accepted the password, the first pause is short.
func (a *account) recordRefusal(err error, tryOnceMore bool) {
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
	a.redfish.setMethod(authUnknown) // an administrator may have disabled the method that worked before
}
