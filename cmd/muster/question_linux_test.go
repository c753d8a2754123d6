package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// onTerminal runs a command on a terminal, and returns what that shows. If it asks, answer returns the keys to type.
func (d testDaemon) onTerminal(command string, answer func() string) (string, error) {
	user, program, err := pty.Open()
	must(d.t, err)
	defer user.Close()
	ended := make(chan error, 1)
	go func() {
		defer program.Close()
		ended <- d.execute(d.t.Context(), program, program, program, strings.Fields(command))
	}()

	var screen strings.Builder
	for shown := bufio.NewReader(user); ; {
		next, err := shown.ReadByte()
		if err != nil { // the other side is closed
			return strings.ReplaceAll(screen.String(), "\r", ""), <-ended
		}
		screen.WriteByte(next)
		if strings.HasSuffix(screen.String(), "Go on? [y/N] ") {
			_, err = user.WriteString(answer())
			must(d.t, err)
		}
	}
}

func TestWhoIsAskedOnATerminal(t *testing.T) {
	const endOfInput = "\x04"
	sheet := fileWith(t, rezonedSheet)
	for _, c := range []struct {
		promise, variable, command, keys string
		asks, changes                    bool
	}{
		{"a change that disturbs many machines asks", "", "maintenance start --cluster prod", "y\n", true, true},
		{"no changes nothing", "", "retire --cluster prod", "n\n", true, false},
		{"the default is no", "", "set --where cluster=prod --zone b", "\n", true, false},
		{"the end of the input is no", "", "undo CHANGE", endOfInput, true, false},
		{"an undo goes on after yes", "", "undo CHANGE", "Yes\n", true, true},
		{"an import asks too", "", "import " + sheet, "n\n", true, false},
		{"and goes on after yes", "", "import " + sheet, "y\n", true, true},
		{"--yes skips the question", "", "retire --cluster prod --yes", "n\n", false, true},
		{"a dry run does not ask", "", "retire --cluster prod --dry-run", "n\n", false, false},
		{"five machines are few", "", "maintenance start n1 n2 n3 n4 n5", "n\n", false, true},
		{"a harmless change does not ask", "", "set --where cluster=prod --rack r", "n\n", false, true},
		{"--ask makes it ask", "", "confirm --cluster prod --ask", "n\n", true, false},
		{"the variable does too, even for one machine", "true", "set n1 --rack r", "y\n", true, true},
		{"and for a report of power", "true", "power n1 --report off", "n\n", true, false},
		{"but not if no machine would change", "true", "maintenance end --cluster prod", "n\n", false, false},
		{"--yes overrides the variable", "true", "retire --cluster prod -y", "n\n", false, true},
	} {
		t.Run(c.promise, func(t *testing.T) {
			d, before := startSixRunningMachines(t)
			t.Setenv("MUSTER_ASK", c.variable)
			screen, err := d.onTerminal(strings.Replace(c.command, "CHANGE", before, 1), func() string { return c.keys })

			asked, changed := strings.Contains(screen, "Go on?"), d.lastChange() != before
			declined := c.asks && !c.changes
			if asked != c.asks || changed != c.changes || (err != nil) != declined {
				t.Errorf("asked: %t, changed: %t, error: %v\n%s", asked, changed, err, screen)
			}
			if c.asks {
				checkMatches(t, screen, `^This will change (1 machine|6 machines.*:\n +CLUSTER +ZONE +MACHINES\n +prod +a +6$)`)
			}
		})
	}
}

func TestAYesCoversOnlyWhatWasShown(t *testing.T) {
	for _, command := range []string{"set --where cluster=prod --zone b", "import " + fileWith(t, rezonedSheet)} {
		d, _ := startSixRunningMachines(t)
		screen, err := d.onTerminal(command, func() string {
			d.muster("", "set", "n1", "--zone", "c")
			return "y\n"
		})
		if rezoned := d.muster("", "list", "--zone", "b", "-o", "name"); err == nil || rezoned != "" {
			t.Errorf("%s re-zoned %q (%v):\n%s", command, rezoned, err, screen)
		}
	}
}

func TestAskAsksNobodyWithoutATerminal(t *testing.T) {
	d, _ := startSixRunningMachines(t)
	t.Setenv("MUSTER_ASK", "true")
	checkMatches(t, d.muster("n\n", "set", "--where", "cluster=prod", "--rack", "r"), `\A(instance/n\d updated\n){6}\z`)
}

func TestAReinstallAsksOnATerminalAndCoversOnlyWhatWasShown(t *testing.T) {
	d := startInstalledRack(t)
	screen, err := d.onTerminal("reinstall n1", func() string { return "n\n" })
	if wanted := d.wanted(); err == nil || wanted != "" {
		t.Errorf("after no, %q is wanted (%v):\n%s", wanted, err, screen)
	}
	checkMatches(t, screen, `erases the disk of n1\.\nGo on\?`)

	screen, err = d.onTerminal("reinstall n1 n2", func() string {
		d.muster("", "set", "n2", "--rack", "r2")
		return "y\n"
	})
	if wanted := d.wanted(); err == nil || wanted != "n1" {
		t.Errorf("after n2 had changed, %q is wanted (%v):\n%s", wanted, err, screen)
	}
}
