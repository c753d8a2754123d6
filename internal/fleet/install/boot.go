package install

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// maxScripts lets an installer that fails early try again, and ends a loop.
	maxScripts = 3
	// joinPatience is how long a join token waits for its machine to begin.
	joinPatience = 10 * time.Minute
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

// decide returns a known machine's answer, and its progress once it has had that.
func (b *boot) decide(r *inventory.Record, p progress) (Answer, progress, error) {
	switch {
	case r.Retired():
		return refuse(Gone, "%s is retired", r.Name), p, nil
	case !r.Active():
		return refuse(Blocked, "%[1]s awaits approval; run: muster approve %[1]s", r.Name), p, nil
	}
	own, profileErr := profile.Of(b.snapshot, r.Instance)
	next := p
	if own.GetEveryBoot() && b.Credential == "" && (!p.isOpen() || !p.IsEveryBoot) && b.File != profile.MetaData {
		next = b.newRequest(r)
		next.IsEveryBoot = true
	}
	if why := b.whyEnded(r, own, next); why != "" {
		if content, isHarmless := profile.HarmlessFile(b.snapshot, own, r.Instance, b.File); isHarmless {
			return Answer{Content: content}, p, nil
		}
		return refuse(Ended, "%s", why), p, nil
	}
	if why := cmp.Or(errorText(profileErr), b.whyInDoubt(r, own, next), b.whyForbidden(r, own)); why != "" {
		return refuse(Blocked, "%s", why), p, nil
	}

	answer, after, err := b.serve(r, own, next)
	if reflect.DeepEqual(after, next) { // it has not begun
		after = p
	}
	return answer, after, err
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// whyEnded says why a machine is not to get a file of its profile, or returns "".
func (b *boot) whyEnded(r *inventory.Record, own *musterv1.BootProfile, p progress) string {
	switch {
	case p.State == Failed:
		return fmt.Sprintf("the installation of %s has failed: %s", r.Name, p.Problem)
	case p.State == Installed && p.ID == "" && own.GetIpxe() != "" && b.File == render.IPXE: // muster has not installed it
		return fmt.Sprintf("%[1]s is installed; to erase it and install it again, run: muster reinstall %[1]s; "+
			"if it has no disk, its profile needs --every-boot", r.Name)
	case p.State == Installed || p.IsEveryBoot && !own.GetEveryBoot():
		return fmt.Sprintf("%[1]s is installed; to erase it and install it again, run: muster reinstall %[1]s", r.Name)
	case b.Credential != "" && b.installationID != p.ID:
		return "this address is of an earlier installation of " + r.Name
	case b.File != render.IPXE || p.IsEveryBoot:
		return ""
	case p.HasUserData:
		return r.Name + " is being installed, and has had its installer"
	case p.IsUncordoned:
		return fmt.Sprintf("%[1]s has had its installer, and its Node has been uncordoned since; "+
			"to erase it, run: muster reinstall %[1]s", r.Name)
	case p.Scripts >= maxScripts:
		return fmt.Sprintf("%[1]s has had its installer %[2]d times, and has never fetched its user-data; "+
			"look at its console, and then run: muster reinstall %[1]s", r.Name, p.Scripts)
	default:
		return ""
	}
}

// whyForbidden says why the boot token may not install a machine, or returns "". An installation changes the machine, and one
// without a cluster may be meant for another.
func (b *boot) whyForbidden(r *inventory.Record, own *musterv1.BootProfile) string {
	switch {
	case own == nil || b.File == profile.MetaData:
		return ""
	case !b.Caller.Owns(r.Cluster):
		return fmt.Sprintf("%[1]s is not in the cluster that the boot token is confined to; "+
			"run muster set %[1]s --cluster CLUSTER, or use another boot token", r.Name)
	default:
		return errorText(profile.CheckMayRead(b.snapshot, own, b.Caller))
	}
}

// whyInDoubt says why a machine that is wanted may be a working Node after all, or returns "".
func (b *boot) whyInDoubt(r *inventory.Record, own *musterv1.BootProfile, p progress) string {
	if own == nil || own.GetEveryBoot() || b.File == profile.MetaData || p.State == Installing && b.File != render.IPXE {
		return ""
	}
	// The reason is stored, so it names only what every reader of the record may know. No cluster's name has a space.
	reports := nodes.NewView(b.snapshot, auth.Caller{Clusters: auth.Only(cmp.Or(r.Cluster, "no cluster"))}, b.now)
	var why string
	if !p.IsReinstall || p.Deadline.IsZero() { // otherwise somebody has just weighed that
		why = reports.WhyMayHideNode(r.Cluster)
	}
	if !p.IsForced {
		why = cmp.Or(why, reports.WhyMayBeWrongRecord(r.Instance, b.UUID))
	}
	if !p.IsReinstall {
		why = cmp.Or(why, reports.WhyMayBeNodeWithoutMAC(r.Hardware.GetSystemUuid()))
	}
	if why == "" {
		return ""
	}
	return fmt.Sprintf("%[1]s may be a working Node: %[2]s. To install it anyway, run: muster reinstall %[1]s --force", r.Name, why)
}

// serve fills in a file for an open installation.
func (b *boot) serve(r *inventory.Record, own *musterv1.BootProfile, p progress) (Answer, progress, error) {
	if own == nil || b.File == profile.MetaData || b.File == render.IPXE && strings.TrimSpace(own.GetIpxe()) == "" {
		content, isHarmless := profile.HarmlessFile(b.snapshot, own, r.Instance, b.File)
		if !isHarmless {
			return refuse(Ended, "%s has no boot profile with the file %s", r.Name, b.File), p, nil
		}
		return Answer{Content: content}, p, nil
	}
	key, err := b.key()
	if err != nil {
		return Answer{}, p, err
	}
	timeout := profile.InstallTimeout(own)
	next := p
	// A machine that comes back much later must not begin with a token that is about to end.
	if next.ID == "" || next.State == Wanted && !next.JoinExpiry.IsZero() && next.JoinExpiry.Before(b.now.Add(timeout)) {
		next.ID, next.JoinExpiry, next.Join = rand.Text(), time.Time{}, nil
	}
	seed := b.BaseURL + key.Sign(forMachine, r.Id, next.ID, b.Caller.Clusters.Single()) + "/self/"
	secrets := render.Secrets{DoneURL: seed + DoneFile, Join: next.Join}

	content, err := profile.FileOf(b.snapshot, own, r.Instance, b.File, secrets)
	if err == nil && p.State == Wanted { // no disk is to be erased by an installer that will lack a file
		err = profile.CheckFilesWith(b.snapshot, own, r.Instance, secrets)
	}
	switch {
	case errors.Is(err, render.ErrNoJoinToken):
		if next.JoinExpiry.IsZero() {
			next.JoinAsked, next.JoinExpiry = b.now, b.now.Add(timeout+joinPatience)
		}
		return refuse(Soon, "%s waits for its join token; the shim of the cluster %s makes it, "+
			"if it runs with joinTokens: {enabled: true}", r.Name, r.Cluster), next, nil
	case errors.Is(err, render.ErrBusy):
		return refuse(Soon, "%v", render.ErrBusy), p, nil
	case err != nil:
		return refuse(Blocked, "%v", err), p, nil
	case b.File != render.IPXE && b.File != profile.UserData:
		return Answer{Content: content, Seed: seed}, next, nil
	}
	if next.State == Wanted {
		next.State, next.Since, next.Deadline = Installing, b.now, b.now.Add(timeout)
	}
	if b.File == profile.UserData || own.UserData == "" { // an installer without user-data shows nothing more
		next.HasOldSystem = false
	}
	if b.File == profile.UserData {
		next.HasUserData = true
	} else if !next.IsEveryBoot {
		next.Scripts++
	}
	return Answer{Content: content, Seed: seed}, next, nil
}
