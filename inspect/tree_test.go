package inspect_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestTrees(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*trees){
		"PurgeStartsNoFollowUp":           purgeStartsNoFollowUp,
		"PurgeCountsWhatItDeletes":        purgeCountsWhatItDeletes,
		"PurgeSparesResultsThatAreNeeded": purgeSparesResultsThatAreNeeded,
		"PurgeSparesAFollowUpWithoutRoot": purgeSparesAFollowUpWithoutRoot,
		"RetryAllRetriesEachTaskOnce":     retryAllRetriesEachTaskOnce,
		"PurgeOfWaitingSparesWhatStarts":  purgeOfWaitingSparesWhatStarts,
		"SkipAllSkipsEachBuriedTask":      skipAllSkipsEachBuriedTask,
		"AnOutlineHasTheShapeOfItsTree":   anOutlineHasTheShapeOfItsTree,
		"AtIsKeptBelowAParent":            atIsKeptBelowAParent,
		"CountsAndProgressAreExact":       countsAndProgressAreExact,
	}
	for name, start := range map[string]func(*testing.T) string{
		"SQLite": func(*testing.T) string { return "" },
		"Redis":  func(t *testing.T) string { return "redis://" + testserver.Redis(t).Addr + "?prefix=" },
		"Cluster": func(t *testing.T) string {
			return "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true&prefix="
		},
		"Postgres": func(t *testing.T) string { return postgresURL(t) + "&schema=s" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			for name, test := range tests {
				t.Run(name, func(t *testing.T) {
					url := server + rand.Text()
					if server == "" {
						url = rig.SQLite(t)
					}
					test(openTrees(t, url))
				})
			}
		})
	}
}

// trees is the queues "q" and "other" of one store, with a record of the jobs that start.
// The payload of a task is its name.
type trees struct {
	*testing.T
	rig      *rig.Rig
	q, other *inspect.Queue

	mu     sync.Mutex
	starts map[string][]time.Time
}

func openTrees(t *testing.T, url string) *trees {
	return treesOf(t, queuemanager.Config{URL: url})
}

func treesOf(t *testing.T, config queuemanager.Config) *trees {
	r := rig.New(t, config, everyAdapter())
	return &trees{T: t, rig: r, q: queueOf(t, r, "q"), other: queueOf(t, r, "other"), starts: map[string][]time.Time{}}
}

func named(name string, options ...slmq.Option) slmq.Task {
	return slmq.NewTask("job", name, options...)
}

var here, elsewhere = slmq.InQueue("q"), slmq.InQueue("other")

func (s *trees) push(tasks ...slmq.Task) []string {
	s.Helper()
	ids, err := s.rig.Pusher().Queue("q").PushTasks(s.Context(), tasks...)
	expect.NoError(s.T, err)
	return ids
}

// work starts a worker on both queues, and returns what stops it.
func (s *trees) work(job slmq.JobFunc[string]) (stop func()) {
	worker := s.rig.Start(slmq.Handle(slmq.Define[string]("job"), slmq.JobFunc[string](func(ctx context.Context, name string) error {
		s.mu.Lock()
		s.starts[name] = append(s.starts[name], time.Now())
		s.mu.Unlock()
		return job(ctx, name)
	})), "q", "other")
	return func() { expect.NoError(s.T, worker.Shutdown(s.Context())) }
}

func succeed(context.Context, string) error { return nil }

// failBad buries the tasks whose names start with "bad".
func failBad(_ context.Context, name string) error {
	if strings.HasPrefix(name, "bad") {
		return slmq.Bury(errors.New("boom"))
	}
	return nil
}

func (s *trees) started() map[string][]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.starts)
}

// awaitCounts waits until a queue has these counts, and no other tasks.
func (s *trees) awaitCounts(q *inspect.Queue, want adapters.Counts) {
	s.Helper()
	var got adapters.Counts
	defer func() {
		if s.Failed() {
			s.Logf("the last counts of %s were %v", q.Name(), got)
		}
	}()
	expect.Eventually(s.T, fmt.Sprint(q.Name(), " has the counts ", want), func() bool {
		stats, err := q.Stats(s.Context())
		expect.NoError(s.T, err)
		got = stats.Counts
		return sameCounts(got, want)
	})
}

func sameCounts(a, b adapters.Counts) bool {
	return !slices.ContainsFunc(adapters.Statuses(), func(status adapters.Status) bool { return a[status] != b[status] })
}

func (s *trees) purge(status adapters.Status) inspect.Outcome {
	s.Helper()
	outcome, err := s.q.ChangeAll(s.Context(), deletion, inspect.Filter{Status: status}, nil)
	expect.NoError(s.T, err)
	return outcome
}

func (s *trees) task(id string) adapters.Task {
	s.Helper()
	task, err := s.q.Task(s.Context(), id)
	expect.NoError(s.T, err)
	return task
}

// There are more tasks than one page lists, or one change takes.
func purgeStartsNoFollowUp(s *trees) {
	const n = 200
	refund := slmq.OnFailed(named("refund", elsewhere))
	late := named("late", slmq.Delay(time.Hour), refund)
	s.push(slices.Repeat([]slmq.Task{named("root", refund, slmq.Children(late, late.With(elsewhere, slmq.Children(late.With(here)))))}, n)...)
	stop := s.work(succeed)
	s.awaitCounts(s.q, adapters.Counts{adapters.Success: n, adapters.Pending: 2 * n})

	expect.Equal(s.T, "deleted", s.changeAsPreviewed(deletion, inspect.Filter{}).Tasks, 4*n)
	s.awaitCounts(s.q, nil)
	s.awaitCounts(s.other, nil)
	stop()
	expect.Equal(s.T, "the jobs that started", fmt.Sprint(slices.Collect(maps.Keys(s.started()))), "[root]")
}

func skipAllSkipsEachBuriedTask(s *trees) {
	total := named("total", slmq.After("near", "far"))
	s.push(slmq.Graph(named("bad", slmq.Name("near")), named("bad", slmq.Name("far"), elsewhere), total), named("bad"))
	defer s.work(failBad)()
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 3, adapters.Pending: 1})
	s.awaitCounts(s.other, adapters.Counts{adapters.Failed: 1})
	expect.Equal(s.T, "outcome", changeAll(s.T, s.q, adapters.Skip, inspect.Filter{}, func() {}), inspect.Outcome{Changed: 3, Descendants: 1})
	s.awaitCounts(s.q, adapters.Counts{adapters.Finished: 4})
	expect.Equal(s.T, "the runs of the bad job", len(s.started()["bad"]), 3)
}

func purgeSparesResultsThatAreNeeded(s *trees) {
	later := slmq.Delay(time.Hour)
	s.push(
		slmq.Graph(named("invoice", slmq.Name("invoice")), named("total", slmq.After("invoice"), later)),
		named("root", slmq.Children(named("child"), named("bad", elsewhere))),
		named("root", slmq.Children(named("child")), slmq.OnFinished(named("report", later, elsewhere))),
		named("alone", slmq.OnEnded(named("report", later, elsewhere))),

		named("root", slmq.Children(named("child")), slmq.OnFinished(named("report")), slmq.OnFailed(named("refund"))),
		named("alone"),
	)
	stop := s.work(failBad)
	s.awaitCounts(s.q, adapters.Counts{adapters.Success: 1, adapters.Pending: 1, adapters.Failed: 1, adapters.Finished: 5 + 4})
	s.awaitCounts(s.other, adapters.Counts{adapters.Pending: 2, adapters.Failed: 1})
	stop()

	preview := s.changeAsPreviewed(deletion, inspect.Filter{Status: adapters.Finished})
	expect.Equal(s.T, "deleted and spared", []int{preview.Tasks, preview.Skipped}, []int{4, 5})
	s.awaitCounts(s.q, adapters.Counts{adapters.Success: 1, adapters.Pending: 1, adapters.Failed: 1, adapters.Finished: 5})
}

func purgeSparesAFollowUpWithoutRoot(s *trees) {
	s.push(named("bad", slmq.OnFailed(named("refund", slmq.Children(named("early"), named("late", slmq.Delay(time.Hour)))))))
	stop := s.work(failBad)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 1, adapters.Success: 1, adapters.Finished: 1, adapters.Pending: 1})
	stop()
	expect.Equal(s.T, "the purge of the root", s.purge(adapters.Failed), inspect.Outcome{Changed: 1})
	expect.Equal(s.T, "the purge of the history", s.purge(adapters.Finished), inspect.Outcome{Skipped: 1})
}

func purgeCountsWhatItDeletes(s *trees) {
	s.push(
		named("root", slmq.Children(named("good"), named("bad", elsewhere, slmq.Children(named("never", here))), named("bad"))),
		named("root", slmq.Children(named("good"), named("good", elsewhere))),
		named("bad"),
	)
	stop := s.work(failBad)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 3, adapters.Finished: 3, adapters.Pending: 1})
	s.awaitCounts(s.other, adapters.Counts{adapters.Failed: 1, adapters.Finished: 1})
	stop()
	expect.Equal(s.T, "the failed tasks and their descendants", s.purge(adapters.Failed), inspect.Outcome{Changed: 6, Descendants: 3})
	expect.Equal(s.T, "the rest", s.purge(""), inspect.Outcome{Changed: 3, Descendants: 1})
	s.awaitCounts(s.q, nil)
	s.awaitCounts(s.other, nil)
}

// The children fail again while the retry goes on, and are selected both by themselves and through their roots.
func retryAllRetriesEachTaskOnce(s *trees) {
	const roots, children = 18, 40
	for root := range roots {
		tasks := make([]slmq.Task, children)
		for i := range tasks {
			tasks[i] = named(fmt.Sprint("bad ", root, " ", i), slmq.InQueue([]string{"q", "q", "q", "other"}[i%4]))
		}
		s.push(named("root", slmq.Children(tasks...)))
	}
	stop := s.work(failBad)
	allHaveFailed := func() {
		s.awaitCounts(s.q, adapters.Counts{adapters.Failed: roots + roots*children*3/4})
		s.awaitCounts(s.other, adapters.Counts{adapters.Failed: roots * children / 4})
	}
	allHaveFailed()
	outcome, err := s.q.ChangeAll(s.Context(), adapters.Change{Action: adapters.Retry}, inspect.Filter{}, func(inspect.Outcome) { allHaveFailed() })
	expect.NoError(s.T, err)
	expect.Equal(s.T, "outcome", outcome, inspect.Outcome{Changed: roots * children, Descendants: roots * children / 4})
	allHaveFailed()
	stop()

	again := 0
	for name, starts := range s.started() {
		if name != "root" && len(starts) == 2 {
			again++
		}
	}
	expect.Equal(s.T, "the children that ran twice", again, roots*children)
}

// The worker takes the newest tasks first, and so meets the purge head on.
func purgeOfWaitingSparesWhatStarts(s *trees) {
	const rounds, n = 2, 600
	stop, deleted := s.work(succeed), 0
	for round := range rounds {
		tasks := make([]slmq.Task, n)
		for i := range tasks {
			tasks[i] = named(fmt.Sprint(round, " ", i), slmq.Priority(i))
		}
		s.push(tasks...)
		deleted += s.purge(adapters.Waiting).Changed
	}
	s.awaitCounts(s.q, adapters.Counts{adapters.Finished: int64(rounds*n - deleted)})
	stop()
	expect.Equal(s.T, "the tasks that started or were deleted", len(s.started())+deleted, rounds*n)
}

func atIsKeptBelowAParent(s *trees) {
	soon, far := time.Now().Add(300*time.Millisecond), time.Now().Add(time.Hour).Truncate(time.Second)
	withTimes := func(at time.Time) slmq.Task {
		child := named("timed", slmq.At(at), elsewhere)
		return named("root", slmq.Children(child, named("parent", slmq.OnFinished(child)), named("bad", slmq.OnFailed(child))))
	}
	file := strings.ReplaceAll(`{"job": "job", "payload": "root", "children": [TIMED, {"job": "job", "payload": "parent", "on-finished": TIMED}]}`,
		"TIMED", `{"job": "job", "payload": "timed", "queue": "other", "at": "`+far.Format(time.RFC3339)+`"}`)
	for entry, err := range taskfile.Read(strings.NewReader(file)) {
		expect.NoError(s.T, err)
		s.push(entry.Task)
	}
	s.push(withTimes(far), withTimes(soon), withTimes(time.Now().Add(-time.Hour)), named("adder"))
	s.push(named("root", slmq.At(soon), slmq.Children(named("second", slmq.At(soon.Add(-time.Millisecond))))))

	s.work(func(ctx context.Context, name string) error {
		if name == "adder" {
			return slmq.Current(ctx).AddChildren(ctx, named("timed", slmq.At(far), elsewhere))
		}
		return failBad(ctx, name)
	})
	s.awaitCounts(s.other, adapters.Counts{adapters.Pending: 6, adapters.Finished: 6})
	expect.Eventually(s.T, "every parent has ended", func() bool {
		return count(s.T, s.q, adapters.Finished) == 6 && count(s.T, s.q, adapters.Failed) == 6 && count(s.T, s.q, adapters.Success) == 2
	})
	for task, err := range s.other.All(s.Context(), inspect.Filter{Status: adapters.Pending}, inspect.Oldest) {
		expect.NoError(s.T, err)
		expect.Equal(s.T, "the due time of "+task.ID, task.DueAt.UTC(), far.UTC())
	}
	starts := s.started()["timed"]
	slices.SortFunc(starts, time.Time.Compare)
	expect.Equal(s.T, "a task started before its time", starts[3].Before(soon.Add(-time.Millisecond)), false)
}

func countsAndProgressAreExact(s *trees) {
	const depth = 9
	gpu := slmq.Profile("gpu")
	chain := named("held", slmq.Delay(time.Hour), gpu)
	for range depth {
		chain = named("link", slmq.Children(named("leaf", gpu), chain))
	}
	root := s.push(named("root", slmq.Children(chain, named("bad", gpu), named("leaf", elsewhere))))[0]
	s.work(failBad)
	s.awaitCounts(s.q, adapters.Counts{adapters.Failed: 2, adapters.Success: depth, adapters.Finished: depth, adapters.Pending: 1})
	s.awaitCounts(s.other, adapters.Counts{adapters.Finished: 1})

	stats, err := s.q.Stats(s.Context())
	expect.NoError(s.T, err)
	for profile, want := range map[string]adapters.Counts{
		adapters.DefaultProfile: {adapters.Failed: 1, adapters.Success: depth},
		"gpu":                   {adapters.Failed: 1, adapters.Finished: depth, adapters.Pending: 1},
	} {
		if got := stats.Profiles[profile]; len(got) != len(adapters.Statuses()) || !sameCounts(got, want) {
			s.Errorf("the counts of %s: got %v, want %v", profile, got, want)
		}
	}
	expect.Equal(s.T, "an inner task's progress", s.task(root+".1").Progress, float64(2*depth)/(2*depth+1))
	expect.Eventually(s.T, "the root has its progress", func() bool { return s.task(root).Progress == float64(2*depth+2)/(2*depth+4) })
}
