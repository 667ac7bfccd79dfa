package command

import (
	"os/exec"
	"syscall"
)

// isolate keeps the console's Ctrl-C from the command. Windows has no TERM, so a
// cancellation kills it at once.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func killGroup(*exec.Cmd) {}

func reapGroup(*exec.Cmd) {}
