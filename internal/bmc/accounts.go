package bmc

import (
	"errors"
	"sync"
	"time"

	"github.com/muster-ccm/muster/internal/text/smbios"
)

// After a refused password, muster waits this long before it tries again. A BMC locks an account after a few wrong
// passwords, and that also locks out any administrators who use the account.
const refusedPause, maxRefusedPause = 5 * time.Minute, time.Hour

// maxTurnWait limits a probe's wait for its turn to try a password. It outlasts one probe, so that a system that hangs
// does not hide the BMC's other systems. After that, the BMC counts as silent for every machine that still waits.
const maxTurnWait = probeTimeout + 2*time.Second

// A login is one credential at one BMC, which several machines may share.
type login struct {
	host, port string
	credential [32]byte
}

// A lockout keeps muster from being refused so often that a BMC locks its account.
type lockout struct {
	backoff
	refusal error // nil unless there was one since the last good reading
}

// refuse starts a pause. A busy BMC sometimes refuses the right password, and a long pause would delay a failover. So the
// first refusal by a BMC that has just accepted the account gets one quick retry.
func (l *lockout) refuse(err error, justAccepted bool) (retries bool) {
	if justAccepted && l.refusal == nil {
		l.refusal = errRefusedOnce
		l.fail(pause, pause)
		return true
	}
	l.refusal = err
	if errors.Is(err, errRefusedOnce) {
		l.refusal = errRefused
	}
	l.fail(refusedPause, maxRefusedPause)
	return false
}

// An account is what the prober knows about a login.
type account struct {
	lockout
	proven  bool          // the password worked when it was last tried
	turn    chan struct{} // a semaphore, held by the one probe that tries an unproven password
	usedAt  time.Time
	redfish redfishAuth
}

// account returns the account for a target, and creates it if needed. The caller must hold p.mu.
func (p *Prober) account(t target) *account {
	key := login{t.host, t.port, t.credential}
	if p.accounts[key] == nil {
		p.accounts[key] = &account{turn: make(chan struct{}, 1)}
	}
	p.accounts[key].usedAt = time.Now()
	return p.accounts[key]
}

// readAs reads a machine's power state from its BMC. Until a password has worked, the probes that share it take turns,
// so that a wrong password is tried once, and not once for each machine.
func (p *Prober) readAs(s subject, r request) (Reading, error) {
	p.mu.Lock()
	a := p.account(s.target)
	p.mu.Unlock()
	select {
	case a.turn <- struct{}{}:
	case <-time.After(maxTurnWait):
		return Reading{Problem: errSilent.Error(), Began: time.Now()}, errSilent
	}
	endTurn := sync.OnceFunc(func() { <-a.turn })
	defer endTurn()

	// Read these before the request. If several concurrent probes are all refused, that must count as one failed
	// attempt.
	p.mu.Lock()
	wasProven, lastRefusal, paused := a.proven, a.refusal, !a.over(time.Now(), true)
	p.mu.Unlock()
	if paused {
		// The BMC is not contacted here. So return errRefused, because errRefusedOnce would use up the machine's one
		// retry.
		return Reading{Problem: lastRefusal.Error(), Began: time.Now()}, errRefused
	}
	if wasProven {
		endTurn()
	}
	r.address, r.credential, r.uuidKey = s.target.address, s.credential, smbios.UUIDKey(s.target.uuid)
	r.auth, r.hasTurn = &a.redfish, !wasProven
	reading, err := p.read(p.ctx, r)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		a.lockout, a.proven = lockout{}, true
	}
	if !errors.Is(err, errRefused) {
		return reading, err
	}
	if a.over(time.Now(), true) { // otherwise another probe has started the pause
		a.proven = false
		retries := a.refuse(err, wasProven || errors.Is(err, errRefusedOnce))
		if !retries {
			a.redfish.method.Store(authUnknown) // an administrator may have disabled the method that worked before
		}
	}
	reading.Problem = a.refusal.Error()
	return reading, a.refusal
}
