package dashboard_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestTotalsSayWhatAnOutageHides(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	queues := map[string]queuemanager.QueueConfig{"mail": {}, "remote": {URL: "redis://" + proxy.Addr}}
	s, b := newSite(t, queuemanager.Config{URL: rig.SQLite(t), Queues: queues}, dashboard.Options{}), openTab(t)
	s.Push("mail", 1)
	s.Push("remote", 20)
	b.open(s.URL)
	expect.Equal(t, "waiting", b.text("#total-waiting"), "21")

	proxy.Refuse()
	b.await("#incomplete", "unreachable")
	expect.Equal(t, "waiting", b.text("#total-waiting"), "at least 1")
	expect.Equal(t, "failed", b.text("#total-failed"), "unknown")
	expect.Equal(t, "workers", b.text("#total-workers"), "workers unknown")
	b.shows(b.row("mail")+" [data-label=Waiting]", "1")
	b.fits("partial-overview")

	for page, want := range map[string]string{"workers": "The workers of remote are not known", "failures": "The failed tasks are not known"} {
		b.open(s.URL + page)
		b.await("main", want)
		expect.Equal(t, page+" claims that there are none", strings.Contains(b.text("main"), "No "), false)
		b.fits("partial-" + page)
	}

	b.open(s.URL)
	proxy.Resume()
	b.await("#total-waiting", "21")
	expect.Equal(t, "notes", b.count("#incomplete"), 0)
}

func TestWorkersWithoutAStoreAreUnknown(t *testing.T) {
	t.Parallel()
	s := newSite(t, queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr}, dashboard.Options{})
	b := openTab(t)
	s.Push("mail", 1)
	b.open(s.URL)
	expect.Equal(t, "workers", b.text("#total-workers"), "workers unknown")
	expect.Equal(t, "warnings", b.count("#queues .badge"), 0)
	b.open(s.URL + "workers")
	b.shows("main", "The workers are not known", "has no store")
}

func beanstalkdWithStore(t *testing.T, address string) *site {
	t.Helper()
	config := queuemanager.Config{URL: "beanstalk://" + address, Defaults: queuemanager.QueueConfig{Store: rig.SQLite(t)}}
	return newSite(t, config, dashboard.Options{})
}

func TestADrainedBeanstalkdQueueKeepsItsRow(t *testing.T) {
	t.Parallel()
	server := testserver.Beanstalkd(t)
	s, b := beanstalkdWithStore(t, server.Addr), openTab(t)
	s.Push("mail", 3)
	worker := s.work("mail")
	expect.Eventually(t, "the tasks have run", func() bool { return len(s.Outcomes()) == 3 })
	expect.NoError(t, worker.Shutdown(t.Context()), s.queue("mail").Pause(t.Context()))
	server.Restart() // as when its last client leaves, the empty tube is gone

	b.open(s.URL)
	b.await("#queues", "paused")
	b.await("#throughput", "3 succeeded")
	b.follow(b.row("mail") + " [value=resume]")
	b.shows("#notice", "Resumed the queue mail.")
}

func TestQueuesThatCannotAllBeListedAreMarked(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Beanstalkd(t).Addr)
	s, b := beanstalkdWithStore(t, proxy.Addr), openTab(t)
	expect.NoError(t, s.queue("mail").Pause(t.Context()))
	proxy.Refuse()
	b.open(s.URL)
	b.shows("main", "There may be more queues", "mail", "unreachable")
	expect.Equal(t, "waiting", b.text("#total-waiting"), "unknown")
}

// The broker's database does not exist yet, which is no error, while the store's is down, which is.
func TestAMissingDatabaseDoesNotHideThatAStoreIsDown(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	proxy.Refuse()
	config := queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Store: "redis://" + proxy.Addr}}
	inspectingSite(t, config).visit("", nil).expect(t, http.StatusServiceUnavailable, "unreachable")
}

func TestEveryChoiceOfQueuesSaysIfItMayLackSome(t *testing.T) {
	t.Parallel()
	notADatabase := filepath.Join(t.TempDir(), "spool.db")
	config := queuemanager.Config{URL: rig.SQLite(t)}
	newSite(t, config, dashboard.Options{}).Push("mail", 1)
	expect.NoError(t, os.WriteFile(notADatabase, bytes.Repeat([]byte("text"), 1000), 0o600))
	config.Defaults.Fallback = "sqlite:" + notADatabase

	s := inspectingSite(t, config)
	for _, page := range []string{"", "tasks", "failures", "jobs", "keys", "workers", "new-schedule"} {
		s.visit(page, nil).expect(t, http.StatusOK, "There may be more queues than these")
	}
	s.visit("tasks", nil).expect(t, http.StatusOK, "This page lacks some counts", "spool:")
}

func TestLabelsSayWhatHoldsTasksBack(t *testing.T) {
	t.Parallel()
	queues := map[string]queuemanager.QueueConfig{
		"video":  {Profiles: []string{"default"}},
		"api":    {Limit: &queuemanager.LimitConfig{Running: 1}},
		"remote": {URL: "redis://127.0.0.1:" + testserver.FreePort(t), Fallback: rig.SQLite(t)},
	}
	s, b := newSite(t, queuemanager.Config{URL: rig.SQLite(t), Queues: queues}, dashboard.Options{}), openTab(t)
	hold := slmq.Metadata("hold", "yes")
	publish := slmq.NewTask("publish", nil)
	s.push("video", slmq.NewTask("import", nil, slmq.Children(slmq.NewTask("encode", nil, hold, slmq.Attempts(4), slmq.Children(publish, publish)))))
	s.Push("video", 1, slmq.Profile("gpu"))
	s.Push("api", 5, hold)
	s.Push("remote", 3)
	s.work("video", "api")

	b.open(s.URL)
	b.await(b.row("video"), "no worker for gpu")
	b.await(b.row("video")+" [data-label=Success]", "1")
	b.await(b.row("video"), "2 pending on a parent or dependency")
	b.await(b.row("remote"), "3 in the spool")
	b.await(b.row("api"), "4 held by a limit")
	b.fits("labels")

	b.open(s.URL + "tasks?queue=video")
	b.await(b.row("encode")+" [data-label=Attempt]", "1 of 4")
	b.shows(b.row("publish"), "waits for its parent")
	b.fits("labels-list")
}

func TestASilentWorkerStandsOut(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.Push("mail", 1)
	backend, err := s.Resolve("mail")
	expect.NoError(t, err)
	// The records that workers would have left, so that the test need not wait for one to fall silent.
	for host, seen := range map[string]time.Time{"hung": time.Now().Add(-15 * time.Second), "well": time.Now().Add(time.Hour)} {
		record, err := json.Marshal(inspect.Worker{ID: host, Host: host, Started: time.Now(), Seen: seen, Concurrency: 1})
		expect.NoError(t, err)
		write := adapters.Write{Name: "worker:" + host, Value: append([]byte{1}, record...), Index: "presence:mail"}
		expect.NoError(t, backend.Store.Commit(t.Context(), []adapters.Txn{{Part: write.Index, Writes: []adapters.Write{write}}})...)
	}
	b.open(s.URL)
	b.shows("#queues", "1 silent worker")
	b.open(s.URL + "workers")
	b.shows(b.row("hung"), "silent")
	expect.Equal(t, "workers that stand out", b.count("tbody .badge"), 1)
	b.fits("silent")
}

func TestVeryManyOverdueTasksAmongVeryManyDelayedOnesAreEstimated(t *testing.T) {
	t.Parallel()
	const overdue, later = 40_000, 60_000
	for name, url := range map[string]string{"SQLite": rig.SQLite(t), "Postgres": testserver.PostgresURL(testserver.Postgres(t).Addr)} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, queuemanager.Config{URL: url}, dashboard.Options{})
			for n, delay := range map[int]time.Duration{overdue: time.Microsecond, later: time.Hour} {
				tasks := slices.Repeat([]slmq.Task{slmq.NewTask("job", nil, slmq.Delay(delay))}, n)
				_, err := s.Pusher().Queue("mail").PushTasks(t.Context(), tasks...)
				expect.NoError(t, err)
			}

			counts := s.stats("mail").Counts
			expect.Equal(t, "the sum", counts[adapters.Waiting]+counts[adapters.Pending], overdue+later)
			if off := counts[adapters.Waiting] - overdue; max(off, -off) > 10_000 {
				t.Errorf("%d tasks are waiting, want about %d", counts[adapters.Waiting], overdue)
			}
			for _, page := range []string{"", "tasks?queue=mail"} {
				s.request(page, nil).expect(t, http.StatusOK, "pending and waiting are estimates")
			}
		})
	}
}
