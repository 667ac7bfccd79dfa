package command

import (
	"os"
	"os/exec"
	"syscall"
)

// startTied starts the command so that its whole group is killed if this process
// dies before untie is called.
//
// The parent-death signal reaches the command alone, and not what a script has
// started. So this process also holds both ends of a pipe, each set to send KILL
// to the group when the other closes, which the kernel does as this process dies.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	untie = func() {
		for _, end := range ends {
			fcntl(end, syscall.F_SETFL, 0)
		}
		for _, end := range ends {
			syscall.Close(end)
		}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		untie()
		return nil, err
	}
	for _, end := range ends {
		fcntl(end, syscall.F_SETOWN, -cmd.Process.Pid)
		fcntl(end, syscall.F_SETSIG, int(syscall.SIGKILL))
		fcntl(end, syscall.F_SETFL, syscall.O_ASYNC)
	}
	return untie, nil
}

// fcntl ignores a failure, which leaves the parent-death signal to do what it can.
func fcntl(fd, command, argument int) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), uintptr(command), uintptr(argument))
}
