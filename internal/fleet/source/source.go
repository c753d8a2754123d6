// Package source remembers the last successful import of each source.
//
// In the store:
//
//	sources  name + " " + the cluster of the importing token → musterv1.Source
package source

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const bucket store.Bucket = "sources"

const (
	// maxImports is how many are kept. Beyond it, the oldest is forgotten.
	maxImports = 1000
	maxFields  = 300
	// missedTurns is how many turns a source may miss before it is overdue. It gets a minute more, for the sync itself.
	missedTurns = 3
)

// Schema must be passed to ledger.Open.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table {
	return imports{new(btree.Map[string, *musterv1.Source])}
}}

type imports struct {
	*btree.Map[string, *musterv1.Source]
}

func keyOf(name, cluster string) string { return name + " " + cluster }

func importsOf(s *ledger.Snapshot) imports { return s.Table(bucket).(imports) }

func (all imports) Fork() ledger.Table { return imports{all.Copy()} }

func (all imports) Apply(key string, value []byte) error {
	if len(value) == 0 {
		all.Delete(key)
		return nil
	}
	source := new(musterv1.Source)
	all.Set(key, source)
	return proto.Unmarshal(value, source)
}

func (all imports) oldestKey() (key string) {
	var oldest *musterv1.Source
	for k, source := range all.Scan {
		if oldest == nil || isLater(oldest, source) {
			key, oldest = k, source
		}
	}
	return key
}

func isLater(a, b *musterv1.Source) bool {
	return a.GetLastImportTime().AsTime().After(b.GetLastImportTime().AsTime())
}

// NoteImport remembers that the caller has just imported a source. It takes ownership of the source.
func NoteImport(ctx context.Context, l *ledger.Ledger, caller auth.Caller, source *musterv1.Source) error {
	source.LastImportTime, source.Actor = timestamppb.Now(), caller.Name
	source.Fields = source.Fields[:min(len(source.Fields), maxFields)]
	value, err := proto.Marshal(source)
	if err != nil {
		return err
	}
	key := keyOf(source.Name, caller.Cluster)
	return l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		ops, all := []store.Op{{Bucket: bucket, Key: key, Value: value}}, importsOf(s)
		if _, known := all.Get(key); !known && all.Len() >= maxImports {
			ops = append(ops, store.Op{Bucket: bucket, Key: all.oldestKey()})
		}
		return ops, nil
	})
}

// A Service answers requests about sources.
type Service struct{ Ledger *ledger.Ledger }

// List returns the sources that have records which the caller sees, or that the caller's cluster has imported.
func (s Service) List(ctx context.Context, caller auth.Caller, _ *musterv1.ListSourcesRequest) (*musterv1.ListSourcesResponse, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return &musterv1.ListSourcesResponse{Sources: Describe(snapshot, caller, time.Now())}, nil
}

// Describe returns what List does.
func Describe(snapshot *ledger.Snapshot, caller auth.Caller, now time.Time) (all []*musterv1.Source) {
	machines := map[string]int32{}
	for r := range inventory.IndexOf(snapshot).All() {
		if r.Source != "" && r.Live() && caller.Sees(r.Cluster) {
			machines[r.Source]++
		}
	}
	byName := map[string]*musterv1.Source{}
	for name, count := range machines {
		byName[name] = &musterv1.Source{Name: name, Machines: count}
	}
	for key, last := range importsOf(snapshot).Scan {
		name, cluster, _ := strings.Cut(key, " ")
		visible := caller.Cluster == "" || cluster == caller.Cluster || cluster == "" && machines[name] > 0
		if visible && isLater(last, byName[name]) {
			byName[name] = proto.CloneOf(last)
			byName[name].Machines = machines[name]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		source := byName[name]
		// A source that has no machines left has been given up, and must not raise an alert for ever.
		patience := missedTurns*time.Duration(source.EverySeconds)*time.Second + time.Minute
		source.Overdue = source.EverySeconds > 0 && source.Machines > 0 && now.Sub(source.LastImportTime.AsTime()) > patience
		all = append(all, source)
	}
	return all
}
