package sqlite_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// newBackup returns a copy of a queue with one task. VACUUM INTO leaves it
// without a write-ahead log.
func newBackup(t *testing.T) string {
	t.Helper()
	original, backup := newPath(t), newPath(t)
	open(t, connect(t, sqlite.Adapter{}, original), "q").send(messages(1)...)
	execute(t, original, `VACUUM INTO ?`, backup)
	return backup
}

// startReading holds a read transaction open, as another program might.
func startReading(t *testing.T, path string) (stop func()) {
	t.Helper()
	tx, err := outsider(t, path).Begin()
	expect.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	expect.NoError(t, tx.QueryRow(`SELECT count(*) FROM sqlite_schema`).Scan(new(int)))
	return func() { expect.NoError(t, tx.Rollback()) }
}

// pushWithin fails the test if the push ignores its deadline.
func pushWithin(t *testing.T, q queue, timeout time.Duration) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- batch.First(q.Send(ctx, messages(1))) }()
	select {
	case err := <-done:
		return err
	case <-time.After(timeout + testTimeout/4):
		t.Fatal("the push hangs past its deadline")
		return nil
	}
}

func TestBackupGetsAWriteAheadLog(t *testing.T) {
	t.Parallel()
	path := newBackup(t)
	q := open(t, connect(t, sqlite.Adapter{}, path), "q")
	q.stats()

	var mode string
	expect.NoError(t, outsider(t, path).QueryRow(`PRAGMA journal_mode`).Scan(&mode))
	if mode != "wal" {
		t.Fatalf("the journal mode is %q, want wal", mode)
	}
	startReading(t, path)
	expect.NoError(t, pushWithin(t, q, testTimeout))
}

func TestBackupThatIsBeingReadBlocksPushesOnlyUntilTheirDeadline(t *testing.T) {
	t.Parallel()
	path := newBackup(t)
	stopReading := startReading(t, path)
	q := open(t, connect(t, sqlite.Adapter{}, path), "q")

	if err := pushWithin(t, q, 50*time.Millisecond); !errors.Is(err, adapters.ErrNotSent) {
		t.Errorf("got %v, want ErrNotSent", err)
	}
	if n := q.stats().Counts[adapters.Waiting]; n != 1 {
		t.Errorf("%d tasks wait, want the backup's one", n)
	}

	stopReading()
	expect.NoError(t, pushWithin(t, q, testTimeout))
	if n := q.stats().Counts[adapters.Waiting]; n != 2 {
		t.Errorf("%d tasks wait, want 2", n)
	}
}
