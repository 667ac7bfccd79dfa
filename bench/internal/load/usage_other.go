//go:build !linux

package load

import "time"

func cpuTime() time.Duration { return 0 }

// FamilyCPU returns 0, as [PeakMemory] does.
func FamilyCPU(int) time.Duration { return 0 }

// PeakMemory returns 0: memory and CPU time are measured only on Linux.
func PeakMemory(int) int64 { return 0 }
