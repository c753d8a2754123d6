package install

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An unknown machine gets its Pass twice, each signed for one purpose: as its seed, and in its EnrollConfig.
const (
	forDiscovery = "discovery"
	forEnrolment = "enrolment"
)

const passLifetime = time.Hour

// A Pass stands for a boot token in the hands of one unknown machine. It is signed, and not stored. It ends with that
// token's secret, and when the machine's installation begins.
type Pass struct {
	// Machine is the identifier by which the machine asked.
	Machine string
	// Secret is the hash of the boot token's secret. It is zero if the daemon asks for no token.
	Secret token.Hash
	issued time.Time

	// Token is the boot token, as a token for enrolment that approves nothing.
	Token *musterv1.Token
	// IsOld is set after an hour. Such a pass only tells its machine whether it has been approved.
	IsOld bool
}

func (p *Pass) sign(key signed.Key, purpose string) string {
	secret, _ := p.Secret.MarshalText() // it never fails
	return key.Sign(purpose, string(secret), strconv.FormatInt(p.issued.UnixNano(), 36), p.Machine)
}

// ReadPass checks the credential of an EnrollConfig.
func ReadPass(s *ledger.Snapshot, credential string, now time.Time) (*Pass, error) {
	return readPass(s, forEnrolment, credential, now)
}

func readPass(s *ledger.Snapshot, purpose, credential string, now time.Time) (*Pass, error) {
	fields := signed.Verify(s, purpose, credential)
	if len(fields) != 3 {
		return nil, errUnknownCredential
	}
	issued, err := strconv.ParseInt(fields[1], 36, 64)
	p := &Pass{Machine: fields[2], issued: time.Unix(0, issued)}
	if err != nil || p.Secret.UnmarshalText([]byte(fields[0])) != nil {
		return nil, errUnknownCredential
	}
	p.IsOld = now.Sub(p.issued) > passLifetime

	boot := &musterv1.Token{Name: token.DevActor}
	if p.Secret != (token.Hash{}) || purpose == forEnrolment { // without tokens, an enrolment needs no pass
		boot, err = token.Check(s, p.Secret)
		if err != nil {
			return nil, refusal.New(refusal.Unauthenticated, "this credential has ended with its boot token: %v", err)
		}
	}
	p.Token = &musterv1.Token{
		Name: boot.Name, Role: auth.Enroll, Cluster: boot.Cluster,
		Region: boot.Region, Zone: boot.Zone, Rack: boot.Rack, BootProfile: boot.BootProfile,
	}

	own, err := p.Record(inventory.IndexOf(s))
	if err != nil {
		return nil, err
	}
	if own != nil && !storedOf(s, own.Id).Began.Before(p.issued) {
		return nil, refusal.New(refusal.Unauthenticated, "this credential ended when the installation of its machine began")
	}
	return p, nil
}

// Caller returns whoever calls with the pass. It has the boot token's name.
func (p *Pass) Caller() auth.Caller { return token.CallerOf(p.Token) }

// RecordID is the id of the record that the pass makes. So it can make only one, and finds that under any name or address.
func (p *Pass) RecordID() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%x %d %s", p.Secret, p.issued.UnixNano(), p.Machine))
	return fmt.Sprintf("i-%x", digest[:8])
}

// Record returns the record of the pass's machine, or nil if it is still unknown.
func (p *Pass) Record(ix *inventory.Index) (*inventory.Record, error) {
	withID := func(id string) *inventory.Record { return ix.First(record.ByID.Of(record.Fold(id)), inventory.All) }
	own := withID(p.RecordID())
	if own == nil {
		in, err := match.Booting(ix, p.Caller(), p.Machine)
		if in == nil {
			return nil, err
		}
		own = withID(in.Id)
	}
	if !p.Caller().Sees(own.Cluster) {
		return nil, refusal.New(refusal.Forbidden, "this machine now belongs to another cluster than its boot token's; boot it from the network again")
	}
	return own, nil
}
