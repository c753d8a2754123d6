// Package settings reads what a command is given: arguments, flags, MUSTER_* variables, a file of settings and the
// data directory. The client commands and the daemon's commands share it.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// FileFlags say where the daemon and the client find their files.
func FileFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("files", pflag.ContinueOnError)
	flags.String("config", "", "YAML `file` of settings; flags and MUSTER_* variables override it")
	flags.String("data-dir", "", "the daemon's `directory` (default ~/.local/share/muster)")
	return flags
}

// EnvName is a flag's variable: data-dir is MUSTER_DATA_DIR.
func EnvName(flag string) string {
	return "MUSTER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// keyName is a flag's key in a file: data-dir is dataDir.
func keyName(flag string) string {
	words := strings.Split(flag, "-")
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	return strings.Join(words, "")
}

// Given returns a string flag's value, or else its variable's.
func Given(cmd *cobra.Command, flag string) string {
	if f := cmd.Flag(flag); f.Changed {
		return f.Value.String()
	}
	return os.Getenv(EnvName(flag))
}

// Read fills a struct. Flags override MUSTER_* variables, which override the file, if there is one.
// An unknown key in the file is an error, unless it is among the ignored ones.
func Read(into any, flags *pflag.FlagSet, file string, ignored ...string) error {
	v := viper.New()
	if file != "" {
		data, err := bounded.Settings.ReadFile(file)
		if err != nil {
			return err
		}
		if err := readFile(v, flags, file, data, ignored); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	var problems []error
	flags.VisitAll(func(f *pflag.Flag) {
		problems = append(problems, v.BindPFlag(keyName(f.Name), f), v.BindEnv(keyName(f.Name), EnvName(f.Name)))
	})
	if err := v.Unmarshal(into); err != nil {
		problems = append(problems, fmt.Errorf("a setting has the wrong type: %w", cmp.Or(errors.Unwrap(err), err)))
	}
	return errors.Join(problems...)
}

func readFile(v *viper.Viper, flags *pflag.FlagSet, file string, data []byte, ignored []string) error {
	v.SetConfigType("yaml")
	if err := v.ReadConfig(bytes.NewReader(data)); err != nil {
		return err
	}

	var known []string
	flags.VisitAll(func(f *pflag.Flag) {
		key := keyName(f.Name)
		known = append(known, key)
		v.RegisterAlias(f.Name, key) // the flag's spelling works too

		// A relative path is relative to the file, and not to the working directory.
		if kind, _ := pflag.UnquoteUsage(f); kind == "file" || kind == "directory" {
			if path := v.GetString(key); path != "" {
				_ = v.MergeConfigMap(map[string]any{key: resolvePath(filepath.Dir(file), path)}) // never fails
			}
		}
	})

	var bad refusal.Fields
	for _, key := range slices.Sorted(slices.Values(v.AllKeys())) {
		key, _, _ = strings.Cut(key, ".")
		same := func(name string) bool { return strings.EqualFold(name, key) }
		if flags.Lookup(key) == nil && !slices.ContainsFunc(known, same) && !slices.ContainsFunc(ignored, same) {
			bad.Add(key, "is not a setting of this command; %s", refusal.Suggest(key, known))
		}
	}
	return bad.Err(refusal.Invalid)
}

func resolvePath(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
