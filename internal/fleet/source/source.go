// Package source remembers the last successful import of each source.
//
// In the store:
//
//	sources  name + " " + the clusters of the importing caller, with commas between them → musterv1.Source
package source

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const bucket store.Bucket = "sources"

var imports = table.NewRows[*musterv1.Source](bucket)

const (
	// maxImports is how many are kept. Beyond it, the oldest is forgotten.
	maxImports = 1000
	maxFields  = 300
	// missedTurns is how many turns a source may miss before it is overdue. It gets a minute more, for the sync itself.
	missedTurns = 3
)

// Schema must be passed to ledger.Open.
var Schema = imports.Schema()

func keyOf(name string, clusters auth.Clusters) string {
	return name + " " + strings.Join(clusters, ",")
}

func oldestKey(s *ledger.Snapshot) (key string) {
	var oldest *musterv1.Source
	for k, source := range imports.In(s).Scan {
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
	put, err := imports.Put(keyOf(source.Name, caller.Clusters), source)
	if err != nil {
		return err
	}
	return l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		ops := []store.Op{put}
		if imports.Get(s, put.Key) == nil && imports.In(s).Len() >= maxImports {
			ops = append(ops, store.Op{Bucket: bucket, Key: oldestKey(s)})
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
	for g := range inventory.IndexOf(snapshot).Groups() {
		if g.Source != "" && g.State != record.Retired && caller.Sees(g.Cluster) {
			machines[g.Source] += int32(g.Count)
		}
	}
	byName := map[string]*musterv1.Source{}
	for name, count := range machines {
		byName[name] = &musterv1.Source{Name: name, Machines: count}
	}
	for key, last := range imports.In(snapshot).Scan {
		name, clusters, _ := strings.Cut(key, " ")
		visible := slices.ContainsFunc(strings.Split(clusters, ","), caller.Owns) || clusters == "" && machines[name] > 0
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

var (
	lastSuccessDesc = prometheus.NewDesc("muster_source_last_success_timestamp_seconds",
		"When each source's last successful import or sync ended.", []string{"source"}, nil)
	overdueDesc = prometheus.NewDesc("muster_source_overdue",
		"1 for a source that syncs at an interval, and has missed three turns.", []string{"source"}, nil)
)

// NewCollector returns the metrics of the sources.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for _, s := range Describe(l.Latest(), auth.Caller{}, time.Now()) {
			if s.LastImportTime == nil {
				continue
			}
			overdue := 0.0
			if s.Overdue {
				overdue = 1
			}
			metrics <- prometheus.MustNewConstMetric(lastSuccessDesc, prometheus.GaugeValue, float64(s.LastImportTime.Seconds), s.Name)
			metrics <- prometheus.MustNewConstMetric(overdueDesc, prometheus.GaugeValue, overdue, s.Name)
		}
	})
}
