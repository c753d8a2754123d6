package rig

import "syscall"

// A child has its own process group, so that Ctrl-C reaches only the program
// that will clean up; and it dies with that program, even after a panic.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
