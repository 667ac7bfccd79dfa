package schedules_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func newProcess(t *testing.T, configured ...schedules.Schedule) (*world, *process) {
	t.Parallel()
	w := newWorld(t, onSQLite(t))
	return w, w.open(configured...)
}

func succeed(context.Context, int) error { return nil }

func (p *process) change(action adapters.Action, id string) {
	p.w.t.Helper()
	expect.NoError(p.w.t, adapters.Inspect(p.Driver("a")).Change(p.w.t.Context(), adapters.Change{Action: action}, []string{id})...)
}

func TestAWorkerTicksWhatAnotherProcessStores(t *testing.T) {
	t.Parallel()
	config := onSQLite(t)
	worker, admin := rig.New(t, config, queuemanager.Options{}), rig.New(t, config, queuemanager.Options{})
	worker.Start(rig.Job(succeed), "a")
	scheduler, err := admin.Schedules()
	expect.NoError(t, err)
	schedule := hourly("s")
	schedule.Every = 100 * time.Millisecond
	expect.NoError(t, scheduler.Put(t.Context(), schedule))
	expect.Eventually(t, "three ticks have run", func() bool { return len(worker.Outcomes()) >= 3 })
}

func TestAWorkerTicksOnlyTheStoredSchedulesOfItsQueues(t *testing.T) {
	w, p := newProcess(t)
	other := hourly("other")
	other.Queue = "b"
	p.put(hourly("own"), other)
	w.advance(time.Hour)
	worker := p.Start(rig.Job(succeed), "a")
	expect.Eventually(t, "the tick has run", func() bool { return len(p.Outcomes()) == 1 })
	expect.NoError(t, worker.Shutdown(t.Context()))
	w.expectTicks("own 60")
}

func TestAStoredTaskKeepsItsOptionsAndItsTree(t *testing.T) {
	w, p := newProcess(t)
	p.put(hourly("s", slmq.Priority(7), slmq.Key("acme"), slmq.Group("g"), slmq.Attempts(3),
		slmq.Children(slmq.NewTask("job", 2, slmq.InQueue("b"))), slmq.OnFinished(slmq.NewTask("job", 3))))

	// What was read can be put again, with other times.
	schedule := p.state("s").Schedule
	schedule.Every, schedule.Cron, schedule.Zone = 0, "0 * * * *", "Asia/Kolkata"
	p.put(schedule)
	w.open().tickAfter(time.Hour)
	w.expectTicks("s 30")

	root, err := p.Pusher().Queue("a").Status(t.Context(), p.state("s").TaskID)
	expect.NoError(t, err)
	expect.Equal(t, "the root", []any{root.Priority, root.Key, root.Group, root.MaxAttempts}, []any{int32(7), "acme", "g", 3})
	ran := make(chan int, 3)
	p.Start(rig.Job(func(_ context.Context, n int) error {
		ran <- n
		return nil
	}), "a", "b")
	expect.Equal(t, "what ran", []int{<-ran, <-ran, <-ran}, []int{1, 2, 3})

	schedule.Task = schedule.Task.With(slmq.Priority(1))
	expect.ErrorContains(t, p.Put(t.Context(), schedule), "make it anew")
}

func TestAStoredGraphRunsInOrderAndEachOfItsJobsHasTheTick(t *testing.T) {
	w, p := newProcess(t)
	schedule := hourly("s")
	schedule.Task = slmq.Graph(
		slmq.NewTask("job", 2, slmq.After("first"), slmq.Priority(9)),
		slmq.NewTask("job", 1, slmq.Name("first"), slmq.RetryFor(time.Hour)),
	).With(slmq.OnEnded(slmq.NewTask("job", 3)))
	p.put(schedule)
	p.tickAfter(time.Hour)

	ran := make(chan string, 3)
	p.Start(rig.Job(func(ctx context.Context, n int) error {
		tick, _ := schedules.Tick(ctx)
		ran <- fmt.Sprint(n, " at ", tick.Sub(w.midnight))
		return nil
	}), "a")
	expect.Equal(t, "what ran", []string{<-ran, <-ran, <-ran}, []string{"1 at 1h0m0s", "2 at 1h0m0s", "3 at 1h0m0s"})
}

func TestADebouncedTicksTaskReplacesTheOneThatWaits(t *testing.T) {
	_, p := newProcess(t)
	p.put(hourly("s", slmq.Debounce("key", time.Hour)))
	p.tickAfter(time.Hour)
	first := p.state("s")
	p.tickAfter(time.Hour)
	second := p.state("s")
	expect.Equal(t, "the second tick", []any{second.TaskID, second.Last, second.Error}, []any{first.TaskID, first.Next, ""})
}

func TestBadSchedulesAreRefusedAndNoneIsStored(t *testing.T) {
	_, p := newProcess(t, hourly("configured"))
	later := slmq.At(time.Now().Add(time.Hour))
	for want, spoil := range map[string]func(*schedules.Schedule){
		"needs a name":          func(s *schedules.Schedule) { s.Name = "a\nb" },
		"at most 150 bytes":     func(s *schedules.Schedule) { s.Name = strings.Repeat("n", 151) },
		"two schedules":         func(s *schedules.Schedule) { s.Name = "good" },
		"the configuration has": func(s *schedules.Schedule) { s.Name = "configured" },
		"either":                func(s *schedules.Schedule) { s.Cron = "@daily" },
		"shorter than":          func(s *schedules.Schedule) { s.Every = time.Millisecond },
		"longer than":           func(s *schedules.Schedule) { s.Every = 1 << 62 },
		"unknown zone":          func(s *schedules.Schedule) { s.Every, s.Cron, s.Zone = 0, "@daily", "Mars/Base" },
		"limit of 1000 bytes":   func(s *schedules.Schedule) { s.Every, s.Cron = 0, strings.Repeat("1,", 1000) },
		"unknown overlap":       func(s *schedules.Schedule) { s.Overlap = "wait" },
		"needs a queue":         func(s *schedules.Schedule) { s.Queue = "" },
		"job name is empty":     func(s *schedules.Schedule) { s.Task = slmq.Task{} },
		"the limit is 65536":    func(s *schedules.Schedule) { s.Task = slmq.NewTask("job", make([]byte, 1<<16)) },
		"cannot use At":         func(s *schedules.Schedule) { s.Task = s.Task.With(later) },
		"use Delay":             func(s *schedules.Schedule) { s.Task = s.Task.With(slmq.OnFailed(s.Task.With(later))) },
	} {
		bad := hourly("bad")
		spoil(&bad)
		err := p.Put(t.Context(), hourly("good"), bad)
		expect.ErrorIs(t, err, schedules.ErrInvalid)
		expect.ErrorContains(t, err, want)
	}
	_, err := p.Get(t.Context(), "good")
	expect.ErrorIs(t, err, slmq.ErrNotFound)
}

func TestATickIsNotRepeatedAfterACrashEvenIfItsTaskIsGone(t *testing.T) {
	w, p := newProcess(t)
	p.put(hourly("s"))
	w.advance(time.Hour)
	p.crashAt(recording)
	for id := range w.pushed {
		p.change(adapters.Delete, id)
	}
	p.tickAfter(time.Minute)
	stats, err := adapters.Inspect(p.Driver("a")).Stats(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "waiting tasks", stats.Counts[adapters.Waiting], 0)
	expect.Equal(t, "the last tick", p.state("s").Last, w.midnight.Add(time.Hour))
}

func TestAPutAfterACrashNeitherDoublesNorLosesTheTick(t *testing.T) {
	for name, commit := range map[string]int{"claiming": claiming, "recording": recording} {
		t.Run(name, func(t *testing.T) {
			w, p := newProcess(t)
			schedule := hourly("s")
			p.put(schedule)
			w.advance(time.Hour)
			p.crashAt(commit)
			schedule.Every, schedule.Queue = 2*time.Hour, "b"
			p.put(schedule)
			p.tickAfter(time.Minute)
			p.tickAfter(time.Hour)
			w.expectTicks("s 60", "s 120")

			var waiting int64
			for _, queue := range []string{"a", "b"} {
				stats, err := adapters.Inspect(p.Driver(queue)).Stats(t.Context())
				expect.NoError(t, err)
				waiting += stats.Counts[adapters.Waiting]
			}
			expect.Equal(t, "waiting tasks", waiting, 2)
		})
	}
}

func TestAChangeInTheMiddleOfATickHolds(t *testing.T) {
	for name, change := range map[string]func(*schedules.Scheduler, context.Context, string) error{
		"pause": (*schedules.Scheduler).Pause, "remove": (*schedules.Scheduler).Remove,
	} {
		for commit, want := range map[int][]string{claiming: nil, recording: {"s 60"}} {
			t.Run(name, func(t *testing.T) {
				w, p := newProcess(t)
				p.put(hourly("s"))
				w.atCommit(commit, func(apply func() []error) []error {
					expect.NoError(t, change(p.Scheduler, t.Context(), "s"))
					return apply()
				})
				p.tickAfter(time.Hour)
				p.tickAfter(time.Hour)
				w.expectTicks(want...)
				if state, err := p.Get(t.Context(), "s"); name == "remove" {
					expect.ErrorIs(t, err, slmq.ErrNotFound)
				} else {
					expect.Equal(t, "paused, and has a task", []bool{state.Paused, state.TaskID != ""}, []bool{true, want != nil})
				}
			})
		}
	}
}

// onBothKinds runs a test on a configured and on a stored schedule.
func onBothKinds(t *testing.T, schedule schedules.Schedule, test func(*testing.T, *world, *process)) {
	t.Run("configured", func(t *testing.T) {
		w, p := newProcess(t, schedule)
		p.tick()
		test(t, w, p)
	})
	t.Run("stored", func(t *testing.T) {
		w, p := newProcess(t)
		p.put(schedule)
		test(t, w, p)
	})
}

func TestPauseResumeAndRun(t *testing.T) {
	onBothKinds(t, hourly("s"), func(t *testing.T, w *world, p *process) {
		expect.NoError(t, p.Pause(t.Context(), "s"))
		p.tickAfter(2 * time.Hour)
		id, err := p.Run(t.Context(), "s")
		expect.NoError(t, err)
		state := p.state("s")
		expect.Equal(t, "the state", []any{state.Paused, state.TaskID, state.Next}, []any{true, id, time.Time{}})
		ran := w.pushed[id]

		w.advance(time.Hour)
		expect.NoError(t, p.Resume(t.Context(), "s"))
		p.tick()
		w.expectTicks(ran)
		w.advance(time.Hour)
		expect.NoError(t, p.Resume(t.Context(), "s")) // it is not paused, so its tick stays due
		p.tick()
		w.expectTicks(ran, "s 240")
	})
}

func skipping(name string, options ...slmq.Option) schedules.Schedule {
	schedule := hourly(name, options...)
	schedule.Overlap = schedules.OverlapSkip
	return schedule
}

func TestOverlapSkipWaitsForTheWholeTree(t *testing.T) {
	children := slmq.Children(slmq.NewTask("job", 2), slmq.NewTask("job", 3, slmq.InQueue("b")))
	for outcome, failure := range map[string]error{"finished": nil, "failed": slmq.Bury(errors.New("declined"))} {
		t.Run(outcome, func(t *testing.T) {
			onBothKinds(t, skipping("s", children), func(t *testing.T, w *world, p *process) {
				work := func(queue string, runs int) {
					worker := p.Start(rig.Job(func(_ context.Context, n int) error {
						if n == 2 {
							return failure
						}
						return nil
					}), queue)
					expect.Eventually(t, "the tasks have run", func() bool { return len(p.Outcomes()) == runs })
					expect.NoError(t, worker.Shutdown(t.Context()))
				}
				p.tickAfter(time.Hour)
				work("a", 2)

				p.tickAfter(time.Hour) // the child on the other queue is yet to run
				state := p.state("s")
				expect.Equal(t, "the skipped tick", state.Skipped, w.midnight.Add(2*time.Hour))
				id, err := p.Run(t.Context(), "s")
				expect.ErrorIs(t, err, slmq.ErrDuplicate)
				expect.Equal(t, "the task in the way", id, state.TaskID)

				work("b", 3)
				p.tick()
				p.tickAfter(time.Hour)
				w.expectTicks("s 60", "s 180")
			})
		})
	}
}

func TestOverlapSkipGoesOnAfterAChildThatAJobAddedHasFailed(t *testing.T) {
	w, p := newProcess(t)
	p.put(skipping("s"))
	p.tickAfter(time.Hour)
	worker := p.Start(rig.Job(func(ctx context.Context, n int) error {
		if n > 1 {
			return slmq.Bury(errors.New("declined"))
		}
		return slmq.Current(ctx).AddChildren(ctx, slmq.NewTask("job", 2, slmq.Name("bill")), slmq.NewTask("job", 3, slmq.After("bill")))
	}), "a")
	expect.Eventually(t, "the child has failed", func() bool { return len(p.Outcomes()) == 2 })
	expect.NoError(t, worker.Shutdown(t.Context()))
	p.tickAfter(time.Hour)
	w.expectTicks("s 60", "s 120")
}

func TestOverlapSkipSeesATaskThatWasRunOrNotRecorded(t *testing.T) {
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, deploy(t))
			p, schedule := w.open(), skipping("s")
			schedule.Queue = "b"
			p.put(schedule)
			id, err := p.Run(t.Context(), "s")
			expect.NoError(t, err)
			p.tickAfter(time.Hour)
			worker := p.Start(rig.Job(succeed), "b")
			_, err = p.Pusher().Queue("b").Wait(t.Context(), id)
			expect.NoError(t, err, worker.Shutdown(t.Context()))

			w.advance(time.Hour)
			p.crashAt(recording)
			p.tickAfter(time.Hour)
			w.expectTicks(w.pushed[id], "s 120")
		})
	}
}

// rewrite changes the record of a stored schedule on queue a, and makes it due.
func (p *process) rewrite(name, old, replacement string) (adapters.Key, []byte) {
	t, key := p.w.t, adapters.Key{Part: "schedules", Name: "schedule:" + name}
	records, _, err := p.store().Get(t.Context(), []adapters.Key{key})
	expect.NoError(t, err)
	expect.Equal(t, "the record has "+old, bytes.Contains(records[0].Value, []byte(old)), true)
	value := bytes.Replace(records[0].Value, []byte(old), []byte(replacement), 1)
	write := adapters.Write{Name: key.Name, Expect: records[0].Version, Value: value, Index: "schedules:a"}
	expect.NoError(t, p.store().Commit(t.Context(), []adapters.Txn{{Part: key.Part, Writes: []adapters.Write{write}}})...)
	return key, value
}

func TestABadScheduleStopsNoOtherAndShowsItsError(t *testing.T) {
	w, p := newProcess(t)
	zoned := hourly("zone")
	zoned.Every, zoned.Cron, zoned.Zone = 0, "@hourly", "Europe/Paris"
	p.put(hourly("damaged"), hourly("good"), hourly("newer"), hourly("refused", slmq.Metadata("panic", "no way")), hourly("task"), zoned)
	p.rewrite("damaged", "{", "")
	p.rewrite("task", `"envelope":"`, `"envelope":"AAAA`)
	p.rewrite("zone", "Europe/Paris", "Mars/Base")
	key, newer := p.rewrite("newer", `"v":1`, `"v":2`)

	p.tickAfter(time.Hour)
	p.tickAfter(time.Hour)
	w.expectTicks("good 60", "good 120")
	states, err := p.States(t.Context())
	expect.NoError(t, err)
	for i, want := range []string{"record cannot be read", "", "newer slmq", "no way", "task cannot be read", "unknown zone"} {
		if got := states[i].Error; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s has the error %q, want %q", states[i].Name, got, want)
		}
	}

	for _, err := range []error{p.Put(t.Context(), hourly("newer")), p.Pause(t.Context(), "newer"), p.Remove(t.Context(), "newer")} {
		expect.ErrorContains(t, err, "newer slmq")
	}
	records, _, err := p.store().Get(t.Context(), []adapters.Key{key})
	expect.NoError(t, err)
	expect.Equal(t, "the newer record", string(records[0].Value), string(newer))

	// A put mends a schedule, whose latest tick is then made up.
	expect.NoError(t, p.Remove(t.Context(), "zone"))
	p.put(hourly("refused"), hourly("damaged"))
	p.tick()
	w.expectTicks("good 60", "good 120", "refused 120")
	expect.Equal(t, "the errors", p.state("refused").Error+p.state("damaged").Error, "")
}

func TestAnOpenTransactionHoldsUpOnlyTheScheduleOfItsGroup(t *testing.T) {
	t.Parallel()
	w := newWorld(t, deployments["postgres"](t))
	p := w.open()
	p.put(hourly("held", slmq.Group("held")), hourly("grouped", slmq.Group("free")), hourly("plain"))
	conn, err := pgx.Connect(t.Context(), w.config.URL)
	expect.NoError(t, err)
	defer func() { _ = conn.Close(context.Background()) }()
	_, err = conn.Exec(t.Context(), `BEGIN; SELECT slmq.push('a', 'job', '1', group_id => 'held')`)
	expect.NoError(t, err)

	p.tickAfter(time.Hour)
	w.expectTicks("grouped 60", "plain 60")
	expect.Equal(t, "the error names the transaction", strings.Contains(p.state("held").Error, "an open transaction"), true)
	_, err = conn.Exec(t.Context(), `COMMIT`)
	expect.NoError(t, err)
	p.tickAfter(10 * time.Minute)
	w.expectTicks("grouped 60", "held 60", "plain 60")
}

func TestAConfiguredScheduleTakesThePlaceOfAStoredOneOfItsName(t *testing.T) {
	w, before := newProcess(t)
	stored := hourly("s")
	stored.Every = 30 * time.Minute
	before.put(stored)

	p := w.open(hourly("s"))
	p.tick()
	p.tickAfter(30 * time.Minute)
	p.tickAfter(30 * time.Minute)
	w.expectTicks("s 60")
	page, err := p.List(t.Context(), schedules.Query{Limit: 1})
	expect.NoError(t, err)
	expect.Equal(t, "which are stored", []bool{page.States[0].Stored, page.States[1].Stored}, []bool{false, true})
	expect.ErrorContains(t, errors.New(page.States[1].Error), "delete this one")

	expect.NoError(t, p.Remove(t.Context(), "s"))
	expect.ErrorContains(t, p.Remove(t.Context(), "s"), "comes from the configuration")
}

func TestANameIsFoundInWhicheverStoreHasIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		"a": {URL: rig.SQLite(t)}, "b": {URL: rig.SQLite(t)}, "storeless": {URL: "memory:"},
	}})
	p, second := w.open(), hourly("s2")
	second.Queue = "b"
	p.put(hourly("s1"), second, hourly("s3"))
	expect.ErrorContains(t, p.Put(t.Context(), hourly("s2")), "delete it first")
	second.Queue = "storeless"
	expect.ErrorContains(t, p.Put(t.Context(), second), "need a store")

	expect.Equal(t, "the names", p.names(schedules.Query{Limit: 1}), []string{"s1", "s2", "s3"})
	p.tickAfter(time.Hour)
	expect.NoError(t, p.Remove(t.Context(), "s2"))
	p.tickAfter(time.Hour)
	w.expectTicks("s1 60", "s2 60", "s3 60", "s1 120", "s3 120")
}
