package load

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// FamilyCPU returns the processor time of a running process and its descendants, also of those that have ended.
func FamilyCPU(pid int) time.Duration {
	total := endedChildrenCPU(pid)
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		// Unlike stat, which counts in ticks, this is exact for a server of many short processes.
		schedstat, _ := os.ReadFile(thread + "/schedstat")
		var running time.Duration
		_, _ = fmt.Sscan(string(schedstat), &running)
		total += running

		children, _ := os.ReadFile(thread + "/children")
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			total += FamilyCPU(child)
		}
	}
	return total
}

func endedChildrenCPU(pid int) time.Duration {
	const tick = 10 * time.Millisecond
	const cutime, cstime = 13, 14 // among the fields after the program's name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= cstime {
		return 0
	}
	user, _ := strconv.Atoi(fields[cutime])
	system, _ := strconv.Atoi(fields[cstime])
	return time.Duration(user+system) * tick
}

// PeakMemory returns the most bytes that a process has had resident, or 0 if it
// has ended. The figure in rusage will not do: a child inherits its parent's.
func PeakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10
}
