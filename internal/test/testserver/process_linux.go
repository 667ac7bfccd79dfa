package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// DieWithParent keeps a process from outliving a test binary that crashes.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// nobody is the user and the group that owns no files.
const nobody = 65534

// dropRoot has a command run as nobody if this process is root's. Call it after [DieWithParent].
func dropRoot(cmd *exec.Cmd) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGQUIT // PostgreSQL then frees its shared memory
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

// giveAway makes a file that of whoever [dropRoot] runs commands as.
func giveAway(path string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

// signalFamily signals a process and its children. Linux may leave some out of their list while the parent
// reaps others, so that is stopped first and resumed last.
func signalFamily(parent *os.Process, signal os.Signal) error {
	if signal == syscall.SIGCONT {
		signalChildren(parent, signal)
		return parent.Signal(signal)
	}
	err := parent.Signal(signal)
	signalChildren(parent, signal)
	return err
}

func signalChildren(parent *os.Process, signal os.Signal) {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent.Pid))
	for field := range strings.FieldsSeq(string(list)) {
		pid, _ := strconv.Atoi(field)
		if child, err := os.FindProcess(pid); err == nil {
			_ = child.Signal(signal) // it may have ended
			_ = child.Release()
		}
	}
}

// resume lets a process that may be stopped act on a signal.
func resume(process *os.Process) { _ = signalFamily(process, syscall.SIGCONT) }
