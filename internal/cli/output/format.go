package output

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A Format is the value of -o.
type Format string

// The formats that several commands have.
const (
	Table     Format = "table"
	Wide      Format = "wide"
	Name      Format = "name"
	JSON      Format = "json"
	YAML      Format = "yaml"
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
)

type outputFlag struct {
	value   Format
	choices []Format
}

// AddFlag adds -o. The first choice is the default.
func AddFlag(flags *pflag.FlagSet, choices ...Format) {
	f := &outputFlag{choices[0], choices}
	flags.VarP(f, "output", "o", f.choicesText())
}

func (f *outputFlag) String() string { return string(f.value) }

func (f *outputFlag) Type() string { return "format" }

func (f *outputFlag) Set(value string) error {
	f.value = Format(value)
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
