package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// A command that changes more than fewMachines sums that up, and may ask first.
	fewMachines = 5
	// maxPlaces limits the rows of that summary.
	maxPlaces = 15
)

// An impact counts the machines that one command changes, or would change.
type impact struct {
	machines int
	// refused counts those that the daemon does not let it change.
	refused int
	byPlace map[place]int
	fields  map[string]bool
	// bySource has, for each source, how many of its machines have a change of each field.
	bySource map[string]map[string]int
}

type place struct{ cluster, zone string }

func newImpact() *impact {
	return &impact{byPlace: map[place]int{}, fields: map[string]bool{}, bySource: map[string]map[string]int{}}
}

// add counts a machine where it was before the changes. Its record may be from before or after them, or nil.
func (im *impact) add(in *musterv1.Instance, changes []*musterv1.FieldChange) {
	im.machines++
	where := place{in.GetCluster(), in.GetZone()}
	for _, c := range changes {
		im.fields[c.Field] = true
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

func (im *impact) isLarge() bool { return im.machines > fewMachines }

// summary returns a line such as "Changed 200 machines (taints, zone)". For many machines a table follows.
func (im *impact) summary(verb string) []string {
	title := verb + " " + counted(im.machines, "machine")
	if len(im.fields) > 0 {
		title += " (" + listSome(slices.Sorted(maps.Keys(im.fields))) + ")"
	}
	if im.refused > 0 {
		title += fmt.Sprintf("; the daemon refuses %d more", im.refused)
	}
	if !im.isLarge() {
		return []string{title + "."}
	}

	places := slices.SortedFunc(maps.Keys(im.byPlace), func(a, b place) int {
		return cmp.Or(cmp.Compare(im.byPlace[b], im.byPlace[a]), cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.zone, b.zone))
	})
	rows, others := [][]string{{"CLUSTER", "ZONE", "MACHINES"}}, im.machines
	for _, p := range places[:min(len(places), maxPlaces)] {
		rows = append(rows, []string{p.cluster, p.zone, fmt.Sprint(im.byPlace[p])})
		others -= im.byPlace[p]
	}
	if others > 0 {
		rows = append(rows, []string{"(others)", "-", fmt.Sprint(others)})
	}
	return append([]string{title + ":"}, tableLines(rows)...)
}

// sumUp ends a command with its impact. A dry run always gets its total. undoable says whether an undo would put
// anything back.
func (s *session) sumUp(ctx context.Context, im *impact, dryRun, undoable bool) {
	// These notes matter most after an interrupt, so they get a little time of their own.
	ctx, cancel := afterwards(ctx)
	defer cancel()

	s.warnAboutSources(ctx, im)
	switch {
	case dryRun:
		s.noteAtEnd(im.summary("It would change")...)
	case im.isLarge():
		s.noteAtEnd(im.summary("Changed")...)
		if undoable && !s.isOldDaemon(ctx) {
			s.noteAtEnd("To undo it: muster undo " + s.changeID)
		}
	}
}

func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

// notePartialChange is for a single call that has failed, and that may have made the first of several commits.
func (s *session) notePartialChange(ctx context.Context) {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	logged, err := s.GetChange(ctx, &musterv1.GetChangeRequest{Ref: s.changeID, PageSize: 1})
	if err != nil {
		return
	}
	s.noteAtEnd("Before it failed, it " + logged.Change.Summary + ". Run it again to complete it.")
	canBeUndone := func(c *musterv1.ChangeCount) bool { return c.Action == "updated" || c.Action == "retired" }
	if slices.ContainsFunc(logged.Change.Counts, canBeUndone) {
		s.noteAtEnd("To undo it: muster undo " + s.changeID)
	}
}
