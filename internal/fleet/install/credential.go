package install

import (
	"context"

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
)

// forMachine is the purpose of a known machine's credential. Its fields are the record's id, the installation's, and the
// boot token's cluster. It stands on a kernel's command line, which every pod can read. So once that installation has ended,
// it opens only what the machine's pods know anyway.
const forMachine = "machine"

// DoneFile is the name, beside a machine's files, to which it posts when it is installed.
const DoneFile = "done"

var errUnknownCredential = refusal.New(refusal.Unauthenticated, "this credential is not valid, or no longer; boot from the network again")

func (b *boot) readCredential() error {
	fields := signed.Verify(b.snapshot, forMachine, b.Credential)
	if len(fields) != 3 {
		return b.readDiscoveryCredential()
	}
	b.actAs(auth.Caller{Clusters: auth.Only(fields[2])})
	b.entry, b.installationID = b.entryOf(fields[0]), fields[1]
	if b.entry == nil || !b.Caller.Sees(b.entry.Cluster) {
		return errUnknownCredential
	}
	return nil
}

// Done ends the installation that a credential is for. It returns the machine's name.
func (s *Service) Done(ctx context.Context, credential string) (name string, _ error) {
	snapshot, err := s.ledger.Read(ctx)
	if err != nil {
		return "", err
	}
	fields := signed.Verify(snapshot, forMachine, credential)
	if len(fields) != 3 {
		return "", errUnknownCredential
	}
	id, installationID, bearer := fields[0], fields[1], auth.Caller{Clusters: auth.Only(fields[2])}
	e := NewView(snapshot, bootingMachine, s.now()).entryOf(id)
	if e == nil || !bearer.Sees(e.Cluster) {
		return "", errUnknownCredential
	}
	// One that is late has been installed all the same.
	isUnfinished := func(i installation) bool { return i.ID == installationID && i.State != Installed }
	if !isUnfinished(storedOf(snapshot, id)) {
		return e.Name, nil
	}
	return e.Name, s.writeForMachine(ctx, func(tx *changelog.Tx) error {
		if i := storedOf(tx.Snapshot, id); isUnfinished(i) {
			if !i.IsEveryBoot {
				log(tx, e.Record(), "finished")
			}
			i, _ = i.withRequest(DoneFile, Answer{}, s.now())
			i.progress = progress{State: Installed, Since: s.now(), ID: i.ID}
			put(tx, id, i)
		}
		return nil
	})
}
