package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// This file tells the caller of Start about rotations, so that it can update the files of the CLI on this
// machine.

func (c Config) afterRotation(rotated token.Rotated) {
	if c.AdminRotated != nil && token.IsAdmin(rotated.Token) {
		c.AdminRotated(rotated.Secret, rotated.Replaces)
	}
}

// A caFollower calls Config.CAChanged when the store's CAs change.
type caFollower struct {
	ledger  *ledger.Ledger
	log     *slog.Logger
	changed func(ca string) error // nil if nobody follows the CA

	mu sync.Mutex
	// saved is what changed last accepted. failed is what it last refused, so that a failure is logged only once.
	saved, failed string
}

// keepChecking notices the rotations that other replicas make, and tries again after a failure.
func (f *caFollower) keepChecking(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			f.check()
		}
	}
}

func (f *caFollower) check() {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A store that has been emptied has no CA. The daemon then goes on using the last one.
	ca := pki.Bundle(f.ledger.Latest())
	if f.changed == nil || ca == "" || ca == f.saved {
		return
	}
	err := f.changed(ca)
	switch {
	case err == nil:
		f.saved = ca
		f.log.Info("the CA has changed")
	case f.failed != ca:
		f.failed = ca
		f.log.Warn("the CA has changed, but it could not be saved for the CLI on this machine", "error", err)
	}
}
