//go:build unix

package failures

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// slack is what a busy machine may add to a time that the product promises. It
	// is below the default lease and grace, so that waiting for either shows.
	slack = 15 * time.Second

	// clockSlack allows for a broker that keeps time in milliseconds.
	clockSlack = 5 * time.Millisecond
)

// testTimeout bounds the wait for what must happen.
var testTimeout = testapp.Scale(2*time.Minute, 20*time.Minute)

// site is one scenario's installation. The test itself pushes and inspects, with
// the configuration as it stands at its first call.
type site struct {
	*testing.T
	broker
	place  string // a server's address or a file
	dir    string
	queue  string
	config queuemanager.Config

	reader   *journalReader
	manager  *queuemanager.Manager
	launched int
}

func newSite(t *testing.T, b broker) *site {
	s := &site{T: t, broker: b, place: b.locate(t), dir: t.TempDir(), queue: "q" + rand.Text()[:8]}
	s.config = queuemanager.Config{URL: b.urlAt(s.place), Defaults: queuemanager.QueueConfig{Backoff: 50 * time.Millisecond}}
	file, err := testapp.OpenJournal[entry](journalPath(s.dir))
	s.must(err)
	t.Cleanup(func() { _ = file.Close() })
	s.reader = &journalReader{file: file, byKind: map[event]history{}}
	return s
}

func (s *site) onlyOn(schemes ...string) {
	if !slices.Contains(schemes, s.scheme) {
		s.Skip("does not apply to this broker")
	}
}

func (s *site) needsNetwork() { s.onlyOn("redis", "postgres", "beanstalk", "sqs") }

// useShortLease is for scenarios in which a lease must, or might, run out.
func (s *site) useShortLease() { s.config.Defaults.Lease = s.shortLease }

func (s *site) useStore() {
	if s.store != nil {
		s.config.Store = s.store(s.T)
	}
}

func (s *site) storeURL() string { return cmp.Or(s.config.Store, s.config.URL) }

func (s *site) proxy() *testserver.Proxy {
	s.needsNetwork()
	return testserver.NewProxy(s.T, s.place)
}

func (s *site) openGate(name string) { s.must(os.WriteFile(gatePath(s.dir, name), nil, 0o600)) }

// connect returns a manager in the test's own process.
func (s *site) connect(settings ...setting) *queuemanager.Manager {
	s.Helper()
	a := &app{Config: s.config}
	for _, set := range settings {
		set(a)
	}
	manager, err := queuemanager.New(a.Config, queuemanager.Options{Adapters: allAdapters(), Formats: allFormats()})
	s.must(err)
	s.Cleanup(func() { s.must(manager.Close()) })
	return manager
}

func (s *site) own() *queuemanager.Manager {
	if s.manager == nil {
		s.manager = s.connect()
	}
	return s.manager
}

func (s *site) backend(queue string) *slmq.Backend {
	s.Helper()
	backend, err := s.own().Resolve(queue)
	s.must(err)
	return backend
}

func (s *site) driver() adapters.Driver       { return s.backend(s.queue).Driver }
func (s *site) inspector() adapters.Inspector { return adapters.Inspect(s.driver()) }
func (s *site) handle() slmq.Queue            { return s.own().Pusher().Queue(s.queue) }

func (s *site) pushAll(tasks ...slmq.Task) []string {
	s.Helper()
	ids, err := s.handle().PushTasks(s.Context(), tasks...)
	s.must(err)
	return ids
}

func (s *site) push(o order, options ...slmq.Option) string {
	s.Helper()
	return s.pushAll(obey.Task(o, options...))[0]
}

func (s *site) pushMany(n int, o order, options ...slmq.Option) []string {
	s.Helper()
	return s.pushAll(slices.Repeat([]slmq.Task{obey.Task(o, options...)}, n)...)
}

func (s *site) status(id string) slmq.TaskInfo {
	s.Helper()
	task, err := s.handle().Status(s.Context(), id)
	s.must(err)
	return task
}

func (s *site) change(action adapters.Action, ids ...string) {
	s.Helper()
	s.must(s.inspector().Change(s.Context(), adapters.Change{Action: action}, ids)...)
}

// list returns the queue's tasks of one status, by ID.
func (s *site) list(status adapters.Status) map[string]adapters.Task {
	s.Helper()
	tasks := map[string]adapters.Task{}
	for query := (adapters.Query{Status: status, Limit: adapters.MaxPage}); ; {
		page, err := s.inspector().List(s.Context(), query)
		s.must(err)
		for _, task := range page.Tasks {
			tasks[task.ID] = task
		}
		if query.Cursor = page.Next; page.Next == "" {
			return tasks
		}
	}
}

// journal returns the entries of the given kinds so far.
func (s *site) journal(kinds ...event) history {
	s.Helper()
	entries, err := s.reader.read(kinds...)
	s.must(err)
	return entries
}

// await waits until each of the tasks has an entry of the kind.
func (s *site) await(kind event, ids ...string) {
	s.Helper()
	s.until(func() error {
		seen := s.journal(kind).tally()
		if missing := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return seen[id] > 0 }); len(missing) > 0 {
			return fmt.Errorf("%d of %d tasks have not %s, such as %s", len(missing), len(ids), kind, missing[0])
		}
		return nil
	})
}

// awaitRest waits until the queue holds only so many buried tasks, and returns them.
func (s *site) awaitRest(buried int) map[string]adapters.Task {
	s.Helper()
	s.awaitCounts(adapters.Counts{adapters.Failed: int64(buried)})
	if buried == 0 {
		return nil
	}
	tasks := s.list(adapters.Failed)
	expect.Equal(s, "the number of buried tasks that are listed", len(tasks), buried)
	return tasks
}

// awaitCounts waits for the counts of unfinished tasks; those left out are zero.
func (s *site) awaitCounts(want adapters.Counts) {
	s.Helper()
	s.until(func() error {
		stats, err := s.inspector().Stats(s.Context())
		s.must(err)
		for status, n := range stats.Counts {
			if status != adapters.Finished && n != want[status] {
				return fmt.Errorf("the counts are %v, want %v", stats.Counts, want)
			}
		}
		return nil
	})
}

// ranOnce checks that each task started once, as its first attempt.
func (s *site) ranOnce(ids ...string) {
	s.Helper()
	starts := s.journal(started)
	for _, id := range ids {
		if runs := starts.of(id); len(runs) != 1 || runs[0].Attempt != 1 {
			s.Errorf("want one run of %s, as its first attempt; got %+v", id, runs)
		}
	}
}

func (s *site) notBefore(what string, got, earliest time.Time) {
	s.Helper()
	if early := earliest.Sub(got); early > clockSlack {
		s.Errorf("%s came %v early", what, early)
	}
}

// until waits for check to return nil, asking less and less often.
func (s *site) until(check func() error) {
	s.Helper()
	deadline := time.Now().Add(testTimeout)
	for pause := 10 * time.Millisecond; ; pause = min(pause*5/4, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("after %v: %v", testTimeout, err)
		}
		time.Sleep(pause)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	s.until(func() error {
		if !holds() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

func (s *site) must(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

func atMost[N ~int | ~int64](s *site, what string, got, limit N) {
	s.Helper()
	if got > limit {
		s.Errorf("%s: got %v, want at most %v", what, got, limit)
	}
}
