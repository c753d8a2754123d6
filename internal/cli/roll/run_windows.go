package roll

import "syscall"

// withoutTerminal keeps a Ctrl-C from reaching the user's command.
func withoutTerminal() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
