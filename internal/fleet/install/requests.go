package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/internal/state/changelog"
)

const (
	maxRequests = 8
	// repeatAfter keeps a machine in a boot loop from causing a write with each request.
	repeatAfter = 10 * time.Minute
	// noteTimeout is how long a machine waits for a write that is only for people to see.
	noteTimeout = time.Second
)

// A seenRequest is kept for somebody who wonders what a machine is doing.
type seenRequest struct {
	Time   time.Time `json:"time"`
	File   string    `json:"file"`
	Answer string    `json:"answer"`
}

// withRequest adds a request and its answer, and reports whether that is news.
func (i installation) withRequest(file string, answer Answer, now time.Time) (_ installation, isNews bool) {
	seen := seenRequest{Time: now, File: file, Answer: fmt.Sprintf("%.400s", token.Redact(answer.Reason))}
	refusal := ""
	switch {
	case file == DoneFile:
		seen.Answer = "accepted"
	case answer.Verdict == Served:
		seen.Answer = "served"
	case answer.Verdict == Soon || answer.Verdict == Blocked:
		refusal = seen.Answer
	case file == render.IPXE && (i.State != Installing || !i.HasUserData): // it wanted an installer, and has not had one
		refusal = seen.Answer
	}
	isRepeated := slices.ContainsFunc(i.Requests, func(r seenRequest) bool {
		return r.File == file && r.Answer == seen.Answer && now.Sub(r.Time).Abs() < repeatAfter
	})
	i.Requests, i.Refusal = append(slices.Clone(i.Requests[max(0, len(i.Requests)+1-maxRequests):]), seen), refusal
	return i, !isRepeated
}

// noteRequest stores a request that does not move its installation. The machine gets its answer even if that fails.
func (s *Service) noteRequest(ctx context.Context, b *boot, answer Answer) {
	if b.File != render.IPXE && b.File != profile.UserData && answer.Verdict != Blocked {
		return
	}
	if _, isNews := storedOf(b.snapshot, b.entry.ID).withRequest(b.File, answer, b.now); !isNews {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	_ = s.writeForMachine(ctx, func(tx *changelog.Tx) error {
		i, isNews := storedOf(tx.Snapshot, b.entry.ID).withRequest(b.File, answer, b.now)
		if isNews && NewView(tx.Snapshot, bootingMachine, b.now).entryOf(b.entry.ID) != nil {
			put(tx, b.entry.ID, i)
		}
		return nil
	})
}
