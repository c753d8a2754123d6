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

// An account is what the prober knows about a login.
type account struct {
	backoff               // the pause after a refused password
	refusal error         // nil unless the password was refused since the last good reading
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
		a.backoff, a.refusal, a.proven = backoff{}, nil, true
	} else if errors.Is(err, errRefused) {
		justAccepted := wasProven || errors.Is(err, errRefusedOnce)
		a.recordRefusal(err, justAccepted && lastRefusal == nil)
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
	a.redfish.method.Store(authUnknown) // an administrator may have disabled the method that worked before
}
