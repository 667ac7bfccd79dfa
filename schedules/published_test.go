package schedules_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// publish starts and stops a worker with some configured schedules.
func (w *world) publish(configured ...schedules.Schedule) {
	p := w.open(configured...)
	expect.NoError(w.t, p.Start(rig.Job(succeed), "a").Shutdown(w.t.Context()))
	p.tick()
}

func on(queue string, schedule schedules.Schedule) schedules.Schedule {
	schedule.Queue = queue
	return schedule
}

func TestAWorkersSchedulesAreListedAndChangedWithoutItsConfiguration(t *testing.T) {
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, deploy(t))
			worker, operator := w.open(hourly("s")), w.open()
			running := worker.Start(rig.Job(succeed), "a")
			expect.Eventually(t, "it is published", func() bool { return len(operator.names(schedules.Query{})) == 1 })
			expect.NoError(t, running.Shutdown(t.Context()))
			worker.tick()
			expect.Equal(t, "the worker's own list", worker.names(schedules.Query{}), []string{"s"})
			state := operator.state("s")
			expect.Equal(t, "the schedule", []string{state.String(), state.Task.Job()}, []string{"every 1h0m0s", "job"})
			expect.Equal(t, "the offers", operator.Offers(state), schedules.Offers{Pause: true, Run: true})
			expect.ErrorContains(t, operator.Remove(t.Context(), "s"), "configuration of a worker")
			expect.ErrorIs(t, operator.Add(t.Context(), hourly("s")), slmq.ErrDuplicate)

			_, err := operator.Run(t.Context(), "s")
			expect.NoError(t, err, operator.Pause(t.Context(), "s"))
			worker.tickAfter(time.Hour)
			expect.NoError(t, operator.Resume(t.Context(), "s"))
			operator.tickAfter(time.Hour) // it does not tick what is not its own
			w.expectTicks("s 5")
			worker.tick()
			w.expectTicks("s 5", "s 120")

			expect.Equal(t, "it is abandoned", operator.state("s").Abandoned, true)
			expect.NoError(t, operator.Remove(t.Context(), "s"))
			expect.Equal(t, "the list", operator.names(schedules.Query{}), nil)
		})
	}
}

func TestAScopeTellsSchedulesOfOneNameApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onSQLite(t))
	w.publish(hourly("s"), hourly("t"))
	w.publish(on("b", hourly("s")))
	p := w.open()
	expect.ErrorContains(t, p.Pause(t.Context(), "s"), "give the queue")
	p.put(hourly("r"), on("c", hourly("s")))
	expect.NoError(t, p.Only(schedules.Scope{Queue: "b"}).Pause(t.Context(), "s"))
	expect.ErrorIs(t, p.Only(schedules.Scope{Queue: "a", Stored: true}).Remove(t.Context(), "s"), slmq.ErrNotFound)
	expect.ErrorIs(t, p.Only(schedules.Scope{Queue: "c"}).Remove(t.Context(), "s"), slmq.ErrNotFound)

	page, err := p.List(t.Context(), schedules.Query{After: "r", Limit: 1})
	expect.NoError(t, err)
	var rows []string
	for _, state := range page.States {
		rows = append(rows, fmt.Sprint(state.Queue, " ", state.Paused))
	}
	expect.Equal(t, "which is paused", rows, []string{"a false", "b true", "c false"})
	expect.Equal(t, "all pages", p.names(schedules.Query{Limit: 1}), []string{"r", "s", "s", "s", "t"})
}

func TestAPublishedTaskIsSealedOrLeftOut(t *testing.T) {
	t.Parallel()
	config := onSQLite(t)
	keyless := newWorld(t, config).open()
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	config.Defaults.Encrypt = &queuemanager.EncryptConfig{Keys: []string{key}}
	w, secret, large := newWorld(t, config), hourly("secret"), hourly("large")
	secret.Task, large.Task = slmq.NewTask("job", strings.Repeat("hunter", 3)), slmq.NewTask("big", strings.Repeat("x", 100_000))
	w.publish(secret, large)
	p := w.open()

	records, _, err := p.store().Get(t.Context(), []adapters.Key{{Part: "schedule:secret", Name: "publication:a"}})
	expect.NoError(t, err)
	_, encoded, _ := strings.Cut(string(records[0].Value), `"envelope":"`)
	encoded, _, _ = strings.Cut(encoded, `"`)
	envelope, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(envelope) == 0 || strings.Contains(string(envelope), "hunter") {
		t.Errorf("the envelope is %q; %v", envelope, err)
	}
	expect.Equal(t, "the offers without a key", keyless.Offers(keyless.state("secret")), schedules.Offers{Pause: true})
	_, err = keyless.Run(t.Context(), "secret")
	expect.ErrorContains(t, err, "none of its keys")
	id, err := p.Run(t.Context(), "secret")
	expect.NoError(t, err)
	task, err := p.Pusher().Queue("a").Status(t.Context(), id)
	expect.NoError(t, err)
	expect.Equal(t, "the payload", string(task.Payload), `"hunterhunterhunter"`)

	expect.Equal(t, "the large one's job", p.state("large").Task.Job(), "big")
	expect.Equal(t, "its offers", p.Offers(p.state("large")), schedules.Offers{Pause: true})
	_, err = p.Run(t.Context(), "large")
	expect.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestAScheduleIsOverdueFromItsFirstMissedTick(t *testing.T) {
	w, p := newProcess(t, hourly("configured"))
	often := hourly("often")
	often.Every = 10 * time.Second
	p.put(often, hourly("paused"))
	expect.NoError(t, p.Pause(t.Context(), "paused"))
	p.tick()
	overdue := func() (since []string) {
		for _, name := range []string{"configured", "often", "paused"} {
			if tick := p.state(name).Overdue; !tick.IsZero() {
				since = append(since, name+" "+tick.UTC().Format(time.TimeOnly))
			}
		}
		return since
	}
	w.advance(30 * time.Second)
	expect.Equal(t, "what is overdue after 30 seconds", overdue(), nil)
	w.advance(3 * time.Hour)
	expect.Equal(t, "what is overdue", overdue(), []string{"configured 01:00:00", "often 00:05:10"})
	p.tick()
	expect.Equal(t, "what is overdue after a tick", overdue(), nil)
}

func TestAStoreThatHangsHidesNoOthersSchedules(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	w := newWorld(t, queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		"a": {URL: "redis://" + proxy.Addr}, "b": {URL: rig.SQLite(t)},
	}})
	p := w.open(hourly("configured"))
	p.put(hourly("lost"), on("b", hourly("shown")))
	proxy.DropReplies()
	defer proxy.Resume()

	var page schedules.Page
	expect.Eventually(t, "the healthy store answers in time", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		page, err = p.List(ctx, schedules.Query{})
		expect.ErrorIs(t, err, schedules.ErrIncomplete)
		return len(page.States) == 2
	})
	expect.Equal(t, "which are unknown", []bool{page.States[0].Unknown, page.States[1].Unknown}, []bool{true, false})
	expect.Equal(t, "the offers", p.Offers(page.States[0]), schedules.Offers{})
	expect.NoError(t, p.Only(page.States[1].Scope()).Pause(t.Context(), "shown"))
}

func TestAddReplacesNothingAndNamesTheFieldOfAnError(t *testing.T) {
	_, p := newProcess(t, hourly("configured"))
	expect.NoError(t, p.Add(t.Context(), hourly("s")))
	task := slmq.NewTask("job", nil)
	for _, c := range []struct {
		field    string
		schedule schedules.Schedule
	}{
		{"Name", schedules.Schedule{Name: "s", Cron: "@daily", Queue: "a", Task: task}},
		{"Name", hourly("configured")},
		{"Name", hourly("")},
		{"Cron", schedules.Schedule{Name: "n", Cron: "61 * * * *", Queue: "a", Task: task}},
		{"Zone", schedules.Schedule{Name: "n", Cron: "@daily", Zone: "Mars/Base", Queue: "a", Task: task}},
		{"Every", schedules.Schedule{Name: "n", Every: time.Millisecond, Queue: "a", Task: task}},
		{"Overlap", schedules.Schedule{Name: "n", Cron: "@daily", Overlap: "wait", Queue: "a", Task: task}},
		{"Queue", on("", hourly("n"))},
		{"Task", schedules.Schedule{Name: "n", Cron: "@daily", Queue: "a"}},
	} {
		err := p.Add(t.Context(), c.schedule)
		if bad, ok := errors.AsType[*schedules.FieldError](err); !ok || bad.Field != c.field {
			t.Errorf("got %v, want an error in %s", err, c.field)
		}
	}
	expect.Equal(t, "the stored one", p.state("s").String(), "every 1h0m0s")
}

// publicationStore keeps only publications, on the clock of a synctest bubble.
type publicationStore struct {
	adapters.Store
	mu     sync.Mutex
	value  []byte
	writes int
}

func (s *publicationStore) Resolve(string) (*slmq.Backend, error) {
	return &slmq.Backend{Store: s, Driver: noDriver{}}, nil
}

type noDriver struct{ adapters.Driver }

func (noDriver) Capabilities() adapters.Capabilities { return adapters.Capabilities{} }

func (s *publicationStore) Get(_ context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	if !strings.HasPrefix(keys[0].Name, "publication:") {
		return nil, time.Time{}, adapters.ErrUnreachable
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return []adapters.Record{{Value: s.value}}, time.Now(), nil
}

func (s *publicationStore) Commit(_ context.Context, txns []adapters.Txn) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value, s.writes = txns[0].Writes[0].Value, s.writes+1
	return nil
}

func TestWorkersRenewAPublicationOnceAMinuteBetweenThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &publicationStore{}
		scheduler, err := schedules.New(schedules.Config{
			Schedules: []schedules.Schedule{hourly("s")}, Queues: store, Logger: zap.NewNop(),
			Pusher: slmq.NewPusher(slmq.PusherConfig{Queues: store}),
		})
		expect.NoError(t, err)
		const workers = 5
		for range workers {
			bus := &events.Bus{}
			scheduler.Strategy(nil).Attach(bus)
			bus.Bootstrap.Emit(t.Context(), &events.Bootstrap{}, nil)
			time.Sleep(7 * time.Second)
		}
		time.Sleep(time.Hour)
		store.mu.Lock()
		defer store.mu.Unlock()
		expect.Equal(t, "the writes", store.writes, workers+60)
	})
}
