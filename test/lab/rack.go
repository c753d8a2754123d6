package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// A rack is all that runs in the namespace.
type rack struct {
	options
	rig *rig.Rig
	// acceleration has QEMU's flags for KVM or for emulation.
	acceleration []string
	vms          []*vm
	daemon       *rig.Daemon

	// restarting guards daemon and shim, once the lab is up.
	restarting sync.Mutex
	shim       *rig.Process
}

// runRack runs the rack, and cleans up.
func runRack(ctx context.Context, o options) error {
	r := &rack{options: o, rig: &rig.Rig{Dir: inState()}}
	err := r.run(ctx)
	keepLogs := err != nil && ctx.Err() == nil
	switch {
	case keepLogs:
		err = fmt.Errorf("%w\nThe logs are in %s", err, stateDir)
	case err != nil:
		err = errors.New("the lab was stopped before it had finished")
	}
	return errors.Join(err, r.cleanUp(keepLogs))
}

// run starts the rack, and installs its machines. Then it runs the checks, or waits until it is interrupted.
func (r *rack) run(ctx context.Context) (err error) {
	r.images, err = filepath.Abs(r.images)
	if err != nil {
		return err
	}
	for _, s := range []struct {
		title string
		do    func(context.Context) error
	}{
		{"Making the network, and a web server for the images", r.startNetwork},
		{"Making machines with empty disks, and their BMCs", r.makeMachines},
		{"Starting the control plane", r.startControlPlane},
		{"Starting the daemon", r.startDaemon},
		{"Starting the shim from the chart", r.startShim},
	} {
		if err := step(s.title, func() error { return s.do(ctx) }); err != nil {
			return err
		}
	}
	if err := r.serveReloads(ctx); err != nil {
		return err
	}
	return asUser(ctx, func(u *user) error {
		if err := u.printInstructions(ctx); err != nil {
			return err
		}
		err := r.install(ctx, u)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case r.check && err == nil:
			return u.check(ctx, nil)
		case r.check:
			return err
		case err != nil:
			fmt.Printf("\nerror: %v\nThe lab stays up, so that you can look for the cause.\n", err)
		default:
			err = u.printResult(ctx)
		}
		fmt.Printf("Press Ctrl-C, or kill %d, to stop and clean up.\n", os.Getppid())
		<-ctx.Done()
		return err
	})
}

// cleanUp ends every process, and deletes the files.
func (r *rack) cleanUp(keepLogs bool) error {
	say("Cleaning up")
	r.restarting.Lock() // and never unlocked, so that nothing starts again
	for _, p := range slices.Backward(r.rig.Processes()) {
		p.Kill()
	}
	if r.keep {
		say("The disks and the state stay in %s; make lab KEEP=1 goes on from there", stateDir)
		return nil
	}
	if !keepLogs {
		return os.RemoveAll(stateDir)
	}
	entries, err := os.ReadDir(stateDir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".log" {
			err = errors.Join(err, os.RemoveAll(inState(entry.Name())))
		}
	}
	return err
}

func (u *user) printInstructions(ctx context.Context) error {
	settings := fmt.Sprintf("export PATH=%s:%s:\"$PATH\"\nexport KUBECONFIG=%s MUSTER_DATA_DIR=%s\n",
		shellQuote(built("")), shellQuote(kubernetesProgram("")), shellQuote(kubeconfig()), shellQuote(dataDir()))
	if err := os.WriteFile(inState("env"), []byte(settings), 0o600); err != nil {
		return err
	}
	link, err := muster(ctx, "console")
	if err != nil {
		return err
	}
	fmt.Printf(`
This link signs you in to the console, within two minutes; muster console prints another.
Your browser will warn about the daemon's own certificate.

  %s
In another terminal:

  . %s
  muster list
  kubectl get nodes
  tail -f %s

`, link, shellQuote(inState("env")), shellQuote(u.machines[0].screen()))
	return nil
}

func (u *user) printResult(ctx context.Context) error {
	list, err := muster(ctx, "list")
	if err != nil {
		return err
	}
	nodes, err := kubectl(ctx, "get", "nodes", "-o", "wide")
	if err != nil {
		return err
	}
	fmt.Printf("\n%s\n%s\nThe rack is ready. docs/tutorials/lab.md has things to try.\n", list, nodes)
	return u.printInstructions(ctx)
}
