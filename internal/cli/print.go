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
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/terminal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatWide  format = "wide"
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

// printRecords gives a program a record without a list around it only if one was asked for by name.
// So the shape of the output never depends on how many records a filter matches.
func (p printer) printRecords(all []*musterv1.Instance, single bool) error {
	if p.forPrograms() && single && len(all) == 1 {
		return p.printMessage(all[0])
	}
	return p.printListing(listingOf(all))
}

// printListing prints any number of records. It keeps only a table's text in memory, and not the records.
func (p printer) printListing(records listing) error {
	if p.forPrograms() {
		return p.streamListing(records)
	}
	header := []string{"NAME", "STATE", "CLUSTER", "ZONE", "INTERNAL-IP", "POWER", "AGE"}
	if p.format == formatWide {
		header = append(header, "ID", "REGION", "RACK", "TYPE", "EXTERNAL-IP", "PROVIDER-ID")
	}
	t, empty := p.newTable(), true
	t.add(header)
	for in, err := range records {
		if err != nil {
			return err
		}
		row := []string{in.Name, enumText(in.State), in.Cluster, in.Zone, addressesOf(in, "InternalIP"),
			enumText(cmp.Or(in.Power.GetState(), musterv1.Power_UNKNOWN)), age(in.CreateTime.AsTime())}
		if p.format == formatWide {
			row = append(row, in.Id, in.Region, in.Rack, in.InstanceType, addressesOf(in, "ExternalIP"), in.ProviderId)
		}
		t.add(row)
		empty = false
	}
	if empty {
		p.note("No instances found.")
		return nil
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

func addressesOf(in *musterv1.Instance, addressType string) string {
	return strings.Join(fields.Addresses(in, addressType), ",")
}
