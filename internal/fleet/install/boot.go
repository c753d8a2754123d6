package install

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Request asks for one of a machine's boot files.
type Request struct {
	// It has either a boot token, with its caller and the machine's identifier, or a credential from an earlier answer.
	Caller     auth.Caller
	Token      *musterv1.Token
	Secret     token.Hash
	Machine    string
	Credential string

	File string
	// UUID is the system UUID as the machine's firmware gives it. It is optional.
	UUID string
	// BaseURL is where the machine reaches the boot listener, up to and including /boot/.
	BaseURL string
	// EnrollConfig returns the file with which the machine reaches the daemon's API with a credential.
	EnrollConfig func(credential string) (string, error)
	// IsPeek asks only for the verdict, and leaves the installation as it is.
	IsPeek bool
}

// A Verdict says whether a machine gets its file.
type Verdict int

// The verdicts.
const (
	Served Verdict = iota
	// Ended means that the machine is not to be installed now. It is the usual answer to a working machine.
	Ended
	// Soon means that the machine should ask again in a moment.
	Soon
	// Blocked means that somebody has to act first.
	Blocked
	// Gone means that the machine is retired.
	Gone
)

// An Answer is what a booting machine gets.
type Answer struct {
	Verdict Verdict
	// Content is the file, if it is served. Seed is then the address of the machine's other files.
	Content, Seed string
	// Reason says why it is not.
	Reason string
	// Name is that of the machine's record, if it has one.
	Name string
}

func refuse(verdict Verdict, format string, args ...any) Answer {
	return Answer{Verdict: verdict, Reason: fmt.Sprintf(format, args...)}
}

var errOvertaken = refusal.New(refusal.TooFrequent, "the machine's installation keeps changing; ask again")

// Boot answers every request of every booting machine. An installer is served only once the store has noted that.
func (s *Service) Boot(ctx context.Context, req Request) (answer Answer, err error) {
	snapshot, err := s.ledger.Read(ctx)
	if err != nil {
		return answer, err
	}
	for range 5 {
		answer, err = s.bootAt(ctx, snapshot, req)
		if !errors.Is(err, errOvertaken) {
			break
		}
		snapshot = s.ledger.Latest()
	}
	return answer, err
}

func (s *Service) bootAt(ctx context.Context, snapshot *ledger.Snapshot, req Request) (Answer, error) {
	b := &boot{Request: req, View: NewView(snapshot, req.Caller, s.now())}
	b.key = func() (signed.Key, error) { return signed.KeyOf(ctx, s.ledger) }
	if err := b.identify(); err != nil {
		return Answer{}, err
	}
	if b.entry == nil {
		return b.discover()
	}
	r := b.entry.Record()
	before := b.progressOf(b.entry)
	answer, after, err := b.decide(r, before)
	answer.Name = r.Name
	switch {
	case err != nil:
		return answer, err
	case req.IsPeek:
		return Answer{Verdict: answer.Verdict, Reason: answer.Reason, Name: r.Name}, nil
	case reflect.DeepEqual(before, after):
		s.noteRequest(ctx, b, answer)
		return answer, nil
	}
	return answer, s.writeForMachine(ctx, func(tx *changelog.Tx) error {
		current := NewView(tx.Snapshot, req.Caller, b.now)
		e := current.entryOf(r.Id)
		if e == nil || e.Record().Etag != r.Etag || !reflect.DeepEqual(current.progressOf(e), before) {
			return errOvertaken
		}
		i, _ := storedOf(tx.Snapshot, r.Id).withRequest(req.File, answer, b.now)
		i.progress = after
		if after.State == Installing {
			i.Began = after.Since
		}
		put(tx, r.Id, i)
		if before.State == Wanted && after.State == Installing && !after.IsEveryBoot {
			log(tx, r, "began")
		}
		return nil
	})
}

// A boot is one request, on one snapshot.
type boot struct {
	Request
	*View
	key func() (signed.Key, error)
	// entry is nil for an unknown machine.
	entry *inventory.Entry
	// installationID is the one that the credential is for.
	installationID string
	// pass is set if the credential is that of an unknown machine.
	pass *Pass
}

// actAs gives a request with a credential the confinement of the boot token behind it.
func (b *boot) actAs(caller auth.Caller) {
	b.Caller, b.View = caller, NewView(b.snapshot, caller, b.now)
}

// identify finds the machine that asks.
func (b *boot) identify() error {
	if b.Credential != "" {
		return b.readCredential()
	}
	in, err := match.Booting(b.records, b.Caller, b.Machine)
	if only := b.Token.GetInstance(); err == nil && only != "" && in.GetId() != only {
		err = refusal.New(refusal.Forbidden, "the token %s is for another machine", b.Caller.Name)
	}
	if in != nil {
		b.entry = b.entryOf(in.Id)
	}
	return err
}
