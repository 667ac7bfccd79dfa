//go:build unix

package command

import (
	"os"
	"syscall"
)

// socketPair returns the ends of a two-way connection. Ours takes deadlines, and theirs blocks, as programs expect.
func socketPair() (ours, theirs *os.File, err error) {
	// macOS cannot set close-on-exec at creation, so no process may start in between.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	_ = syscall.SetNonblock(ends[0], true) // it fails only on a bad descriptor
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}
