package power

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Bucket has each machine's latest command. While that is RUNNING, no replica sends the machine another. Backups leave
// the bucket out. In the store:
//
//	commands  the record's id → a musterv1.PowerCommand
const Bucket store.Bucket = "commands"

const (
	// commandLife is how long a command is shown.
	commandLife = time.Hour
	// maxDeleted keeps the deletion of old commands within one commit on etcd.
	maxDeleted = 10
	// storeLimit is for a write that goes on after its caller has hung up.
	storeLimit = 15 * time.Second
)

var commands = table.NewRows[*musterv1.PowerCommand](Bucket)

// Schema must be passed to ledger.Open.
var Schema = commands.Schema()

// isOld is also true for a command from a clock that was far ahead, which must not block its machine.
func isOld(c *musterv1.PowerCommand, now time.Time) bool {
	return now.Sub(c.SinceTime.AsTime()).Abs() > commandLife
}

// LatestCommand returns nil if the machine has had none lately.
func LatestCommand(s *ledger.Snapshot, id string, now time.Time) *musterv1.PowerCommand {
	c := commands.Get(s, id)
	switch {
	case c == nil || isOld(c, now):
		return nil
	case c.State == musterv1.PowerCommand_RUNNING && now.After(c.ExpireTime.AsTime()):
		return withState(c, musterv1.PowerCommand_FAILED, c.ExpireTime.AsTime(),
			"the daemon that was carrying out the command has stopped, or has lost its store; check whether the machine is on")
	default:
		return c
	}
}

func withState(c *musterv1.PowerCommand, state musterv1.PowerCommand_State, now time.Time, problem string) *musterv1.PowerCommand {
	return &musterv1.PowerCommand{
		Id: c.Id, Action: c.Action, Actor: c.Actor, State: state, Problem: problem, SinceTime: timestamppb.New(now),
	}
}

// WhyBusy says which command a machine has in flight. It is empty if there is none.
func WhyBusy(s *ledger.Snapshot, id string, now time.Time) string {
	c := LatestCommand(s, id, now)
	if c.GetState() != musterv1.PowerCommand_RUNNING {
		return ""
	}
	return fmt.Sprintf("%s has %s it, and that command is still under way", c.Actor, actions[c.Action].logged)
}

// Claim gives the caller the right to send a machine a command, until Release or for at most limit.
// The caller must have checked WhyBusy in the same transaction.
func Claim(tx *changelog.Tx, id string, action musterv1.SetPowerRequest_Action, now time.Time, limit time.Duration) *musterv1.PowerCommand {
	deleted := 0
	for key, c := range commands.In(tx.Snapshot).Scan {
		if isOld(c, now) && key != id && deleted < maxDeleted {
			tx.Write(store.Op{Bucket: Bucket, Key: key})
			deleted++
		}
	}
	c := &musterv1.PowerCommand{
		Id: rand.Text(), Action: action, Actor: tx.Caller.Name, State: musterv1.PowerCommand_RUNNING,
		SinceTime: timestamppb.New(now), ExpireTime: timestamppb.New(now.Add(limit)),
	}
	tx.Put(Bucket, id, c)
	return c
}

// Release ends the claim of a command that has been sent once. sendErr is what came of that.
func Release(tx *changelog.Tx, id string, claimed *musterv1.PowerCommand, now time.Time, sendErr error) {
	if mayHaveRun(sendErr) {
		replaceCommand(tx, id, withState(claimed, musterv1.PowerCommand_WAITING, now, ""))
	} else {
		replaceCommand(tx, id, withState(claimed, musterv1.PowerCommand_FAILED, now, OfBMC(sendErr).Error()))
	}
}

// replaceCommand stores a command's new state, unless another command has taken its place.
func replaceCommand(tx *changelog.Tx, id string, c *musterv1.PowerCommand) {
	if commands.Get(tx.Snapshot, id).GetId() == c.Id {
		tx.Put(Bucket, id, c)
	}
}

// storeCommand goes on even if ctx ends. Each of also adds to the same commit.
func (s *Service) storeCommand(ctx context.Context, id string, c *musterv1.PowerCommand, also ...func(*changelog.Tx)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeLimit)
	defer cancel()
	_, err := changelog.Apply(ctx, s.Ledger, auth.Caller{Name: c.Actor}, false, func(tx *changelog.Tx) (any, error) {
		replaceCommand(tx, id, c)
		for _, add := range also {
			add(tx)
		}
		return nil, nil
	})
	if err != nil {
		s.Log.Warn("the result of a power command was not stored", "instance", id, "error", err)
	}
}

// settleCommand returns a machine's latest command. One that was WAITING is DONE once a later reading shows its result.
func (s *Service) settleCommand(ctx context.Context, id string, reading bmc.Reading) *musterv1.PowerCommand {
	c := LatestCommand(s.Ledger.Latest(), id, time.Now())
	isWaiting := c.GetState() == musterv1.PowerCommand_WAITING
	if isWaiting && reading.State == actions[c.Action].result && reading.Began.After(c.SinceTime.AsTime()) {
		c = withState(c, musterv1.PowerCommand_DONE, time.Now(), "")
		s.storeCommand(ctx, id, c)
	}
	return c
}
