package bmc

import (
	"context"
	"errors"
	"fmt"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Command switches a machine's power.
type Command int

// The commands.
const (
	On       Command = iota + 1
	Shutdown         // asks the operating system, which may ignore it
	Off              // cuts the power
)

// The values of a record's bmc.bootMode.
const (
	UEFI   = "uefi"
	Legacy = "legacy"
)

var (
	// ErrBusy means that a command was not carried out, and may be accepted in a moment.
	ErrBusy = errors.New("it is not ready for the command")
	// ErrInPOST is an ErrBusy that lasts until the machine has booted or is off. No operating system runs meanwhile.
	ErrInPOST = fmt.Errorf("%w while the machine is in its power-on self-test", ErrBusy)
	// ErrUnanswered means that a command may or may not have been carried out. It is safe to send it again.
	ErrUnanswered = errors.New("it did not answer the command")
	// ErrPressUnanswered is like ErrUnanswered, but the command must not be sent again: the power button toggles.
	ErrPressUnanswered = errors.New("it did not answer the press of the power button")

	errNotOperator = errors.New("its account may not switch power; give the account the role Operator")
)

// A Connection is a login to one machine's BMC, over which it is both read and switched. It is not safe for concurrent use.
// Its errors, and those of Connect, read as the end of a sentence that begins "the BMC of NAME:".
type Connection struct {
	// Reading is the last one that succeeded.
	Reading Reading

	subject
	prober *Prober
	link   link
	// refusals counts the steps in a row for which the BMC has refused the account.
	refusals int
}

// CheckControl says why the daemon's settings do not let it switch a machine. It does not contact the BMC.
func (p *Prober) CheckControl(in *musterv1.Instance) error {
	_, err := p.controlled(in)
	return err
}

func (p *Prober) controlled(in *musterv1.Instance) (subject, error) {
	s, err := p.subjectOf(in)
	if err == nil && !s.credential.Control {
		return subject{}, fmt.Errorf("its credentials, %s, may only read; "+
			"add control: true to them in the daemon's --bmc-credentials", in.Bmc.Credentials)
	}
	return s, err
}

// Connect logs in with the right to switch power, and takes a first reading. It keeps
// the same pauses after a failure as Latest does. The caller must close the connection.
func (p *Prober) Connect(ctx context.Context, in *musterv1.Instance) (*Connection, error) {
	s, err := p.controlled(in)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	m := p.machine(in.Id, s.target)
	last, paused, lastSystem := m.last, !m.over(time.Now(), true), m.system
	p.mu.Unlock()
	if paused && last.State == 0 && last.Problem != "" {
		return nil, errors.New(last.Problem)
	}

	reading, err := p.readAs(s, request{lastSystem: lastSystem, control: true})
	p.recordResult(s, m, reading, err)
	if err != nil {
		return nil, errors.New(reading.Problem)
	}
	c := &Connection{Reading: reading, subject: s, prober: p, link: reading.link}
	if ctx.Err() != nil {
		c.Close()
		return nil, errSilent
	}
	return c, nil
}

// Read takes a new reading.
func (c *Connection) Read(ctx context.Context) error {
	began := time.Now()
	var reading Reading
	err := c.do(ctx, probeTimeout, func(ctx context.Context) (err error) {
		reading, err = c.link.read(ctx)
		return err
	})
	if err != nil {
		return errors.New(describeError(err, c.credential))
	}
	reading.Began = began
	c.Reading = reading
	c.prober.mu.Lock()
	m := c.prober.machine(c.record.Id, c.target)
	c.prober.mu.Unlock()
	c.prober.recordResult(c.subject, m, c.Reading, nil)
	return nil
}

// Send sends a command once. Success means only that the BMC has accepted it.
func (c *Connection) Send(ctx context.Context, command Command) error {
	defer func() { // no earlier reading says anything about the machine now
		c.prober.mu.Lock()
		defer c.prober.mu.Unlock()
		m := c.prober.machine(c.record.Id, c.target)
		m.last, m.commandedAt, m.backoff = Reading{}, time.Now(), backoff{until: time.Now()}
	}()
	return c.do(ctx, probeTimeout, func(ctx context.Context) error { return c.link.send(ctx, command) })
}

// BootFromNetwork makes the machine's next start, and only that one, boot from the network. It succeeds only if the
// BMC then shows that setting.
func (c *Connection) BootFromNetwork(ctx context.Context) error {
	return c.do(ctx, 2*probeTimeout, func(ctx context.Context) error {
		return c.link.bootFromNetwork(ctx, c.record.Bmc.BootMode)
	})
}

func (c *Connection) do(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	if ctx.Err() != nil { // the IPMI library would still send its request
		return errSilent
	}
	if c.refusals == 2 { // to go on asking could lock the account
		return errors.New("it has begun to refuse the account")
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := recovering(func() error { return step(ctx) })
	if errors.Is(err, errRefused) || errors.Is(err, errForbidden) {
		c.refusals++
	} else if err == nil {
		c.refusals = 0
	}
	return err
}

// Close logs out.
func (c *Connection) Close() { closeLink(context.Background(), c.link) }
