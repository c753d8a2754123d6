package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-ccm/muster/internal/text/terminal"
)

// A format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatWide  format = "wide"
	formatName  format = "name"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

// outputFlag is -o. The first of its choices is the default.
type outputFlag struct {
	value   format
	choices []format
}

func addOutputFlag(flags *pflag.FlagSet, choices ...format) {
	f := &outputFlag{choices[0], choices}
	flags.VarP(f, "output", "o", f.choicesText())
}

func (f *outputFlag) String() string { return string(f.value) }
func (f *outputFlag) Type() string   { return "format" }

func (f *outputFlag) Set(value string) error {
	f.value = format(value)
	if !slices.Contains(f.choices, f.value) {
		return errors.New("use " + f.choicesText())
	}
	return nil
}

func (f *outputFlag) choicesText() (text string) {
	last := len(f.choices) - 1
	for _, choice := range f.choices[:last] {
		text += string(choice) + ", "
	}
	return strings.TrimSuffix(text, ", ") + " or " + string(f.choices[last])
}

// A printer writes a command's output.
type printer struct {
	// out is for results, and notes for everything else. People read both, so they escape control characters.
	out, notes io.Writer
	// exact is standard output without that escaping, for the formats that programs read.
	exact  io.Writer
	format format
	// exporting is set by muster export.
	exporting bool
}

func newPrinter(cmd *cobra.Command, f format) printer {
	return printer{
		out:    terminal.Writer(cmd.OutOrStdout()),
		notes:  terminal.Writer(cmd.ErrOrStderr()),
		exact:  cmd.OutOrStdout(),
		format: f,
	}
}

// note prints each text on one line, even if a value within it has a newline.
func (p printer) note(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(p.notes, terminal.Line(line))
	}
}

func (p printer) forPrograms() bool { return p.format == formatJSON || p.format == formatYAML }

// marshal returns JSON for printJSON. For -o json it has every field, as in the REST API, and for YAML those that are set.
func (p printer) marshal(m proto.Message) ([]byte, error) {
	return protojson.MarshalOptions{EmitUnpopulated: p.format == formatJSON}.Marshal(m)
}

func (p printer) printMessage(m proto.Message) error {
	data, err := p.marshal(m)
	if err != nil {
		return err
	}
	return p.printJSON(data)
}

// printList prints an object with one list in it, for a program.
func (p printer) printList(key string, list any) error {
	data, err := json.Marshal(map[string]any{key: list})
	if err != nil {
		return err
	}
	return p.printJSON(data)
}

// printJSON prints a JSON object indented, or converted to YAML.
func (p printer) printJSON(compactJSON []byte) error {
	var text bytes.Buffer
	var err error
	if p.format == formatYAML {
		err = writeYAML(&text, compactJSON)
	} else {
		err = json.Indent(&text, append(compactJSON, '\n'), "", "  ")
	}
	if err != nil {
		return err
	}
	_, err = text.WriteTo(p.exact)
	return err
}

type namedMessage interface {
	proto.Message
	GetName() string
}

// printOutcome prints the result of a change: a line such as "profile/default set", or the whole message for a program.
func (p printer) printOutcome(kind string, m namedMessage, outcome string, dryRun bool) error {
	if p.forPrograms() {
		return p.printMessage(m)
	}
	if dryRun {
		outcome += " (dry run)"
	}
	_, err := fmt.Fprintf(p.out, "%s/%s %s\n", kind, m.GetName(), outcome)
	return err
}

type warnedMessage interface {
	GetName() string
	GetWarning() string
}

// noteWarning prints the daemon's warning about a machine or a profile, if it has one.
func (p printer) noteWarning(m warnedMessage) {
	if m.GetWarning() != "" {
		p.note(fmt.Sprintf("warning: %s: %s", m.GetName(), m.GetWarning()))
	}
}

// A table prints rows as kubectl does. It prints nothing until flush, since any row may widen a column.
type table struct {
	columns  *tabwriter.Writer
	buffered *bufio.Writer // tabwriter writes cell by cell
}

func (p printer) newTable() table {
	buffered := bufio.NewWriter(p.exact) // add escapes the cells, before their widths are measured
	return table{tabwriter.NewWriter(buffered, 6, 4, 3, ' ', 0), buffered}
}

func (t table) add(row []string) {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = terminal.Line(cmp.Or(cell, "<none>"))
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
}

func (t table) flush() error { return errors.Join(t.columns.Flush(), t.buffered.Flush()) }

func (p printer) printTable(rows [][]string) error {
	t := p.newTable()
	for _, row := range rows {
		t.add(row)
	}
	return t.flush()
}

// enumText spells an enum as kubectl would: OTHER_CLUSTER is OtherCluster.
func enumText(enum fmt.Stringer) string {
	var words []string
	for word := range strings.SplitSeq(enum.String(), "_") {
		words = append(words, word[:1]+strings.ToLower(word[1:]))
	}
	return strings.Join(words, "")
}

func age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

// ago is "never" for a time that is not set.
func ago(t *timestamppb.Timestamp) string {
	if t == nil {
		return "never"
	}
	// The daemon's clock may be ahead of this one.
	return duration.HumanDuration(max(time.Since(t.AsTime()), 0)) + " ago"
}

func timeText(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }

// counted returns "1 machine" or "2 machines".
func counted[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listSome joins the first few names, and counts the others.
func listSome(names []string) string {
	const most = 5
	text := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// tableLines returns a table as indented lines, for use within other text.
func tableLines(rows [][]string) (lines []string) {
	var text strings.Builder
	_ = printer{exact: &text}.printTable(rows) // a Builder never fails
	for line := range strings.Lines(text.String()) {
		lines = append(lines, "  "+strings.TrimRight(line, " \n"))
	}
	return lines
}

// printLines prints each text of a result on one line.
func (p printer) printLines(lines ...string) error {
	buffered := bufio.NewWriter(p.exact)
	for _, line := range lines {
		fmt.Fprintln(buffered, terminal.Line(line))
	}
	return buffered.Flush()
}
