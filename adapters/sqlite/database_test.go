package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// unpolled opens a queue whose waiting claims never poll.
func unpolled(t *testing.T, path, name string) queue {
	db := newDatabase(file{path: path}, time.Now)
	t.Cleanup(func() { _ = db.close() })
	return queue{tasks.Open(&broker{db: db, poll: time.Hour}, adapters.QueueSpec{Name: name}), db}
}

type queue struct {
	*tasks.Driver
	db *database
}

func sized(id string, size int) []adapters.Message {
	return []adapters.Message{{ID: id, Job: "job", Profile: adapters.DefaultProfile, Payload: make([]byte, size)}}
}

func TestCommitsAreDurable(t *testing.T) {
	t.Parallel()
	q := unpolled(t, filepath.Join(t.TempDir(), "slmq.db"), "q")
	err := q.db.write(t.Context(), func(tx *txn) {
		r, _ := tx.first(`SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous`)
		if mode, synchronous := r.text(), r.int(); mode != "wal" || synchronous != 2 {
			t.Errorf("the journal mode is %q and synchronous is %d, want wal and 2 (FULL)", mode, synchronous)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestPushThatDoesNotFitFailsAlone(t *testing.T) {
	t.Parallel()
	q := unpolled(t, filepath.Join(t.TempDir(), "slmq.db"), "q")
	if err := q.db.write(t.Context(), func(tx *txn) { tx.exec(`PRAGMA max_page_count = 100`) }); err != nil {
		t.Fatal(err)
	}
	push := func(id string, size int) *call {
		return &call{ctx: t.Context(), done: make(chan error, 1), work: func(tx *txn) {
			tx.addRows([]*adapters.Row{{Queue: "q", Message: sized(id, size)[0], State: adapters.StateReady}})
		}}
	}
	before, large, after := push("a", 10), push("b", 1<<20), push("c", 10)
	q.db.writeAll(t.Context(), []*call{before, large, after})
	if err := errors.Join(<-before.done, <-after.done); err != nil || <-large.done == nil {
		t.Errorf("want the large push alone to fail; the others gave %v", err)
	}

	err := batch.First(q.Send(t.Context(), sized("d", 1<<20)))
	if err == nil || !strings.Contains(err.Error(), "free space") || !errors.Is(err, adapters.ErrNotSent) {
		t.Errorf("got %v, want a failure that may pass, and that names the disk", err)
	}
	if stats, err := q.Stats(t.Context()); err != nil || stats.Counts[adapters.Waiting] != 2 {
		t.Errorf("got %v, %v; want two waiting tasks", stats.Counts, err)
	}
}

func TestNotifierWakesOnlyTheQueueThatHasNews(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "slmq.db")
	worker, producer := unpolled(t, path, "busy"), unpolled(t, path, "busy")
	if _, err := worker.Check(t.Context()); err != nil {
		t.Fatal(err)
	}
	busy, idle := worker.db.notifier.listen("busy"), worker.db.notifier.listen("idle")
	if errs := producer.Send(t.Context(), sized("a", 1)); errs != nil {
		t.Fatal(errs)
	}
	select {
	case <-busy:
	case <-time.After(time.Minute):
		t.Fatal("another broker's push did not ring the notifier")
	}
	if worker.db.notifier.listen("idle") != idle {
		t.Error("the notifier rang for a queue that has no news")
	}
}

func TestNotifierFollowsANewFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be deleted")
	}
	t.Parallel()
	path := filepath.Join(t.TempDir(), "slmq.db")
	worker, producer := unpolled(t, path, "q"), unpolled(t, path, "q")
	for range 2 {
		if _, err := worker.Check(t.Context()); err != nil {
			t.Fatal(err)
		}
		rung := worker.db.notifier.listen("q")
		if errs := producer.Send(t.Context(), sized("a", 1)); errs != nil {
			t.Fatal(errs)
		}
		select {
		case <-rung:
		case <-time.After(time.Minute):
			t.Fatal("the push did not ring the notifier")
		}
		for _, suffix := range []string{"", logSuffix, logIndexSuffix, wakeSuffix} {
			if err := os.Remove(path + suffix); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestWaitEndsWhenADelayOrALeaseDoes(t *testing.T) {
	t.Parallel()
	q := unpolled(t, filepath.Join(t.TempDir(), "slmq.db"), "q")
	ms := sized("a", 1)
	ms[0].Delay = 50 * time.Millisecond
	if errs := q.Send(t.Context(), ms); errs != nil {
		t.Fatal(errs)
	}
	for lost := range 2 {
		reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: 50 * time.Millisecond, Wait: time.Minute})
		if err != nil || len(reply.Deliveries) != 1 || reply.Deliveries[0].Tally.Lost != lost {
			t.Fatalf("got %+v, %v; want the task with %d lost leases", reply, err, lost)
		}
	}
}
