package donelog_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/decorator/donelog"
)

const lease = 30 * time.Second

type log struct {
	entries map[string]bool
	err     error
	mute    bool // it answers for no task
}

func (l *log) Logged(_ context.Context, queue string, ids []string) (logged []bool, _ error) {
	for _, id := range ids {
		if !l.mute {
			logged = append(logged, l.entries[queue+"/"+id])
		}
	}
	return logged, l.err
}

func (l *log) Log(_ context.Context, queue string, ids []string) error {
	for _, id := range ids {
		l.entries[queue+"/"+id] = l.err == nil
	}
	return l.err
}

type queue struct {
	*testing.T
	driver adapters.Driver
	log    *log
}

func onQueue(t *testing.T, test func(queue)) {
	synctest.Test(t, func(t *testing.T) {
		inner, err := (&memory.Server{}).Open(adapters.QueueSpec{Name: "q"})
		if err != nil {
			t.Fatal(err)
		}
		l := &log{entries: map[string]bool{}}
		test(queue{t, donelog.Wrap(inner, l, "q"), l})
	})
}

func (q queue) send(m adapters.Message) {
	m.Job = "job"
	if err := batch.First(q.driver.Send(q.Context(), []adapters.Message{m})); err != nil {
		q.Fatal(err)
	}
}

// take expects one delivery with a clean tally.
func (q queue) take() *adapters.Delivery {
	q.Helper()
	reply, err := q.driver.Exchange(q.Context(), nil, adapters.Claim{Max: 10, Lease: lease})
	if err != nil || len(reply.Deliveries) != 1 || reply.Deliveries[0].Tally != (adapters.Tally{}) {
		q.Fatalf("got %d deliveries and the error %v, want one with a clean tally", len(reply.Deliveries), err)
	}
	return reply.Deliveries[0]
}

func (q queue) settle(s adapters.Settle, want error) {
	q.Helper()
	reply, err := q.driver.Exchange(q.Context(), []adapters.Settle{s}, adapters.Claim{Lease: lease})
	if err = errors.Join(err, batch.First(reply.Errors)); !errors.Is(err, want) {
		q.Fatalf("got the error %v, want %v", err, want)
	}
}

func TestLoggedTaskIsAcknowledgedWithoutRunning(t *testing.T) {
	onQueue(t, func(q queue) {
		q.send(adapters.Message{ID: "twice"})
		q.settle(adapters.Settle{Delivery: q.take(), Verb: adapters.Done}, nil)
		q.send(adapters.Message{ID: "twice"})
		q.send(adapters.Message{ID: "other"})
		if id := q.take().ID; id != "other" {
			q.Fatalf("%s was delivered", id)
		}
		stats, err := adapters.Inspect(q.driver).Stats(q.Context())
		if c := stats.Counts; err != nil || c[adapters.Running] != 1 || c[adapters.Waiting]+c[adapters.Pending] != 0 {
			q.Fatalf("got %v and the error %v", c, err)
		}
	})
}

func TestOnlySuccessIsLogged(t *testing.T) {
	onQueue(t, func(q queue) {
		for _, s := range []adapters.Settle{{Verb: adapters.Bury}, {Verb: adapters.Done, Unrun: true}, {Verb: adapters.Release}} {
			q.send(adapters.Message{ID: "task"})
			s.Delivery = q.take()
			q.settle(s, nil)
		}
		q.take()
	})
}

func TestTrackedTaskIsLeftToItsRecord(t *testing.T) {
	onQueue(t, func(q queue) {
		q.log.entries["q/parent"] = true
		q.send(adapters.Message{ID: "parent", Tracked: true})
		q.take()
	})
}

func TestTaskWaitsWhileTheLogCannotBeRead(t *testing.T) {
	for _, fault := range []log{{err: errors.New("down")}, {mute: true}} {
		onQueue(t, func(q queue) {
			q.send(adapters.Message{ID: "task"})
			*q.log = fault
			for range 10 {
				reply, err := q.driver.Exchange(q.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
				if len(reply.Deliveries) > 0 || !errors.Is(err, adapters.ErrUnreachable) {
					q.Fatalf("got %d deliveries and the error %v", len(reply.Deliveries), err)
				}
				time.Sleep(lease)
			}
			*q.log = log{}
			q.take()
		})
	}
}

func TestTaskIsNotAcknowledgedBeforeItIsLogged(t *testing.T) {
	onQueue(t, func(q queue) {
		q.send(adapters.Message{ID: "task"})
		d := q.take()
		q.log.err = errors.New("down")
		for range 10 {
			q.settle(adapters.Settle{Delivery: d, Verb: adapters.Done}, adapters.ErrUnreachable)
			time.Sleep(lease / 2)
		}
		q.settle(adapters.Settle{Delivery: d, Verb: adapters.Forget}, nil)
		q.log.err = nil
		time.Sleep(lease)
		q.take()
	})
}
