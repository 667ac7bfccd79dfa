//go:build unix

package sqlite_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// removeAll is "rm PATTERN".
func removeAll(t *testing.T, pattern string) {
	t.Helper()
	files, err := filepath.Glob(pattern)
	expect.NoError(t, err)
	for _, file := range files {
		expect.NoError(t, os.Remove(file))
	}
}

// openWarning opens a queue whose broker's warnings arrive on the channel.
func openWarning(t *testing.T, path string, mustExist bool) (queue, chan string) {
	t.Helper()
	warnings := make(chan string, 10)
	broker, err := sqlite.Adapter{}.Connect("sqlite:"+path, adapters.ConnectOptions{
		MustExist: mustExist,
		Warn:      func(message string) { warnings <- message },
	})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	return open(t, broker, "q"), warnings
}

func wantOneWarning(t *testing.T, warnings chan string, path string) {
	t.Helper()
	if len(warnings) != 1 {
		t.Fatalf("got %d warnings, want 1", len(warnings))
	}
	if warning := <-warnings; !strings.Contains(warning, path) || !strings.Contains(warning, "deleted or replaced") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestWorkerFollowsANewFile(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, suffix string
		workerFirst  bool // the worker looks before the next push
	}{
		{"all files", "*", false},
		{"all files, noticed at once", "*", true},
		{"the database alone", "", false},
		{"the database alone, noticed at once", "", true},
		{"the side files alone", "-*", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			path := newPath(t)
			worker, warnings := openWarning(t, path, false)
			worker.send(messages(1)...)
			worker.drain(1, adapters.Claim{Max: 1})
			worker.stats() // opens a reader too

			removeAll(t, path+test.suffix)
			if test.workerFirst {
				worker.exchange(nil, adapters.Claim{Max: 1})
			}
			pushed := messages(1)
			open(t, connect(t, sqlite.Adapter{}, path), "q").send(pushed...)

			for range 5 { // on every reader
				if n := worker.stats().Counts[adapters.Waiting]; n != 1 {
					t.Fatalf("the worker sees %d waiting tasks, want 1", n)
				}
			}
			if held := worker.exchange(nil, adapters.Claim{Max: 2}); len(held) != 1 || held[0].ID != pushed[0].ID {
				t.Errorf("claimed %v, want the task in the new file", held)
			}
			wantOneWarning(t, warnings, path)
		})
	}
}

func TestLeaseFromADeletedFileSettlesNothingInTheNewOne(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	worker, _ := openWarning(t, path, false)
	worker.send(messages(1)...)
	old := worker.exchange(nil, adapters.Claim{Max: 1})

	removeAll(t, path+"*")
	other := open(t, connect(t, sqlite.Adapter{}, path), "q")
	other.send(messages(1)...)
	other.exchange(nil, adapters.Claim{Max: 1})

	reply, err := worker.Exchange(t.Context(), []adapters.Settle{{Delivery: old[0], Verb: adapters.Done}}, adapters.Claim{})
	expect.NoError(t, err)
	if err := batch.First(reply.Errors); !errors.Is(err, adapters.ErrLeaseLost) {
		t.Errorf("got %v, want a lost lease", err)
	}
	if n := other.stats().Counts[adapters.Running]; n != 1 {
		t.Errorf("%d tasks run in the new file, want 1", n)
	}
}

func TestInspectorFollowsANewFileAndCreatesNone(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	open(t, connect(t, sqlite.Adapter{}, path), "q").send(messages(3)...)
	dashboard, warnings := openWarning(t, path, true)
	dashboard.stats()

	removeAll(t, path+"*")
	if _, err := dashboard.Stats(t.Context()); !errors.Is(err, adapters.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
	if files, _ := filepath.Glob(path + "*"); len(files) > 0 {
		t.Errorf("created %v", files)
	}

	open(t, connect(t, sqlite.Adapter{}, path), "q").send(messages(1)...)
	if n := dashboard.stats().Counts[adapters.Waiting]; n != 1 {
		t.Errorf("%d tasks wait, want the one in the new file", n)
	}
	wantOneWarning(t, warnings, path)
}

func TestBackupMovedOverALiveDatabaseIsNotMixedWithItsLog(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	worker, warnings := openWarning(t, path, false)
	worker.send(messages(500)...)

	expect.NoError(t, os.Rename(newBackup(t), path))
	if held := worker.exchange(nil, adapters.Claim{Max: 500}); len(held) != 1 {
		t.Errorf("claimed %d tasks, want the backup's one", len(held))
	}
	wantOneWarning(t, warnings, path)
}

func TestBusyCallersAllFollowANewFile(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	q := open(t, connect(t, sqlite.Adapter{}, path), "q")
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 3 {
		callers.Go(func() {
			for ctx.Err() == nil { // a call may fail while the files go
				_, _ = q.Exchange(ctx, nil, adapters.Claim{Max: 1, Profiles: []string{"none"}, Wait: time.Millisecond})
				_, _ = q.Stats(ctx)
			}
		})
	}
	for range 5 {
		q.send(messages(1)...)
		// Unlike "rm", a rename takes all the files at one instant.
		expect.NoError(t, os.Rename(filepath.Dir(path), filepath.Join(t.TempDir(), "old")))
		expect.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	}
	q.send(messages(2)...)
	if n := open(t, connect(t, sqlite.Adapter{}, path), "q").stats().Counts[adapters.Waiting]; n != 2 {
		t.Errorf("%d tasks wait in the last file, want 2", n)
	}
}
