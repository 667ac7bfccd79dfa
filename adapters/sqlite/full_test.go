package sqlite_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

const smallDisk = 16 << 20

// fillDisk pushes ever smaller tasks until not even the smallest is accepted, and
// returns how many were.
func fillDisk(t *testing.T, q queue) (accepted int) {
	t.Helper()
	for _, push := range []struct{ tasks, size int }{{1, 1 << 20}, {20, 2000}, {1, 10}} {
		for pushed := 0; ; pushed += push.tasks * (push.size + 100) {
			if pushed > smallDisk {
				t.Fatal("accepted more than the disk holds")
			}
			ms := messages(push.tasks)
			for i := range ms {
				ms[i].Payload = make([]byte, push.size)
			}
			err := batch.First(q.Send(t.Context(), ms))
			if err != nil {
				expect.ErrorContains(t, err, "disk")
				if !errors.Is(err, adapters.ErrNotSent) {
					t.Errorf("got %v, want a failure that may pass", err)
				}
				break
			}
			accepted += push.tasks
		}
	}
	return accepted
}

// fillDrainAndPurge checks that a queue which has filled its disk can be emptied,
// time after time, by a process that starts only then.
func fillDrainAndPurge(t *testing.T, start func() adapters.Broker) {
	for round := range 3 {
		producer := start()
		accepted := fillDisk(t, open(t, producer, "q"))
		if accepted < 5 {
			t.Fatalf("round %d: only %d tasks were accepted", round, accepted)
		}
		expect.NoError(t, producer.Close())

		worker := start()
		q := open(t, worker, "q")
		_, err := q.Check(t.Context())
		expect.NoError(t, err)
		var failures []adapters.Settle
		for _, d := range q.exchange(nil, adapters.Claim{Max: accepted / 2}) {
			failures = append(failures, adapters.Settle{Delivery: d, Verb: adapters.Bury, Error: fmt.Sprintf("%200s", "boom")})
		}
		_, err = q.Exchange(t.Context(), failures, adapters.Claim{})
		expect.NoError(t, err)
		q.drain(accepted-len(failures), adapters.Claim{Max: 50})

		for _, id := range q.listAll(adapters.Query{Limit: 100}) {
			q.change(adapters.Change{Action: adapters.Delete}, id)
			accepted--
		}
		if accepted != 0 {
			t.Fatalf("round %d: %d tasks were not there to delete", round, accepted)
		}
		expect.NoError(t, worker.Close())
	}
}

func TestQueueStaysWithinASimulatedDisk(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	available := func() int64 {
		left := int64(smallDisk)
		files, _ := filepath.Glob(path + "*")
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				left -= info.Size()
			}
		}
		if left < 0 {
			t.Errorf("the files take %d bytes more than the disk has", -left)
		}
		return left
	}
	fillDrainAndPurge(t, func() adapters.Broker {
		broker := connect(t, sqlite.Adapter{}, path)
		sqlite.SimulateDisk(broker, smallDisk, available)
		return broker
	})
}

func TestResultsLeaveRoomToDelete(t *testing.T) {
	t.Parallel()
	broker := connect(t, sqlite.Adapter{}, newPath(t))
	available := int64(smallDisk)
	sqlite.SimulateDisk(broker, smallDisk, func() int64 { return available })
	q := open(t, broker, "q")
	q.send(messages(1)...)

	available = smallDisk / 10
	held := q.exchange(nil, adapters.Claim{Max: 1})
	large := adapters.Settle{Delivery: held[0], Verb: adapters.Done, Result: make([]byte, 1<<20)}
	if _, err := q.Exchange(t.Context(), []adapters.Settle{large}, adapters.Claim{}); !errors.Is(err, adapters.ErrNotSent) {
		t.Errorf("got %v, want a failure that may pass", err)
	}
	q.change(adapters.Change{Action: adapters.Delete}, held[0].ID)
}
