package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/presence"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestTheJobsPageFollowsTheRunsOfAPeriod(t *testing.T) {
	t.Parallel()
	b := newTab(t, startBrowser(t))
	s := newSite(t, queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{
		"mail": {}, "storeless": {URL: "memory:"},
	}}, dashboard.Options{})
	for i := range 8 {
		s.push("mail", slmq.NewTask("send-<b>email", i, slmq.Attempts(1)))
	}
	s.push("mail", slmq.NewTask("render-invoice", 1))
	b.open(s.URL + "jobs")
	b.shows("main", "Jobs of mail", "No job was reported", "Runs that ended from")

	job := slmq.JobFunc[int](func(_ context.Context, n int) error {
		time.Sleep(time.Duration(n) * 5 * time.Millisecond)
		if n == 2 || n == 3 {
			return errors.New("the mailbox is full")
		}
		return nil
	})
	worker, err := s.Worker([]slmq.Handler{
		slmq.Handle(slmq.Define[int]("send-<b>email"), job), slmq.Handle(slmq.Define[int]("render-invoice"), job),
	}, "mail")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(t.Context()))
	s.awaitCount("mail", adapters.Finished, 7)
	b.await("tbody", "send-<b>email\t8\t2\t25.0%")
	expect.NoError(t, worker.Shutdown(t.Context()))

	b.follow(`.segments a[href*="24h"]`)
	b.shows("#period", ":00 to ") // a day starts on the hour
	b.shows("tbody", "send-<b>email\t8\t2\t25.0%", "render-invoice\t1\t0\t0%")
	expect.Equal(t, "the times", b.count("tbody tr:first-child td:not(.third):not(.muted)"), 4)
	b.fits("jobs")

	b.open(s.URL + "jobs?queue=storeless")
	b.shows("main", "The runs are not known")
}

func TestTheJobsPageSaysWhatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}})
	backend, err := s.Resolve("mail")
	expect.NoError(t, err)
	// A worker of the first release has counted some runs.
	older := adapters.Write{Name: fmt.Sprint("hour:", time.Now().Unix()/3600), Value: []byte("\x01" + `[{"succeeded":5,"failed":1}]`)}
	expect.NoError(t, backend.Store.Commit(t.Context(), []adapters.Txn{{Part: "presence:mail", Writes: []adapters.Write{older}}})...)

	bus, onPanic := &events.Bus{}, func(value any) { t.Error(value) }
	presence.Strategy(map[string]presence.Queue{"mail": {Store: backend.Store}}, zap.NewNop()).Attach(bus)
	for i := range 10_000 {
		task := events.Task{Job: "fast", Queue: "mail"}
		end := &events.JobProcessed{Task: task, Status: events.JobStatusSuccess, Duration: 100 * time.Millisecond}
		if i == 0 { // the broker tells of one wait only
			end.Waited, end.Status = time.Minute, events.JobStatusFailure
		}
		bus.JobProcessed.Emit(t.Context(), end, onPanic)
	}
	unfit := events.Task{Job: strings.Repeat("x", 1000), Queue: "mail"}
	bus.JobProcessed.Emit(t.Context(), &events.JobProcessed{Task: unfit, Status: events.JobStatusFailure, Unrun: true}, onPanic)
	ctx, stop := context.WithCancel(t.Context())
	bus.Bootstrap.Emit(ctx, &events.Bootstrap{}, onPanic)
	expect.Eventually(t, "the worker has reported", func() bool { return len(s.stats("mail").Workers) > 0 })
	stop()
	bus.Finish.Emit(t.Context(), &events.Finish{}, onPanic)

	page := s.request("jobs?period=6h", nil)
	page.expect(t, http.StatusOK, "5 that succeeded and 1 that failed", ">10,000<", "&lt;0.1%", ">102 ms<", "Other jobs", ">100%<")
	expect.Equal(t, "the unknown times", strings.Count(page.Text, ">unknown<"), 3)
	s.request("jobs?queue=other", nil).expect(t, http.StatusNotFound)
}
