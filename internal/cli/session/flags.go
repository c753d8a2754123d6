package session

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

// AddDryRunFlag adds --dry-run.
func AddDryRunFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("dry-run", false, "check and show the change, but do not make it")
}

// AddReasonFlag adds --reason.
func AddReasonFlag(flags *pflag.FlagSet) {
	flags.String("reason", "", "why you make the change, as one line of `text` for the history")
}

// ReadInput reads the file that an argument names, or standard input for "-". name is for messages about it.
func ReadInput(arg string, stdin io.Reader, limit bounded.Limit) (data []byte, name string, err error) {
	if arg != "-" {
		data, err = limit.ReadFile(arg)
		return data, arg, err
	}
	name = "standard input"
	data, err = limit.ReadAll(stdin)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return data, name, err
}
