package schedules_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// at returns a time, such as 01:30, of the day on which these tests play.
func at(clock string) time.Time {
	t, _ := time.Parse(time.DateTime, "2027-01-02 "+clock+":00")
	return t
}

// site is a store that applications share, with a note of each tick that has run.
type site struct {
	t      *testing.T
	config queuemanager.Config
	task   slmq.Task

	mu  sync.Mutex
	ran []string
}

func newSite(t *testing.T, options ...slmq.Option) *site {
	return &site{t: t, config: queuemanager.Config{URL: rig.SQLite(t)}, task: slmq.NewTask("job", 1, options...)}
}

// app is a process with the hourly schedule "cleanup" on one queue.
type app struct {
	*rig.Rig
	site  *site
	queue string
}

// open returns an application whose store's clock starts at the given time.
func (s *site) open(queue, clock string, strategies ...events.Strategy) *app {
	ahead := time.Until(at(clock))
	now := func() time.Time { return time.Now().Add(ahead) }
	return &app{site: s, queue: queue, Rig: rig.New(s.t, s.config, queuemanager.Options{
		Adapters:   []adapters.Adapter{sqlite.Adapter{Clock: now}, beanstalk.Adapter{}},
		Schedules:  []schedules.Schedule{{Name: "cleanup", Cron: "@hourly", Queue: queue, Task: s.task}},
		Strategies: strategies,
	})}
}

func (a *app) start() *slmq.Worker {
	return a.Start(rig.Job(func(ctx context.Context, _ int) error {
		tick, _ := schedules.Tick(ctx)
		a.site.mu.Lock()
		defer a.site.mu.Unlock()
		a.site.ran = append(a.site.ran, a.queue+" "+tick.Format("15:04"))
		return nil
	}), a.queue)
}

// awaitTick waits until a tick is recorded, and returns its task's id.
func (a *app) awaitTick(clock string) (id string) {
	t := a.site.t
	t.Helper()
	scheduler, err := a.Schedules()
	expect.NoError(t, err)
	expect.Eventually(t, "the tick of "+clock+" is recorded", func() bool {
		states, err := scheduler.States(t.Context())
		expect.NoError(t, err)
		id = states[0].TaskID
		return states[0].Last.Equal(at(clock))
	})
	return id
}

// workUntil runs a worker until a tick is recorded, and whatever is due has run.
func (a *app) workUntil(clock string) (id string) {
	t := a.site.t
	t.Helper()
	worker := a.start()
	id = a.awaitTick(clock)
	a.awaitEmpty()
	expect.NoError(t, worker.Shutdown(t.Context()))
	return id
}

func (a *app) awaitEmpty() {
	t := a.site.t
	t.Helper()
	expect.Eventually(t, "the queue is empty", func() bool {
		stats, err := adapters.Inspect(a.Driver(a.queue)).Stats(t.Context())
		expect.NoError(t, err)
		return stats.Counts[adapters.Waiting]+stats.Counts[adapters.Running] == 0
	})
}

// recordAsFirstRelease stores the schedule's last tick as the first release did.
func (s *site) recordAsFirstRelease(clock string) {
	backend, err := s.open("q", clock).Resolve("q")
	expect.NoError(s.t, err)
	value := fmt.Appendf(nil, `{"v":1,"spec":"@hourly","after":%[1]q,"last":%[1]q,"task":"old"}`, at(clock).Format(time.RFC3339))
	txn := adapters.Txn{Part: "schedule:cleanup", Writes: []adapters.Write{{Name: "state", Value: value}}}
	expect.NoError(s.t, batch.First(backend.Store.Commit(s.t.Context(), []adapters.Txn{txn})))
}

func (s *site) expectRuns(want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.ran, want) {
		s.t.Errorf("these ticks ran: %q, want %q", s.ran, want)
	}
}

func TestSchedulesOfOneNameOnTwoQueuesBothTick(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.recordAsFirstRelease("00:00")
	for _, hour := range []string{"01", "02"} {
		s.open("shop", hour+":30").workUntil(hour + ":00")
		s.open("blog", hour+":30").workUntil(hour + ":00")
	}
	s.expectRuns("shop 01:00", "blog 01:00", "shop 02:00", "blog 02:00")
}

func TestAnUpgradeNeitherRepeatsNorLosesATick(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.recordAsFirstRelease("01:00")
	if id := s.open("q", "01:30").workUntil("01:00"); id != "old" {
		t.Errorf("the last task is %q", id)
	}

	// A worker of the first release has pushed the next tick, and has died before recording it.
	key := fmt.Sprint("schedule cleanup at ", at("02:00").UnixMilli())
	task := s.task.With(slmq.UniqueFor(key, time.Hour), slmq.Metadata("slmq.tick", at("02:00").Format(time.RFC3339)))
	pushed, err := s.open("q", "02:00").Pusher().Queue("q").PushTask(t.Context(), task)
	expect.NoError(t, err)
	duplicates := make(chan error, 1)
	worker := s.open("q", "02:30", onPushed(func(_ context.Context, e *events.Pushed) { duplicates <- e.Err })).start()
	duplicate, ok := errors.AsType[*adapters.DuplicateError](<-duplicates)
	if !ok || duplicate.ID != pushed {
		t.Errorf("the tick was pushed again: %v", duplicate)
	}
	s.open("q", "02:30").awaitEmpty()
	expect.NoError(t, worker.Shutdown(t.Context()))

	s.open("q", "03:30").workUntil("03:00")
	s.expectRuns("q 02:00", "q 03:00")
}

func onPushed(listener func(context.Context, *events.Pushed)) events.Strategy {
	return events.NewStrategy("on-pushed", func(bus *events.Bus) { bus.Pushed.On(listener) })
}

// onEachBroker runs a test whose schedule has a unique task, and has last ticked at midnight.
func onEachBroker(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, broker := range []string{"sqlite", "beanstalkd"} {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, slmq.Unique("cleanup"))
			if broker == "beanstalkd" {
				s.config.Store, s.config.URL = s.config.URL, "beanstalk://"+testserver.Beanstalkd(t).Addr
			}
			s.recordAsFirstRelease("00:00")
			test(t, s)
		})
	}
}

func TestATicksTaskKeepsItsOwnUniqueKey(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *site) {
		// While another task holds the key, a tick adds nothing.
		a := s.open("q", "01:30")
		holder, err := a.Pusher().Queue("q").PushTask(t.Context(), s.task.With(slmq.Delay(10*time.Hour)))
		expect.NoError(t, err)
		if id := a.workUntil("01:00"); id != holder {
			t.Errorf("the tick's task is %s, and not the key's holder %s", id, holder)
		}
		deletion := adapters.Change{Action: adapters.Delete}
		expect.NoError(t, batch.First(adapters.Inspect(a.Driver("q")).Change(t.Context(), deletion, []string{holder})))

		// The tick's task holds the key in its turn. This worker's queue is another, so it waits.
		a = s.open("q", "02:30")
		worker := a.Start(rig.Job(func(context.Context, int) error { return nil }), "other")
		ticked := a.awaitTick("02:00")
		expect.NoError(t, worker.Shutdown(t.Context()))
		id, err := a.Pusher().Queue("q").PushTask(t.Context(), s.task)
		if id != ticked || !errors.Is(err, slmq.ErrDuplicate) {
			t.Errorf("a push beside the tick's task %s gave %s, %v", ticked, id, err)
		}

		s.open("q", "02:40").workUntil("02:00")
		s.expectRuns("q 02:00")
	})
}

func TestATickOfAUniqueTaskIsPushedOnceAcrossACrash(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *site) {
		// This worker never records the tick. The task runs meanwhile, and so frees its key.
		pushed := make(chan string)
		a := s.open("q", "01:30", onPushed(func(ctx context.Context, e *events.Pushed) {
			pushed <- e.ID
			<-ctx.Done()
		}))
		worker := a.start()
		id := <-pushed
		_, err := a.Pusher().Queue("q").Wait(t.Context(), id)
		expect.NoError(t, err)
		expect.NoError(t, worker.Shutdown(t.Context()))

		s.open("q", "01:40").start()
		s.open("q", "01:40").start()
		if recorded := s.open("q", "01:40").workUntil("01:00"); recorded != id {
			t.Errorf("the tick's task is %s, and was %s", recorded, id)
		}
		s.expectRuns("q 01:00")
	})
}

func TestWorkersWithDifferentTimesMissNoTickAndDoubleNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onSQLite(t))
	before, after := hourly("report"), hourly("report")
	before.Every, after.Every = 20*time.Minute, 30*time.Minute
	old := w.open(before)
	old.tick()
	old.tickAfter(30 * time.Minute)

	deployed := w.open(after) // at 00:35, so its tick of 00:30 is not made up
	for range 9 {
		deployed.tick()
		old.tick()
		w.advance(10 * time.Minute)
	}
	w.expectTicks("report 20", "report 40", "report 60", "report 80", "report 90", "report 100")
}

func TestALostRecordRepeatsNoTick(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onSQLite(t))
	p := w.open(hourly("report"))
	p.tick()
	p.tickAfter(time.Hour)
	w.advance(20 * time.Minute)
	lose := adapters.Txn{Part: "schedule:report", Writes: []adapters.Write{{Name: "queue:a", Expect: adapters.AnyVersion, Delete: true}}}
	expect.NoError(t, p.store().Commit(t.Context(), []adapters.Txn{lose})...)
	p.tick()
	p.tick()
	expect.Equal(t, "the last tick that is known", p.state("report").Last, time.Time{})
	p.tickAfter(40 * time.Minute)
	w.expectTicks("report 60", "report 120")
}
