package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// insideCommand is what up runs in the namespace.
const insideCommand = "inside"

// up prepares what needs the host's network, and then runs this program again in a namespace. The namespace ends with
// that process, and takes its links and addresses with it.
func up(ctx context.Context, args []string) error {
	o := parseOptions(args)
	if o.machines < 1 || o.machines > maxMachines {
		return fmt.Errorf("%d machines: the rack has room for 1 to %d", o.machines, maxMachines)
	}
	// The ports come first, since they show that no other lab is using the directory.
	listeners, err := listenOnHost()
	if err != nil {
		return err
	}
	if err := step("Building muster, muster-ccm and etcd", build); err != nil {
		return err
	}
	if !o.keep {
		if err := os.RemoveAll(stateDir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(inState("www"), 0o700); err != nil {
		return err
	}
	if err := step("Building an image for pods", func() error { return buildPodImage(ctx) }); err != nil {
		return err
	}

	self, err := os.Executable()
	if err != nil {
		return err
	}
	inside := exec.CommandContext(ctx, self, append([]string{insideCommand}, args...)...)
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	inside.ExtraFiles = listeners
	inside.SysProcAttr = newNamespace()
	inside.Cancel = func() error { return inside.Process.Signal(syscall.SIGTERM) }
	if err := inside.Start(); err != nil {
		return fmt.Errorf("make a user and network namespace: %w; if your system forbids that, run the lab as root", err)
	}
	// Wait fails after a signal even if the lab has ended well.
	if err := inside.Wait(); !inside.ProcessState.Success() {
		return fmt.Errorf("the rack: %w", err)
	}
	return nil
}

func build() error {
	for _, pkg := range []string{"cmd/muster", "cmd/muster-ccm", "test/etcd"} {
		if _, err := rig.Build(pkg); err != nil {
			return err
		}
	}
	return nil
}

// listenOnHost opens forwardedPorts. A socket stays in the network in which it was made, whoever inherits it.
func listenOnHost() ([]*os.File, error) {
	var files []*os.File
	for _, port := range forwardedPorts {
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			return nil, fmt.Errorf("%w; if another lab is running, stop it first", err)
		}
		file, err := listener.(*net.TCPListener).File()
		if err := errors.Join(err, listener.Close()); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
