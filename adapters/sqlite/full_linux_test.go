package sqlite_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// mountSmallDisk returns a directory on a file system of its own.
func mountSmallDisk(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", smallDisk)); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { expect.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestQueueThatFillsARealDiskCanBeEmptied(t *testing.T) {
	t.Parallel()
	path := filepath.Join(mountSmallDisk(t), "slmq.db")
	fillDrainAndPurge(t, func() adapters.Broker { return connect(t, sqlite.Adapter{}, path) })
}

func TestWorkerWaitsOutADiskThatSomethingElseFilled(t *testing.T) {
	t.Parallel()
	dir := mountSmallDisk(t)
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, smallDisk+1), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	q := open(t, connect(t, sqlite.Adapter{}, filepath.Join(dir, "slmq.db")), "q")
	if _, err := q.Check(t.Context()); !errors.Is(err, adapters.ErrUnreachable) {
		t.Errorf("got %v, want a failure that may pass", err)
	}
	expect.NoError(t, os.Remove(filler))
	_, err := q.Check(t.Context())
	expect.NoError(t, err)
}
