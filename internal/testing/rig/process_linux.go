package rig

import "syscall"

// childAttributes gives a child its own process group, so that Ctrl-C reaches only the parent, which then cleans up.
// It also makes the kernel kill the child when the parent dies, even after a panic.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
