// Package output prints tables, JSON and YAML. It escapes the control characters in whatever a person reads.
package output

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/text/terminal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Printer writes a command's output.
type Printer struct {
	// Out is for results, and Notes for everything else. People read both, so they escape control characters.
	Out, Notes io.Writer
	// Exact is standard output without that escaping, for the formats that programs read.
	Exact  io.Writer
	Format Format
	// yamlStart comes before a list of records.
	yamlStart string
}

// NewPrinter returns a printer for a command's streams.
func NewPrinter(cmd *cobra.Command, f Format) Printer {
	return Printer{
		Out:    terminal.Writer(cmd.OutOrStdout()),
		Notes:  terminal.Writer(cmd.ErrOrStderr()),
		Exact:  cmd.OutOrStdout(),
		Format: f,
	}
}

// Note prints each text on one line, even if a value within it has a newline.
func (p Printer) Note(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(p.Notes, terminal.Line(line))
	}
}

// ForPrograms reports whether the format is JSON or YAML.
func (p Printer) ForPrograms() bool { return p.Format == JSON || p.Format == YAML }

// A document is a message within other JSON. For -o json it has every field, as in the REST API, and for YAML those
// that are set.
type document struct {
	message proto.Message
	format  Format
}

func (d document) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{EmitUnpopulated: d.format == JSON}.Marshal(d.message)
}

// Document makes a message fit to be a part of what PrintValue prints.
func (p Printer) Document(m proto.Message) json.Marshaler { return document{m, p.Format} }

// Documents does the same for a list. It is never nil, so that JSON shows [].
func Documents[M proto.Message](p Printer, all []M) []json.Marshaler {
	documents := make([]json.Marshaler, len(all))
	for i, m := range all {
		documents[i] = p.Document(m)
	}
	return documents
}

// PrintMessage prints a message for a program.
func (p Printer) PrintMessage(m proto.Message) error {
	data, err := p.Document(m).MarshalJSON()
	if err != nil {
		return err
	}
	return p.printJSON(data)
}

// PrintMessages prints a message alone if it was asked for by one name, and otherwise {"instances": [...]}.
// So the shape of the output never depends on how many machines a filter matches.
func PrintMessages[M proto.Message](p Printer, all []M, oneName bool) error {
	if oneName && len(all) == 1 {
		return p.PrintMessage(all[0])
	}
	return p.PrintValue(map[string]any{"instances": Documents(p, all)})
}

// PrintList prints a list for a program, or else its table, whose first row is the header.
// If the table has no other row, ifEmpty is noted instead, unless that is "".
func (p Printer) PrintList(list proto.Message, rows [][]string, ifEmpty string) error {
	switch {
	case p.ForPrograms():
		return p.PrintMessage(list)
	case len(rows) == 1 && ifEmpty != "":
		p.Note(ifEmpty)
		return nil
	default:
		return p.PrintTable(rows)
	}
}

// PrintResult prints a message for a program, or else lines for people.
func (p Printer) PrintResult(m proto.Message, lines ...string) error {
	if p.ForPrograms() {
		return p.PrintMessage(m)
	}
	return p.PrintLines(lines...)
}

// PrintValue prints a Go value for a program.
func (p Printer) PrintValue(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.printJSON(data)
}

// printJSON prints a JSON object indented, or converted to YAML.
func (p Printer) printJSON(compactJSON []byte) error {
	var text bytes.Buffer
	var err error
	if p.Format == YAML {
		err = writeYAML(&text, compactJSON)
	} else {
		err = json.Indent(&text, append(compactJSON, '\n'), "", "  ")
	}
	if err != nil {
		return err
	}
	_, err = text.WriteTo(p.Exact)
	return err
}

// A NamedMessage is a record or another resource.
type NamedMessage interface {
	proto.Message
	GetName() string
}

// PrintOutcome prints the result of a change: a line such as "profile/default set", or the whole message for a program.
func (p Printer) PrintOutcome(kind string, m NamedMessage, outcome string, dryRun bool) error {
	if p.ForPrograms() {
		return p.PrintMessage(m)
	}
	if dryRun {
		outcome += " (dry run)"
	}
	_, err := fmt.Fprintf(p.Out, "%s/%s %s\n", kind, m.GetName(), outcome)
	return err
}

// PrintOutcomes is PrintOutcome for machines. oneName is as for PrintMessages. Without machines, it prints nothing.
func (p Printer) PrintOutcomes(machines []*musterv1.Instance, oneName bool, outcome string, dryRun bool) (err error) {
	if p.ForPrograms() && len(machines) > 0 {
		return p.PrintRecords(machines, oneName)
	}
	for _, in := range machines {
		err = cmp.Or(err, p.PrintOutcome("instance", in, outcome, dryRun))
	}
	return err
}

// A WarnedMessage may have a warning from the daemon.
type WarnedMessage interface {
	GetName() string
	GetWarning() string
}

// NoteWarning prints the daemon's warning about a machine or a profile, if it has one.
func (p Printer) NoteWarning(m WarnedMessage) {
	if m.GetWarning() != "" {
		p.Note(fmt.Sprintf("warning: %s: %s", m.GetName(), m.GetWarning()))
	}
}

// PrintLines prints each text of a result on one line.
func (p Printer) PrintLines(lines ...string) error {
	buffered := bufio.NewWriter(p.Exact)
	for _, line := range lines {
		fmt.Fprintln(buffered, terminal.Line(line))
	}
	return buffered.Flush()
}

// Progress prints what the command is waiting for every few seconds, until done is called.
func (p Printer) Progress(what string) (done func()) {
	var running sync.WaitGroup
	began, stop := time.Now(), make(chan struct{})
	running.Go(func() {
		for {
			select {
			case <-time.After(3 * time.Second):
				fmt.Fprintf(p.Notes, "%s (%.0fs)\n", what, time.Since(began).Seconds())
			case <-stop:
				return
			}
		}
	})
	return func() { close(stop); running.Wait() }
}
