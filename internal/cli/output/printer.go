// Package output prints tables, JSON and YAML. It escapes the control characters in whatever a person reads.
package output

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/text/terminal"
)

// A Printer writes a command's output.
type Printer struct {
	// Out is for results, and Notes for everything else. People read both, so they escape control characters.
	Out, Notes io.Writer
	// Exact is standard output without that escaping, for the formats that programs read.
	Exact  io.Writer
	Format Format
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

// Marshal returns JSON for PrintJSON. For -o json it has every field, as in the REST API, and for YAML those that are set.
func (p Printer) Marshal(m proto.Message) ([]byte, error) {
	return protojson.MarshalOptions{EmitUnpopulated: p.Format == JSON}.Marshal(m)
}

// PrintMessage prints a message for a program.
func (p Printer) PrintMessage(m proto.Message) error {
	data, err := p.Marshal(m)
	if err != nil {
		return err
	}
	return p.PrintJSON(data)
}

// PrintMessages prints a message alone if it was asked for by one name, and otherwise {"instances": [...]}.
// So the shape of the output never depends on how many machines a filter matches.
func PrintMessages[M proto.Message](p Printer, all []M, oneName bool) (err error) {
	if oneName && len(all) == 1 {
		return p.PrintMessage(all[0])
	}
	documents := make([]json.RawMessage, len(all))
	for i, m := range all {
		documents[i], err = p.Marshal(m)
		if err != nil {
			return err
		}
	}
	return p.PrintList("instances", documents)
}

// PrintList prints an object with one list in it, for a program.
func (p Printer) PrintList(key string, list any) error {
	data, err := json.Marshal(map[string]any{key: list})
	if err != nil {
		return err
	}
	return p.PrintJSON(data)
}

// PrintJSON prints a JSON object indented, or converted to YAML.
func (p Printer) PrintJSON(compactJSON []byte) error {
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
