//go:build unix && !linux

package testapp

// CanLimitFiles tells whether [Process.LimitFiles] works on this system.
const CanLimitFiles = false

// LimitFiles fails the test: only Linux lets one process set the limits of another.
func (p *Process) LimitFiles(uint64) (lift func()) {
	p.t.Fatal("this system cannot limit the files of a running process")
	return nil
}

func growPipe(int) {}
