package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// warnAboutSources names the changed fields that an import manages. It says nothing if the daemon cannot tell.
func (s *session) warnAboutSources(ctx context.Context, im *impact) {
	if len(im.bySource) == 0 {
		return
	}
	sources, _ := s.sourcesByName(ctx)
	for _, name := range slices.Sorted(maps.Keys(im.bySource)) {
		var managed []string
		for _, field := range sources[name].GetFields() {
			switch count := im.bySource[name][field]; {
			case count == 0:
			case field == "cluster": // an import never takes a record from another cluster
				s.noteAtEnd(fmt.Sprintf("warning: the source %s manages the cluster of %s; change it there too, "+
					"or its next import may be refused", name, counted(count, "machine")))
			default:
				managed = append(managed, field+" of "+counted(count, "machine"))
			}
		}
		if len(managed) > 0 {
			s.noteAtEnd(fmt.Sprintf("warning: the source %s manages %s; its next import will change that back, "+
				"unless %[1]s has the same values", name, listSome(managed)))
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
