package output

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-ccm/muster/internal/text/terminal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Labelled returns a line for each value, with the label before the first.
func Labelled(label string, values ...string) (lines []string) {
	label += ":"
	for _, value := range values {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%-17s%s", label, value), " "))
		label = ""
	}
	return lines
}

// ChangesText returns "zone: a -> b; rack: <none> -> r12".
func ChangesText(changes []*musterv1.FieldChange) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		parts[i] = c.Field + ": " + cmp.Or(c.OldValue, "<none>") + " -> " + cmp.Or(c.NewValue, "<none>")
	}
	return strings.Join(parts, "; ")
}

// EnumText spells an enum as kubectl would: OTHER_CLUSTER is OtherCluster.
func EnumText(enum fmt.Stringer) string {
	var parts []string
	for word := range strings.SplitSeq(enum.String(), "_") {
		parts = append(parts, word[:1]+strings.ToLower(word[1:]))
	}
	return strings.Join(parts, "")
}

// Age is the time since t, as kubectl writes it.
func Age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

// Ago is "never" for a time that is not set.
func Ago(t *timestamppb.Timestamp) string {
	if t == nil {
		return "never"
	}
	// The daemon's clock may be ahead of this one.
	return duration.HumanDuration(max(time.Since(t.AsTime()), 0)) + " ago"
}

// TimeText is in RFC 3339.
func TimeText(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }

// PrintTable prints rows as kubectl does.
func (p Printer) PrintTable(rows [][]string) error {
	buffered := bufio.NewWriter(p.Exact) // tabwriter writes cell by cell
	columns := tabwriter.NewWriter(buffered, 6, 4, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Line(cmp.Or(cell, "<none>")) // before its width is measured
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	return errors.Join(columns.Flush(), buffered.Flush())
}

// TableLines returns a table as indented lines, for use within other text.
func TableLines(rows [][]string) (lines []string) {
	var text strings.Builder
	_ = Printer{Exact: &text}.PrintTable(rows) // a Builder never fails
	for line := range strings.Lines(text.String()) {
		lines = append(lines, "  "+strings.TrimRight(line, " \n"))
	}
	return lines
}
