package pool

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An editable is a stored row that is copied before its first change, because other readers share the original.
type editable[M interface {
	comparable
	proto.Message
}] struct {
	// row is for reading. It may be nil.
	row, original M
}

func (e *editable[M]) edit() M {
	if e.row == e.original {
		e.row = e.original.ProtoReflect().New().Interface().(M)
		proto.Merge(e.row, e.original)
	}
	return e.row
}

func (e *editable[M]) changed() bool { return e.row != e.original && !proto.Equal(e.row, e.original) }

// A member is a machine's record with its state in its pool.
type member struct {
	*inventory.Record
	editable[*stored.Member]
}

func newMember(r *inventory.Record, row *stored.Member) *member {
	return &member{r, editable[*stored.Member]{row, row}}
}

func (m *member) state() musterv1.PoolStatus_State {
	return musterv1.PoolStatus_State(m.row.GetState())
}

func (m *member) since() time.Time { return m.row.GetSinceTime().AsTime() }

func (m *member) progress() *stored.Progress { return m.row.GetProgress() }

func (m *member) editProgress() *stored.Progress {
	row := m.edit()
	row.Progress = cmp.Or(row.Progress, new(stored.Progress))
	return row.Progress
}

// command returns the last command that its BMC may have been sent in this state, or nil.
func (m *member) command() *stored.Command { return m.progress().GetCommand() }

// counted reports whether the member is a part of the size that the autoscaler sees.
func (m *member) counted() bool {
	return m.state() == starting || m.state() == serving || m.progress().GetStillCounted()
}

// offTime returns how long the member has been a spare in all.
func (m *member) offTime(now time.Time) time.Duration {
	total := m.row.GetOffTime().AsDuration()
	if m.state() == spare {
		total += max(now.Sub(m.since()), 0)
	}
	return total
}

// enter moves the member to a state, and returns its progress there.
func (m *member) enter(state musterv1.PoolStatus_State, now time.Time) *stored.Progress {
	offTime := m.offTime(now)
	row := m.edit()
	row.State, row.SinceTime, row.OffTime = int32(state), timestamppb.New(now), durationpb.New(offTime)
	row.Progress = new(stored.Progress)
	return row.Progress
}
