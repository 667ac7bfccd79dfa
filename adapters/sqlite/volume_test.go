package sqlite_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestTasksThatFallDueTogetherMoveInChunks(t *testing.T) {
	t.Parallel()
	const tasks = 2500
	path, now := newPath(t), time.Now()
	q := open(t, connect(t, sqlite.Adapter{Clock: func() time.Time { return now }}, path), "q")
	q.fill(tasks, func(i int, m *adapters.Message) {
		if m.Delay = time.Minute; i == tasks-1 {
			m.Profile = "rare"
		}
	})
	now = now.Add(time.Hour)

	q.exchange(nil, adapters.Claim{Max: 1})
	var unmoved int
	expect.NoError(t, outsider(t, path).QueryRow(`SELECT count(*) FROM task_states WHERE state = 'delayed'`).Scan(&unmoved))
	if waiting := q.stats().Counts[adapters.Waiting]; unmoved != tasks-1000 || waiting != tasks-1 {
		t.Errorf("%d tasks are left to move and %d count as waiting", unmoved, waiting)
	}
	if got := q.exchange(nil, adapters.Claim{Max: 1, Profiles: []string{"rare"}}); len(got) != 1 {
		t.Error("a claim came back empty though a task in a later chunk is due")
	}
}

func TestLongListsMissNothing(t *testing.T) {
	t.Parallel()
	tasks := 21_000 // too many to sort
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		tasks = 250_000 // too many to read for one page
	}
	broker := connect(t, sqlite.Adapter{}, newPath(t))
	q := open(t, broker, "q")
	open(t, broker, "other").fill(10, func(_ int, m *adapters.Message) { m.Job = "rare" })
	var want []string
	q.fill(tasks, func(i int, m *adapters.Message) {
		if m.Payload = nil; i%(tasks/5) == 0 || i == tasks-1 {
			m.Job, m.Key, want = "rare", m.ID[:i%2], append(want, m.ID)
		} else if i%1000 == 1 {
			m.Job = "rarer"
		}
	})
	for _, query := range []adapters.Query{{Limit: 2}, {Limit: 100, Status: adapters.Waiting}, {Limit: 100, Order: adapters.Newest}} {
		query.Job = "rare"
		got := q.listAll(query)
		if query.Order == adapters.Newest {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v listed %v, want %v", query, got, want)
		}
	}
}

func TestVeryManyOverdueTasksCountAsWaiting(t *testing.T) {
	t.Parallel()
	const overdue = 12_000
	for _, later := range []int{600, 24_000} {
		for _, profiles := range [][]string{{"default"}, {"gpu"}, {"default", "gpu"}} {
			q := open(t, connect(t, sqlite.Adapter{}, newPath(t)), "q")
			q.fill(overdue+later, func(i int, m *adapters.Message) {
				m.Profile, m.Delay = profiles[i*len(profiles)/overdue%len(profiles)], time.Hour
				if i < overdue {
					m.Delay = time.Microsecond
				}
			})
			stats := q.stats()
			expect.Equal(t, "pending", stats.Counts[adapters.Pending], int64(later))
			expect.Equal(t, "whether that is an estimate", stats.Estimated, false)
			for _, profile := range profiles {
				expect.Equal(t, "waiting", stats.Profiles[profile][adapters.Waiting], int64(overdue/len(profiles)))
			}
		}
	}
}
