package testapp

import (
	"errors"

	"golang.org/x/sys/unix"
)

// CanLimitFiles tells whether [Process.LimitFiles] works on this system.
const CanLimitFiles = true

// LimitFiles fails each write of the process beyond an offset in any file, as a full disk would. It returns what
// lifts the limit.
func (p *Process) LimitFiles(size uint64) (lift func()) {
	var usual unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &usual); err != nil {
		p.t.Fatal(err)
	}
	set := func(limit unix.Rlimit) {
		if p.Exited() {
			return // another process may have its id by now
		}
		if err := unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &limit, nil); err != nil && !errors.Is(err, unix.ESRCH) {
			p.t.Fatal(err)
		}
	}
	set(unix.Rlimit{Cur: size, Max: usual.Max})
	return func() { set(usual) }
}

// growPipe may be refused, and then writers wait sooner.
func growPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }
