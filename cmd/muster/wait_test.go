package main

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A step happens once a command has printed some words.
type step struct {
	after string
	do    func()
}

// follow runs a command, and takes the steps in turn. It returns all that the command prints.
func (d testDaemon) follow(command string, steps ...step) (string, error) {
	reader, writer := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		defer writer.Close()
		ended <- d.execute(d.t.Context(), strings.NewReader(""), writer, writer, strings.Fields(command))
	}()
	var printed strings.Builder
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if len(steps) > 0 && strings.Contains(lines.Text(), steps[0].after) {
			steps[0].do()
			steps = steps[1:]
		}
	}
	if len(steps) > 0 {
		d.t.Errorf("muster %s never printed %q:\n%s", command, steps[0].after, &printed)
	}
	return printed.String(), <-ended
}

func TestAWaitThatEndsAtOnce(t *testing.T) {
	t.Parallel()
	d := startBusyRack(t)
	d.muster("", "power", "n1", "--report", "off")
	d.muster("", "retire", "n3")
	for arguments, want := range map[string]string{
		"busy --for ready":                  `\Ainstance/busy is ready\n\z`,
		"--rack r1 --for installed -o name": `\Abusy\nn1\nn2\n\z`,
		"n1 --for off":                      `\Ainstance/n1 is off\n\z`,
		"wanted failed --for installed":     `^error: failed has not been installed: it got its iPXE script`,
		"failed --for ready":                `^error: failed has not been installed`,
		"n3 --for ready":                    `^error: n3 is retired$`,
		"n1 n2 --for ready --timeout 1ms":   `^error: --timeout 1ms has passed; not ready: n1.*n2$`,
		"n1":                                `^error: say what to wait for`,
		"n1 --for redy":                     `^error: --for "redy" is not valid; use one of drained, installed, off, ready$`,
		"n1 --for ready --timeout -1s":      `^error: --timeout cannot be negative$`,
		"--rack nowhere --for ready":        `^error: no machine matches`,
	} {
		printed, _ := d.script("wait " + arguments)
		checkMatches(t, printed, want)
	}
}

func TestAWaitForReadyFollowsAReinstallAcrossARestartOfTheDaemon(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	report := func(bootID string, ready bool) {
		d.report("prod", &musterv1.Node{Name: "busy", InstanceId: "busy", Outcome: musterv1.InstanceNode_MANAGED, BootId: &bootID, Ready: ready})
	}
	report("old", true)
	d.muster("", "reinstall", "busy", "--force")
	printed, err := d.follow("wait busy --for ready --timeout 2m",
		step{"busy has not fetched its installer yet", func() { d.boot("busy", "ipxe", "user-data") }},
		step{"busy is being installed", d.stop},
		step{"Still waiting", func() {
			d.resume()
			_, err := d.GetVersion(t.Context(), new(musterv1.GetVersionRequest), grpc.WaitForReady(true))
			must(t, err)
			report("new", false)
		}},
		step{"busy has a Node that is not Ready", func() { report("new", true) }},
	)
	must(t, err)
	checkMatches(t, printed, `^instance/busy is ready\n\z`)
}

func TestAWaitFailsWhenItsReinstallIsDropped(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	d.muster("", "reinstall", "n1")
	_, err := d.follow("wait n1 --for ready --timeout 2m", step{"n1 has not fetched its installer yet", func() {
		d.report("prod", &musterv1.Node{Name: "n1", InstanceId: "n1", Outcome: musterv1.InstanceNode_MANAGED, Ready: true})
	}})
	if err == nil || !strings.Contains(err.Error(), "it was not reinstalled") {
		t.Errorf("got %v", err)
	}
	d.muster("", "wait", "n1", "--for", "ready") // that problem is older than this wait
}
