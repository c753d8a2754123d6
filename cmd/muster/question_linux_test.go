package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// onTerminal runs a command with a terminal on which keys have been typed. It returns what the terminal shows.
func (d testDaemon) onTerminal(keys string, args ...string) (string, error) {
	user, program, err := pty.Open()
	must(d.t, err)
	defer user.Close()
	_, err = user.WriteString(keys)
	must(d.t, err)
	screen := make(chan []byte)
	go func() {
		shown, _ := io.ReadAll(user) // it ends with an error when the other side is closed
		screen <- shown
	}()

	root := rootCommand()
	root.SetIn(program)
	root.SetOut(program)
	root.SetErr(program)
	root.SetArgs(append(args, "--plaintext", "--servers", d.address))
	err = root.ExecuteContext(d.t.Context())
	must(d.t, program.Close())
	return strings.ReplaceAll(string(<-screen), "\r", ""), err
}

// startSixMachines also returns the id of a change that has re-zoned them all.
func startSixMachines(t *testing.T) (d testDaemon, change string) {
	d = startDaemon(t)
	d.muster("name\nn1\nn2\nn3\nn4\nn5\nn6\n", "import", "-", "--set", "cluster=prod")
	d.muster("", "set", "--where", "cluster=prod", "--zone", "a")
	return d, d.lastChange()
}

func (d testDaemon) lastChange() string {
	list, err := d.ListChanges(d.t.Context(), new(musterv1.ListChangesRequest))
	must(d.t, err)
	return list.Changes[0].Id
}

func TestWhoIsAskedBeforeManyMachinesChange(t *testing.T) {
	const endOfInput = "\x04"
	sheet := fileWith(t, "name,rack\nn1,r\nn2,r\nn3,r\nn4,r\nn5,r\nn6,r\n")
	for _, c := range []struct {
		promise, variable, command, keys string
		asks, changes                    bool
	}{
		{"a new command asks", "", "maintenance start --cluster prod", "y\n", true, true},
		{"no changes nothing", "", "move --cluster prod --to stage", "n\n", true, false},
		{"the default is no", "", "confirm --cluster prod", "\n", true, false},
		{"the end of the input is no", "", "undo CHANGE", endOfInput, true, false},
		{"an undo goes on after yes", "", "undo CHANGE", "Yes\n", true, true},
		{"--yes skips the question", "", "move --cluster prod --to stage --yes", "n\n", false, true},
		{"a dry run does not ask", "", "move --cluster prod --to stage --dry-run", "n\n", false, false},
		{"five machines are few", "", "maintenance start n1 n2 n3 n4 n5", "n\n", false, true},
		{"machines that stay as they are do not count", "", "maintenance end --cluster prod", "n\n", false, false},
		{"a released command does not ask", "", "retire --cluster prod", "n\n", false, true},
		{"nor does an import", "", "import " + sheet, "n\n", false, true},
		{"--ask makes it ask", "", "retire --cluster prod --ask", "n\n", true, false},
		{"so does the variable", "true", "set --where cluster=prod --rack r", "n\n", true, false},
		{"an import asks then too", "true", "import " + sheet, "n\n", true, false},
		{"and goes on after yes", "true", "import " + sheet, "y\n", true, true},
		{"--yes overrides the variable", "true", "retire --cluster prod -y", "n\n", false, true},
	} {
		t.Run(c.promise, func(t *testing.T) {
			d, before := startSixMachines(t)
			t.Setenv("MUSTER_ASK", c.variable)
			screen, err := d.onTerminal(c.keys, strings.Fields(strings.Replace(c.command, "CHANGE", before, 1))...)

			asked, changed := strings.Contains(screen, "Go on?"), d.lastChange() != before
			declined := c.asks && !c.changes
			if asked != c.asks || changed != c.changes || (err != nil) != declined {
				t.Errorf("asked: %t, changed: %t, error: %v\n%s", asked, changed, err, screen)
			}
			if c.asks {
				checkMatches(t, screen, `This will change 6 machines.*:\n +CLUSTER +ZONE +MACHINES\n +prod +a +6\nGo on\? \[y/N\] `)
			}
		})
	}
}

func TestNobodyIsAskedWithoutATerminal(t *testing.T) {
	d, _ := startSixMachines(t)
	t.Setenv("MUSTER_ASK", "true")
	for _, command := range []string{"maintenance start", "retire"} {
		output := d.muster("n\n", strings.Fields(command+" --cluster prod")...)
		checkMatches(t, output, `\A(instance/n\d (is in maintenance|retired)\n){6}\z`)
	}
}
