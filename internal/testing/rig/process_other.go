//go:build !linux

package rig

import "syscall"

// Without a parent-death signal, a child stays in the terminal's process group.
func childAttributes() *syscall.SysProcAttr { return nil }
