//go:build unix

package roll

import "syscall"

// withoutTerminal keeps a Ctrl-C from reaching the user's command.
func withoutTerminal() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
