//go:build unix

package testapp

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Relay is a named pipe that leads to a journal. An application that opens it with [OpenJournal] can write entries
// even when it can write to no file. Each must be short enough for one atomic write: 512 bytes, or 4096 on Linux.
type Relay struct {
	pipe    int
	journal *os.File

	mu    sync.Mutex
	chunk [64 << 10]byte
}

// StartRelay makes the pipe, and keeps it empty until the test ends, so that writers do not wait for the test.
func StartRelay(t testing.TB, pipePath, journalPath string) *Relay {
	t.Helper()
	journal, err := os.Create(journalPath)
	if err = errors.Join(err, syscall.Mkfifo(pipePath, 0o600)); err != nil {
		t.Fatal(err)
	}
	pipe, err := syscall.Open(pipePath, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	growPipe(pipe)

	r := &Relay{pipe: pipe, journal: journal}
	var flushing sync.WaitGroup
	flushing.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			r.Flush()
		}
	})
	t.Cleanup(func() {
		flushing.Wait()
		if err := errors.Join(syscall.Close(pipe), os.Remove(pipePath), journal.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

// Flush moves all that has been written so far to the journal. Like [Journal.Write], it panics on an error.
func (r *Relay) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		n, err := syscall.Read(r.pipe, r.chunk[:])
		if errors.Is(err, syscall.EAGAIN) {
			return
		}
		if err == nil {
			_, err = r.journal.Write(r.chunk[:n])
		}
		if err != nil {
			panic(err)
		}
	}
}
