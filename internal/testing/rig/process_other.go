//go:build !linux

package rig

import "syscall"

// childAttributes leaves a child in the terminal's process group, so that Ctrl-C stops it. Only Linux can kill a
// child when its parent dies.
func childAttributes() *syscall.SysProcAttr { return nil }
