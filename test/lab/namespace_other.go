//go:build !linux

package main

import "syscall"

func newNamespace() *syscall.SysProcAttr { panic("the lab needs Linux") }
