package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// A command that changes more than FewMachines sums that up, and may ask first.
	FewMachines = 5
	// maxPlaces limits the rows of that summary.
	maxPlaces = 15
)

// An Impact counts the machines that one command changes, or would change.
type Impact struct {
	Machines int
	// Refused counts those that the daemon does not let it change.
	Refused int
	byPlace map[place]int
	Fields  map[string]bool
	// bySource has, for each source, how many of its machines have a change of each field.
	bySource map[string]map[string]int
}

type place struct{ cluster, zone string }

func NewImpact() *Impact {
	return &Impact{byPlace: map[place]int{}, Fields: map[string]bool{}, bySource: map[string]map[string]int{}}
}

// Add counts a machine where it was before the changes. Its record may be from before or after them, or nil.
func (im *Impact) Add(in *musterv1.Instance, changes []*musterv1.FieldChange) {
	im.Machines++
	where := place{in.GetCluster(), in.GetZone()}
	for _, c := range changes {
		im.Fields[c.Field] = true
		switch c.Field {
		case "cluster":
			where.cluster = c.OldValue
		case "zone":
			where.zone = c.OldValue
		}
	}
	im.byPlace[where]++

	if source := in.GetSource(); source != "" {
		if im.bySource[source] == nil {
			im.bySource[source] = map[string]int{}
		}
		for field := range sourceFields(changes) {
			im.bySource[source][field]++
		}
	}
}

func (im *Impact) IsLarge() bool { return im.Machines > FewMachines }

// Summary returns a line such as "Changed 200 machines (taints, zone)". For many machines a table follows.
func (im *Impact) Summary(verb string) []string {
	title := verb + " " + output.Counted(im.Machines, "machine")
	if len(im.Fields) > 0 {
		title += " (" + output.ListSome(slices.Sorted(maps.Keys(im.Fields))) + ")"
	}
	if im.Refused > 0 {
		title += fmt.Sprintf("; the daemon refuses %d more", im.Refused)
	}
	if !im.IsLarge() {
		return []string{title + "."}
	}

	places := slices.SortedFunc(maps.Keys(im.byPlace), func(a, b place) int {
		return cmp.Or(cmp.Compare(im.byPlace[b], im.byPlace[a]), cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.zone, b.zone))
	})
	rows, others := [][]string{{"CLUSTER", "ZONE", "MACHINES"}}, im.Machines
	for _, p := range places[:min(len(places), maxPlaces)] {
		rows = append(rows, []string{p.cluster, p.zone, fmt.Sprint(im.byPlace[p])})
		others -= im.byPlace[p]
	}
	if others > 0 {
		rows = append(rows, []string{"(others)", "-", fmt.Sprint(others)})
	}
	return append([]string{title + ":"}, output.TableLines(rows)...)
}

// Summarize ends a command with its impact. A dry run always gets its total. undoable says whether an undo would put
// anything back.
func (s *Session) Summarize(ctx context.Context, im *Impact, dryRun, undoable bool) {
	// These notes matter most after an interrupt, so they get a little time of their own.
	ctx, cancel := afterwards(ctx)
	defer cancel()

	s.warnAboutSources(ctx, im)
	switch {
	case dryRun:
		s.NoteAtEnd(im.Summary("It would change")...)
	case im.IsLarge():
		s.NoteAtEnd(im.Summary("Changed")...)
		if undoable && !s.IsOldDaemon(ctx) {
			s.NoteAtEnd("To undo it: muster undo " + s.changeID)
		}
	}
}

func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

// NotePartialChange is for a single call that has failed, and that may have made the first of several commits.
func (s *Session) NotePartialChange(ctx context.Context) {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	logged, err := s.GetChange(ctx, &musterv1.GetChangeRequest{Ref: s.changeID, PageSize: 1})
	if err != nil {
		return
	}
	s.NoteAtEnd("Before it failed, it " + logged.Change.Summary + ". Run it again to complete it.")
	canBeUndone := func(c *musterv1.ChangeCount) bool { return c.Action == "updated" || c.Action == "retired" }
	if slices.ContainsFunc(logged.Change.Counts, canBeUndone) {
		s.NoteAtEnd("To undo it: muster undo " + s.changeID)
	}
}
