package nodeplan

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestHowARecordRelatesToTheOneThatANodeFollowed(t *testing.T) {
	hour := func(h int) time.Time { return noon.Add(time.Duration(h) * time.Hour) }
	active := func(id string, created, updated time.Time) *musterv1.Instance {
		return &musterv1.Instance{Id: id, CreateTime: timestamppb.New(created), UpdateTime: timestamppb.New(updated)}
	}
	retired := func(id string, at time.Time) *musterv1.Instance {
		in := active(id, hour(0), hour(9))
		in.State, in.RetireTime = musterv1.Instance_RETIRED, timestamppb.New(at)
		return in
	}
	edited := syncAnnotation{ID: "i", CreateTime: hour(0), UpdateTime: hour(2)}
	seeded := syncAnnotation{ID: "i", CreateTime: hour(0), UpdateTime: nodekeys.SeedTime}

	for _, c := range []struct {
		name   string
		last   syncAnnotation
		record *musterv1.Instance
		want   relation
	}{
		{"a Node without an annotation", syncAnnotation{}, active("i", hour(0), hour(2)), firstRecord},
		{"an unchanged record", edited, active("i", hour(0), hour(2)), sameRecord},
		{"an unchanged seed", seeded, active("i", hour(0), nodekeys.SeedTime), sameRecord},
		{"an edit", edited, active("i", hour(0), hour(3)), newerRecord},
		{"an edit of a seed", seeded, active("i", hour(0), hour(1)), newerRecord},
		{"a retirement", edited, retired("i", hour(3)), newerRecord},
		{"an older version", edited, active("i", hour(0), hour(1)), rolledBack},
		{"a seed after an edit", edited, active("i", hour(5), nodekeys.SeedTime), rolledBack},
		{"an old retirement that was edited since", edited, retired("i", hour(1)), rolledBack},
		{"another record's retirement", edited, retired("other", hour(3)), rolledBack},
		{"a record made after the last edit", edited, active("i", hour(3), hour(3)), recreated},
		{"a record made after the seed", seeded, active("other", hour(1), hour(1)), recreated},
		{"another run of the seed", seeded, active("other", hour(1), nodekeys.SeedTime), reseeded},
	} {
		got, why := relationOf(new(v1.Node), c.record, c.last)
		if got != c.want || (why != "") != (got == rolledBack) {
			t.Errorf("%s: got %d (%q), want %d", c.name, got, why, c.want)
		}
	}
}
