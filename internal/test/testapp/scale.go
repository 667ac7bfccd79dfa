package testapp

import "os"

// Scale returns the quick value, or the full one under SLMQ_TEST_LONG.
func Scale[T any](quick, full T) T {
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		return full
	}
	return quick
}
