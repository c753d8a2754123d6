package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// escape keeps a program's help as plain text in a table or a paragraph.
var escape = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)

// Escape returns text in a form that Markdown shows unchanged.
func Escape(text string) string { return escape.Replace(text) }

// FlagTable returns a Markdown table of the visible flags that include accepts, or nothing if there are none.
func FlagTable(flags *pflag.FlagSet, include func(name string) bool) string {
	var rows strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" || !include(flag.Name) {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + strings.ReplaceAll(value, "|", `\|`))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		usage = Escape(usage)
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default `" + flag.DefValue + "`)"
		}
		fmt.Fprintf(&rows, "| `%s` | %s |\n", name, usage)
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Meaning |\n| --- | --- |\n" + rows.String()
}

// CheckGenerated returns an error unless the page's file has this text. With update, it writes the file instead.
func (p Page) CheckGenerated(root string, update bool) error {
	p.Text = "<!-- Generated from the program by `make generate`. Do not edit. -->\n\n" + p.Text
	if update {
		return os.WriteFile(filepath.Join(root, p.Path), []byte(p.Text), 0o644)
	}
	stored, err := Read(root, p.Path)
	if err == nil && stored != p {
		return fmt.Errorf("%s is out of date; run make generate", p.Path)
	}
	return err
}
