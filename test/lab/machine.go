package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const maxMachines = 8

// A machine is a place in the rack, from 1. All else about its hardware follows from that.
type machine int

// rackedMachines returns the machines of the running lab.
func rackedMachines() []machine {
	var machines []machine
	for m := machine(1); exists(inState(m.file("disk"))); m++ {
		machines = append(machines, m)
	}
	return machines
}

func (m machine) hasUEFI() bool { return m%2 == 0 }

func (m machine) serial() string {
	if m.hasUEFI() {
		return fmt.Sprintf("UEFI%04d", m)
	}
	return fmt.Sprintf("BIOS%04d", m)
}

func (m machine) uuid() string { return fmt.Sprintf("7d1c52a%d-3b6e-4f08-9a41-c5e20b7f160%[1]d", m) }
func (m machine) mac() string  { return fmt.Sprintf("00:00:5e:00:53:%02d", m) }
func (m machine) tap() string  { return fmt.Sprintf("tap%d", m) }

// lease is the machine's address until it is installed.
func (m machine) lease() string { return fmt.Sprintf("192.0.2.%d", 200+m) }

// bmcAddress is on the namespace's loopback, so the machines cannot reach it.
func (m machine) bmcAddress() string { return fmt.Sprintf("127.0.1.%d", m) }

// file returns the name of one of the machine's files in stateDir.
func (m machine) file(extension string) string { return m.serial() + "." + extension }

// screen is the path of all that the machine has written to its serial console.
func (m machine) screen() string { return inState(m.file("log")) }

// installations counts how often the machine has fetched the Node image, which only the installer does.
func (m machine) installations() (int, error) {
	log, err := os.ReadFile(inState(downloadsLog))
	return strings.Count(string(log), " "+m.lease()+" /node.ext4.zst\n"), err
}

// shell runs a command as root on an installed machine, and returns its output. vendor-data.sh starts the other end.
// Call it only while Linux runs, since UEFI reads the same serial port as a keyboard.
func (m machine) shell(ctx context.Context, command string) (string, error) {
	port, err := net.Dial("unix", filepath.Join(stateDir, m.file("shell")))
	if err != nil {
		return "", fmt.Errorf("%s is off: %w", m.serial(), err)
	}
	defer port.Close()
	ctx, cancel := context.WithTimeout(ctx, 11*time.Minute)
	defer cancel()
	context.AfterFunc(ctx, func() { port.Close() })

	id := rand.Text()
	if _, err := fmt.Fprintf(port, "\n%s %s\n", id, base64.StdEncoding.EncodeToString([]byte(command))); err != nil {
		return "", err
	}
	var printed []string
	for lines := bufio.NewScanner(port); lines.Scan(); {
		status, ended := strings.CutPrefix(lines.Text(), id+" ends ")
		switch {
		case lines.Text() == id+" begins":
			printed = nil // it was left from a command that somebody interrupted
		case ended && status == "0":
			return strings.Join(printed, "\n"), nil
		case ended:
			return "", fmt.Errorf("%s: %q exited with %s:\n%s", m.serial(), command, status, strings.Join(printed, "\n"))
		default:
			printed = append(printed, lines.Text())
		}
	}
	return "", fmt.Errorf("%s did not answer %q", m.serial(), command)
}

// scriptsFetched counts how often iPXE has asked the daemon what to boot.
func (m machine) scriptsFetched() (int, error) {
	screen, err := os.ReadFile(m.screen())
	return strings.Count(string(screen), "Filename: http://"+bootAddress), err
}
