package strategies

import (
	"fmt"
	"os"
)

func memoryInUse() (uint64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var size, resident uint64
	_, err = fmt.Sscan(string(statm), &size, &resident)
	return resident * uint64(os.Getpagesize()), err
}
