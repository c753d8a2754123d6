package main

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/testing/manual"
)

var updateReference = flag.Bool("update-reference", false, "write the reference of commands")

func TestTheReferenceOfCommandsIsCurrent(t *testing.T) {
	root := rootCommand()
	list, _, _ := root.Find([]string{"list"})
	isConnectionFlag := func(name string) bool { return slices.Contains(connectionFlagNames, name) }

	var index, sections strings.Builder
	var describe func(*cobra.Command)
	describe = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			describe(child)
		}
		if cmd.HasSubCommands() || cmd.Hidden {
			return
		}
		name := cmd.CommandPath()
		fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", name, manual.Anchor(name), manual.Escape(cmd.Short))
		help := strings.TrimSpace(cmd.Long)
		if help == "" {
			help = cmd.Short + "."
		}
		fmt.Fprintf(&sections, "\n## %s\n\n```text\n%s\n\n%s\n```\n", name, cmd.UseLine(), help)
		if cmd.Example != "" {
			fmt.Fprintf(&sections, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		}
		sections.WriteString(manual.FlagTable(cmd.LocalFlags(), func(name string) bool { return !isConnectionFlag(name) }))
	}
	describe(root)

	page := manual.Page{Path: "docs/reference/commands.md", Text: "# Commands and flags\n\n" +
		"[The CLI](cli.md) explains what the commands share. `muster completion` prints a completion script for your shell.\n\n" +
		"| Command | Does |\n| --- | --- |\n" + index.String() +
		"\n## Flags of every command\n" + manual.FlagTable(root.PersistentFlags(), func(string) bool { return true }) +
		"\nEvery command that calls a daemon also has these:\n" + manual.FlagTable(list.LocalFlags(), isConnectionFlag) +
		sections.String()}
	if err := page.CheckGenerated("../..", *updateReference); err != nil {
		t.Error(err)
	}
}

// This covers the commands that no test runs, such as those in a sentence.
func TestEveryFlagInTheManualExists(t *testing.T) {
	pages, err := manual.All("../..")
	if err != nil {
		t.Fatal(err)
	}
	command := regexp.MustCompile("(?m)(?:^ *|[`(]|[$|;] |sudo )muster ([a-z][^`|#;&)\n]*)")
	checked := 0
	for _, page := range pages {
		for _, match := range command.FindAllStringSubmatch(strings.ReplaceAll(page.Text, "\\\n", ""), -1) {
			cmd, words, err := rootCommand().Find(strings.Fields(match[1]))
			if err != nil {
				continue // a sentence that begins with "muster"
			}
			for _, word := range words {
				if name := regexp.MustCompile(`^--([a-z-]+)`).FindStringSubmatch(word); name != nil {
					checked++
					if cmd.Flag(name[1]) == nil {
						t.Errorf("%s has %q, but %s has no flag %s", page.Path, match[0], cmd.CommandPath(), name[0])
					}
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d flags were found", checked)
	}
}
