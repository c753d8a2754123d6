// Command lab runs a virtual rack, and installs its machines with muster. Run it with make lab.
//
// "lab up" starts everything in a network namespace. The daemon and the API server have the same ports on the host's
// loopback, and all else that a user needs is in one directory. So the other commands work from any terminal.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const usage = `Usage:
  lab needs                  name the programs that are missing
  lab up [FLAGS]             start the rack, and install its machines; make lab does this
  lab check [NAME...]        run checks against the running lab: %s
  lab run MACHINE COMMAND    run a shell command as root on an installed machine
  lab reload                 build the daemon and the shim again, and restart them`

func main() {
	// A closed pipe must not end the lab before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	// Paths are relative to the source tree, since the path of a socket must be short. Debian gives only root sbin.
	err := errors.Join(os.Chdir(rig.Root()), os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"))
	if err != nil {
		return err
	}
	command := ""
	if len(args) > 0 {
		command, args = args[0], args[1:]
	}
	switch {
	case command == "needs":
		return checkNeeds()
	case command == "up":
		return up(ctx, args)
	case command == insideCommand:
		return runRack(ctx, parseOptions(args))
	case command == "check":
		return asUser(ctx, func(u *user) error { return u.check(ctx, args) })
	case command == "run" && len(args) > 1:
		return asUser(ctx, func(u *user) error { return u.runOn(ctx, args[0], strings.Join(args[1:], " ")) })
	case command == "reload":
		return reload(ctx)
	}
	return fmt.Errorf("no such command\n"+usage, strings.Join(checkNames(), ", "))
}

type options struct {
	machines    int
	images      string
	check, keep bool
}

func parseOptions(args []string) options {
	var o options
	flags := flag.NewFlagSet("lab up", flag.ExitOnError)
	flags.IntVar(&o.machines, "machines", 2, "how many machines; every second one has UEFI")
	flags.StringVar(&o.images, "images", ".cache/lab-images", "the output of make images URL="+imagesURL)
	flags.BoolVar(&o.check, "check", false, "run the checks, and exit with their result")
	flags.BoolVar(&o.keep, "keep", false, "keep the disks and the state at the end, and go on from those that were kept")
	_ = flags.Parse(args) // it exits on an error
	return o
}
