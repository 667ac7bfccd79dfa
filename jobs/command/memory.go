package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// residentMemory returns the bytes that a process and its descendants have in memory, from Linux's /proc.
// The descendants count because a shell or a package manager may stand between slmq and the real program.
func residentMemory(pid int) uint64 {
	dir := "/proc/" + strconv.Itoa(pid)
	var size, pages uint64
	statm, _ := os.ReadFile(dir + "/statm") // a process that has gone has none
	_, _ = fmt.Sscan(string(statm), &size, &pages)
	total := pages * uint64(os.Getpagesize())

	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			total += residentMemory(child)
		}
	}
	return total
}
