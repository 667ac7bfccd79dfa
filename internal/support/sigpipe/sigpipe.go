// Package sigpipe keeps a process alive when the reader of its stdout or stderr dies.
// By default, the next write kills a Go program.
package sigpipe

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// Ignoring the signal would do too, but child processes would inherit that.
var notify = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) })

// Catch makes such a write return an error instead. It cannot be undone, since a
// process logs until it exits.
func Catch() {
	if !inSynctest() { // where package os/signal deadlocks
		notify()
	}
}

// inSynctest knows the clock of testing/synctest by its lack of a monotonic reading.
func inSynctest() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // unlike Equal, this compares the monotonic readings
}
