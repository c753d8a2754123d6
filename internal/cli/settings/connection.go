package settings

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/client"
)

// Precedence is 2 for a setting that a flag gives, 1 for a variable, and otherwise 0.
func Precedence(flags *pflag.FlagSet, name string) int {
	switch {
	case flags.Changed(name):
		return 2
	case os.Getenv(EnvName(name)) != "":
		return 1
	default:
		return 0
	}
}

// KeepOneForm is for the CA and the token, which can each be given in several forms. It blanks the forms that another
// one overrides, as MUSTER_TOKEN does a file's tokenFile.
func KeepOneForm(config *client.Config, flags *pflag.FlagSet) {
	for _, forms := range []map[string]*string{
		{"ca": &config.CA, "ca-file": &config.CAFile, "ca-hash": &config.CAHash},
		{"token": &config.Token, "token-file": &config.TokenFile},
	} {
		highest := 0
		for name := range forms {
			highest = max(highest, Precedence(flags, name))
		}
		for name, value := range forms {
			if Precedence(flags, name) < highest {
				*value = ""
			}
		}
	}
}
