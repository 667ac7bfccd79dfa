//go:build unix

package command

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the command a process group of its own. That keeps a terminal's
// Ctrl-C from it, and lets a cancellation reach whatever it has started.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		err := syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		if errors.Is(err, syscall.ESRCH) {
			return os.ErrProcessDone
		}
		return err
	}
}

func killGroup(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it fails if none is left
}

// reapGroup collects the processes that an ended command has left in its group, as
// they end. They become children of this process if it is a container's first, and
// would stay as zombies; otherwise this returns at once.
//
// Waiting for any child at all would take exit statuses from other users of os/exec.
func reapGroup(cmd *exec.Cmd) {
	for {
		_, err := syscall.Wait4(-cmd.Process.Pid, nil, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
