package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// warnAboutSources names the changed fields that an import manages. It says nothing if the daemon cannot tell.
func (s *Session) warnAboutSources(ctx context.Context, im *Impact) {
	if len(im.bySource) == 0 {
		return
	}
	sources, _ := s.SourcesByName(ctx)
	for _, name := range slices.Sorted(maps.Keys(im.bySource)) {
		var managed []string
		for _, field := range sources[name].GetFields() {
			switch count := im.bySource[name][field]; {
			case count == 0:
			case field == "cluster": // an import never takes a record from another cluster
				s.NoteAtEnd(fmt.Sprintf("warning: the source %s manages the cluster of %s; change it there too, "+
					"or its next import may be refused", name, output.Counted(count, "machine")))
			default:
				managed = append(managed, field+" of "+output.Counted(count, "machine"))
			}
		}
		if len(managed) > 0 {
			s.NoteAtEnd(fmt.Sprintf("warning: the source %s manages %s; its next import will change that back, "+
				"unless %[1]s has the same values", name, output.ListSome(managed)))
		}
	}
}

// sourceFields names the changed fields as a Source does, with labels.KEY for each label.
func sourceFields(changes []*musterv1.FieldChange) map[string]bool {
	names := map[string]bool{}
	for _, c := range changes {
		if c.Field != "labels" {
			names[c.Field] = true
			continue
		}
		for label := range strings.SplitSeq(c.OldValue+","+c.NewValue, ",") {
			key, _, _ := strings.Cut(label, "=")
			names["labels."+key] = true
		}
	}
	return names
}

// SourcesByName returns the sources that the token may see.
func (s *Session) SourcesByName(ctx context.Context) (map[string]*musterv1.Source, error) {
	list, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
	sources := map[string]*musterv1.Source{}
	for _, source := range list.GetSources() {
		sources[source.Name] = source
	}
	return sources, err
}
