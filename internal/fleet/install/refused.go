package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A discovery system whose enrolment is refused can only restart its machine. That next boot must reach the disk, or a
// working machine would go round for ever. So the daemon remembers the refusal for a while.

const (
	// refusalLifetime outlasts a slow server's restart.
	refusalLifetime = 30 * time.Minute
	// refusalSlots bounds the bucket, so nothing has to be deleted. A machine that loses its slot goes round once more.
	refusalSlots = 1024
)

type refusedEnrolment struct {
	Cluster string    `json:"cluster,omitempty"`
	Machine string    `json:"machine"`
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
}

var refusedEnrolments = ledger.Map[*refusedEnrolment]{Bucket: "refused-enrolments", Decode: decodeJSON[refusedEnrolment]}

func slotOf(machine string) string {
	return fmt.Sprint(crc32.ChecksumIEEE([]byte(machine)) % refusalSlots)
}

// recentRefusal returns why a machine's enrolment with a boot token of a cluster was refused lately, or "".
func recentRefusal(s *ledger.Snapshot, cluster, machine string, now time.Time) string {
	r := refusedEnrolments.Get(s, slotOf(machine))
	if r == nil || r.Cluster != cluster || r.Machine != machine || now.Sub(r.Time).Abs() > refusalLifetime {
		return ""
	}
	return r.Reason
}

// NoteRefusal takes the error of an enrolment with the pass. It remembers a refusal that the next boot would meet again.
func (p *Pass) NoteRefusal(ctx context.Context, l *ledger.Ledger, cause error, now time.Time) error {
	refused, isRefusal := errors.AsType[*refusal.Error](cause)
	if !isRefusal || refused.Kind == refusal.TooFrequent || p.IsOld {
		return nil
	}
	r := refusedEnrolment{p.Token.Cluster, p.Machine, now, fmt.Sprintf("%.400s", token.Redact(refused.Message))}
	return l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		if recentRefusal(s, r.Cluster, r.Machine, now) != "" {
			return nil, nil
		}
		value, err := json.Marshal(r)
		return []store.Op{{Bucket: refusedEnrolments.Bucket, Key: slotOf(r.Machine), Value: value}}, err
	})
}
