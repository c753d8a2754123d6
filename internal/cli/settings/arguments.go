package settings

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

// Arguments accepts between least and most arguments; a negative most is no limit.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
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

// emptyAdvice is the annotation that RefuseEmpty gives a flag.
const emptyAdvice = "muster-empty-advice"

// RefuseEmpty marks flags that must not be given empty. An unset shell variable would otherwise count as leaving the
// flag out. advice ends the error.
func RefuseEmpty(flags *pflag.FlagSet, advice string, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, emptyAdvice, []string{advice}) // it fails only for an unknown flag
	}
}

// CheckNotEmpty returns an error for the first of the marked flags that is given empty.
func CheckNotEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		isEmpty := strings.TrimSpace(f.Value.String()) == ""
		if list, ok := f.Value.(pflag.SliceValue); ok {
			isEmpty = len(list.GetSlice()) == 0
		}
		if advice := f.Annotations[emptyAdvice]; isEmpty && advice != nil && err == nil {
			err = fmt.Errorf("--%s is empty; %s", f.Name, advice[0])
		}
	})
	return err
}
