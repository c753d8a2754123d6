// Package bmc asks machines' management controllers whether they are on, and switches their power, over
// Redfish or IPMI. It has no rules about when a machine may be switched: those are in the packages power and pool.
//
// A BMC is asked only while somebody asks about its machine. A healthy fleet thus
// costs its BMCs nothing, and replicas of the daemon need not agree on who asks.
package bmc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Fresh is how long a reading counts, from when it began.
const Fresh = 30 * time.Second

const (
	probeTimeout = 15 * time.Second
	// maxWait is how long a caller may wait for a probe, which may have to wait for its turn.
	maxWait = 20 * time.Second
	// pause is the least time between two probes of a machine. After a failure it doubles, up to maxPause.
	pause, maxPause = 2 * time.Second, time.Minute
	// BMCs that have timed out get slots of their own, so that they delay the other BMCs only once.
	maxProbes, maxRetries = 256, 256
)

// A Prober runs at most one probe for each machine. It is safe for concurrent use.
type Prober struct {
	keyring          *keyring
	read             func(context.Context, request) (Reading, error)
	log              *slog.Logger
	results          *prometheus.CounterVec
	probing, retries chan struct{} // semaphores

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	machines map[string]*machine
	accounts map[login]*account
	sweptAt  time.Time
	// failures has the machines whose last answer was a problem.
	failures map[string]failureRun
}

type target struct {
	address
	credential [32]byte
	uuid       string // the record's, which may choose the system
}

// A subject is a record, with the BMC and the credential that it names.
type subject struct {
	record     *musterv1.Instance
	target     target
	credential *credential
}

func (p *Prober) subjectOf(in *musterv1.Instance) (subject, error) {
	address, err := parseURL(in.Bmc.GetUrl())
	if err != nil {
		return subject{}, fmt.Errorf("its URL %w", err)
	}
	c, err := p.keyring.get(in.Bmc.Credentials)
	if err != nil {
		return subject{}, err
	}
	return subject{in, target{address, c.version, in.Hardware.GetSystemUuid()}, c}, nil
}

type machine struct {
	target target // what the last reading is about
	last   Reading
	system string // the Redfish system that last had the record's UUID
	// commandedAt is when it was last sent a command.
	commandedAt time.Time
	lockout
	done chan struct{} // nil unless a probe is under way
}

type backoff struct {
	least, pause time.Duration
	until        time.Time
}

func (b *backoff) fail(least, most time.Duration) {
	b.least, b.pause = least, min(max(2*b.pause, least), most)
	b.until = time.Now().Add(b.pause)
}

// over reports whether the pause has ended. An urgent caller, who may have just fixed the cause, waits only the shortest pause.
func (b *backoff) over(now time.Time, urgent bool) bool {
	return now.After(b.until) || urgent && now.After(b.until.Add(b.least-b.pause))
}

// NewProber fails unless the credentials file is usable now. An empty path means none.
func NewProber(credentialsFile string, log *slog.Logger, metrics prometheus.Registerer) (*Prober, error) {
	keyring, err := openKeyring(credentialsFile, log)
	if err != nil {
		return nil, err
	}
	p := &Prober{
		keyring: keyring, read: read, log: log, probing: make(chan struct{}, maxProbes), retries: make(chan struct{}, maxRetries),
		machines: map[string]*machine{}, accounts: map[login]*account{}, failures: map[string]failureRun{},
		results: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "muster_bmc_probes_total", Help: "Times that a BMC was asked, by result.",
		}, []string{"result"}),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p, nil
}

// Close ends every probe.
func (p *Prober) Close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.running.Wait()
}

// Latest returns the reading that counts for a machine, which is zero if none does. It starts a
// probe if one is due. With wait, it waits for a probe that is due or under way.
//
// If this call started a probe, started delivers the result and is then closed. The
// result may come after Latest has returned. Otherwise started is nil.
func (p *Prober) Latest(ctx context.Context, in *musterv1.Instance, wait bool) (answer Reading, started <-chan Reading) {
	defer func() { p.countFailure(in.Id, answer) }()
	s, err := p.subjectOf(in)
	if err != nil {
		return Reading{Problem: err.Error()}, nil
	}
	q := &question{subject: s, wait: wait, asked: time.Now()}

	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for {
		reading, done := p.currentReading(q)
		if !wait || done == nil {
			return reading, q.started
		}
		select {
		case <-done:
		case <-ctx.Done():
			return Reading{Problem: "it has not answered yet, or still waits for its turn; ask again"}, q.started
		}
	}
}

// A question is one call of Latest.
type question struct {
	subject
	wait    bool
	asked   time.Time
	started chan Reading
}

// currentReading starts a probe if one is due. It returns the reading that counts,
// and a channel that is closed at the end of any probe that would bring a better one.
func (p *Prober) currentReading(q *question) (Reading, <-chan struct{}) {
	t, asked := q.target, q.asked
	p.mu.Lock()
	defer p.mu.Unlock()
	m, urgent, a := p.machine(q.record.Id, t), q.wait, p.account(t)
	if m.done == nil && !a.over(time.Now(), urgent) {
		return Reading{Problem: a.refusal.Error()}, nil
	}
	if m.done == nil && m.over(asked, urgent) && p.ctx.Err() == nil {
		turns := p.probing
		if m.last.Problem == errSilent.Error() && !urgent {
			turns = p.retries
		}
		started := make(chan Reading, 1)
		m.done, q.started = make(chan struct{}), started
		r := request{lastSystem: m.system}
		p.running.Go(func() { p.probe(q.subject, m, r, turns, started) })
	}

	// A failure is still reported while the next attempt is held back or under way.
	if time.Since(m.last.Began) > Fresh && (m.last.State != 0 || time.Since(m.until) > Fresh) {
		return Reading{}, m.done
	}
	if m.last.Began.After(asked) && m.until.Before(time.Now()) { // another caller has started the next already
		return m.last, nil
	}
	return m.last, m.done
}

// machine returns what is known of a machine's BMC, and forgets what was known of another. The caller must hold p.mu.
func (p *Prober) machine(id string, t target) *machine {
	p.sweep()
	m := p.machines[id]
	if m == nil {
		m = new(machine)
		p.machines[id] = m
	}
	if m.target != t {
		*m = machine{target: t, done: m.done}
	}
	return m
}

func (p *Prober) probe(s subject, m *machine, r request, turns chan struct{}, result chan<- Reading) {
	defer close(result)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		close(m.done)
		m.done = nil
	}()
	select {
	case turns <- struct{}{}:
	case <-p.ctx.Done():
		return
	}
	reading, err := p.readAs(s, r)
	<-turns
	if p.ctx.Err() != nil {
		return
	}
	current := p.recordResult(s, m, reading, err)
	if current {
		result <- reading
	}
}

// recordResult keeps a probe's result, and reports whether it still counts.
func (p *Prober) recordResult(s subject, m *machine, reading Reading, err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := strings.ToLower(reading.State.String())
	if errors.Is(err, errRefused) || errors.Is(err, errForbidden) {
		result = "refused"
	} else if err != nil {
		result = "failed"
	}
	p.results.WithLabelValues(result).Inc()
	if m.target != s.target {
		return false
	}
	if reading.Began.Before(m.commandedAt) || errors.Is(err, errNotOperator) {
		return false // the reading is outdated, or says nothing about whether the machine can be read
	}

	// A wrong password pauses the account. But a BMC may refuse one machine while the readings of others keep proving
	// the password, and some BMCs count each 403 as a wrong one. So the machine keeps the same rule as its account.
	forbidden, refusedOnce := errors.Is(err, errForbidden), errors.Is(err, errRefusedOnce)
	switch {
	case err == nil:
		m.lockout = lockout{backoff: backoff{pause, pause, time.Now().Add(pause)}}
		m.system = reading.system
	case forbidden || refusedOnce:
		m.refuse(err, refusedOnce || m.last.State != 0)
		reading.Problem = m.refusal.Error()
	default:
		m.fail(pause, maxPause)
	}
	if err != nil && reading.Problem != m.last.Problem {
		p.log.Warn("a BMC gives no reading", "instance", s.record.Name, "problem", reading.Problem)
	}
	m.last, m.last.link = reading, nil
	return true
}

// sweep forgets the machines and accounts that nobody has asked about for a while.
func (p *Prober) sweep() {
	if time.Since(p.sweptAt) < time.Minute {
		return
	}
	p.sweptAt = time.Now()
	maps.DeleteFunc(p.machines, func(_ string, m *machine) bool { return m.done == nil && time.Since(m.until) > maxPause })
	maps.DeleteFunc(p.accounts, func(_ login, a *account) bool { return time.Since(a.usedAt) > 2*maxRefusedPause })
}
