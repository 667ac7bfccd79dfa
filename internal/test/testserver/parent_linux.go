package testserver

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a process from outliving a test binary that crashes.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
