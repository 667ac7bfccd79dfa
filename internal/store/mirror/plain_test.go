package mirror_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestStoreCallsForABatchOfPlainTasks(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.take("a") // so the store's table is known to be empty
		var calls atomic.Int64
		p.setFault(func(_ context.Context, call string, do func()) error {
			if call == "store" {
				calls.Add(1)
			}
			do()
			return nil
		})
		expectCount := func(what string, want int64) {
			w.Helper()
			if w.kind == withRecords {
				want = 0
			}
			expect.Equal(w.T, "the calls for "+what, calls.Swap(0), want)
		}

		messages := make([]adapters.Message, 50)
		for i := range messages {
			messages[i] = task("plain").Message
			messages[i].ID = strconv.Itoa(i)
		}
		expect.NoError(w.T, batch.First(p.a.Send(w.Context(), messages)))
		expectCount("a push", 1)
		reply, err := p.exchange("a", nil, adapters.Claim{Max: 50})
		expect.NoError(w.T, err)
		expectCount("a claim", 2)
		var settles []adapters.Settle
		for _, d := range reply.Deliveries {
			settles = append(settles, attempt.Done(d))
		}
		_, err = p.exchange("a", settles, adapters.Claim{})
		expect.NoError(w.T, err)
		expectCount("the settles", 1)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 50})
	}, allKinds...)
}

func TestTaskHasAStatusThroughItsLife(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		for _, n := range []adapters.Node{task("job"), unique("job")} {
			id := p.push(n)
			expect.Equal(w.T, "payload", string(p.expect(id, adapters.Waiting).Payload), "job")
			expect.NoError(w.T, p.settle("a", retry(p.take("a", "job")[0], time.Minute)))
			expect.Equal(w.T, "failure", p.expect(id, adapters.Pending).Failures[0].Error, "try again")

			time.Sleep(time.Minute)
			d := p.take("a", "job")[0]
			expect.NoError(w.T, p.settle("a", renew(d, 0.25)))
			expect.Equal(w.T, "progress", p.expect(id, adapters.Running).Progress, 0.25)
			expect.NoError(w.T, p.settle("a", attempt.Done(d)))
			found := p.expect(id, adapters.Finished)
			expect.Equal(w.T, "outcome", []any{string(found.Result), found.Tally.Attempts, len(found.Failures)}, []any{"result of job", 2, 1})
			_, err := p.b.Find(w.Context(), id)
			expect.ErrorIs(w.T, err, adapters.ErrNotFound)
		}
	}, allKinds...)
}

func TestBeyondTheHistorysCountATaskKeepsOnlyItsOutcome(t *testing.T) {
	on(t, func(w *world) {
		w.history.Count = 2
		p := w.start()
		var ids []string
		for range 5 {
			ids = append(ids, p.push(task("plain")))
			p.run("plain")
		}
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 2})
		expect.Equal(w.T, "the newest one's job", p.expect(ids[4], adapters.Finished).Job, "plain")
		expect.Equal(w.T, "the oldest", p.expect(ids[0], adapters.Finished), adapters.Task{
			Message: adapters.Message{ID: ids[0]}, Status: adapters.Finished, Progress: 1, Result: []byte("result of plain"),
		})
		expect.Equal(w.T, "its record", strings.TrimSpace(w.record(ids[0])), `2 {"state":"done","result":"cmVzdWx0IG9mIHBsYWlu"}`)

		time.Sleep(w.history.Age + time.Second)
		p.take("a")
		for _, id := range ids {
			p.expectGone(id)
		}
	}, ordinary, forwarded)
}

func TestTasksThatAnotherFrameworkRunsLeaveNothing(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		left := p.push(task("left"))
		expect.NoError(w.T, p.settle("a", adapters.Settle{Delivery: p.take("a", "left")[0], Verb: adapters.Leave}))
		unseen := p.push(task("unseen"))
		hourly := unique("hourly")
		hourly.Plan.UniqueFor = time.Hour
		keyed := p.push(hourly)
		expect.NoError(w.T, faultyDriver{Driver: w.bare("a")}.Purge(w.Context())) // it takes them all, and tells nobody
		p.expect(unseen, adapters.Waiting)
		_, err := p.tryPush(hourly)
		expect.ErrorIs(w.T, err, adapters.ErrDuplicate)

		time.Sleep(w.history.Age + time.Second)
		expect.Equal(w.T, "records", w.record(left)+w.record(unseen)+w.record(keyed), "")
		p.expectGone(keyed)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{})
	}, forwarded)
}

func TestTaskThatLosesItsIDGetsNoRecord(t *testing.T) {
	on(t, func(w *world) {
		w.format = raw.Format{Job: "plain"}
		expect.Equal(w.T, "the record", w.record(w.start().push(task("plain"))), "")
	}, ordinary)
}

func TestAnotherProducersTaskRunsOnceInEachQueue(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		for _, queue := range []string{"a", "a", "b"} {
			w.broker.(*memory.Server).Put(queue, []byte("slmq/1 job=foreign&id=order%00.7\n"))
		}
		expect.Equal(w.T, "what ran", p.drain(), []string{"foreign", "foreign"})
		p.expect("order\x00.7", adapters.Finished)
	}, ordinary)
}

func TestTasksWaitWhileTheStoreIsDown(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.fail(errDown, "store")
		id := p.push(task("plain"))
		for range 10 {
			reply, err := p.exchange("a", nil, adapters.Claim{Max: 1, Wait: time.Second})
			expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
			expect.Equal(w.T, "deliveries", reply.Deliveries, nil)
			time.Sleep(lease)
		}

		p.mend()
		d := p.take("a", "plain")[0]
		p.fail(errDown, "store")
		for range 10 {
			expect.ErrorIs(w.T, p.settle("a", attempt.Done(d)), adapters.ErrUnreachable)
			time.Sleep(lease / 2)
		}
		expect.NoError(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))

		p.mend()
		time.Sleep(lease)
		d = p.take("a", "plain")[0]
		expect.Equal(w.T, "tally", d.Tally, adapters.Tally{})
		expect.NoError(w.T, p.settle("a", attempt.Done(d)))
		p.expect(id, adapters.Finished)
	}, ordinary)
}

func TestPlainTaskKeepsItsLeaseWhileTheStoreHangs(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(unique("row"))
		id := p.push(task("plain"))
		held := p.take("a", "row", "plain")
		p.hangStore()
		for range 12 {
			time.Sleep(lease / 3)
			start := time.Now()
			reply, err := p.exchange("a", []adapters.Settle{renew(held[0], 0), renew(held[1], 0)}, adapters.Claim{Max: 1})
			expect.NoError(w.T, errors.Join(err, batch.At(reply.Errors, 1)))
			expect.ErrorIs(w.T, batch.At(reply.Errors, 0), adapters.ErrUnreachable)
			expect.Equal(w.T, "the renewal is prompt", time.Since(start) < lease/6, true)
		}
		p.mend()
		time.Sleep(lease / 3)
		expect.NoError(w.T, p.settle("a", attempt.Done(held[1])))
		expect.Equal(w.T, "tally", p.expect(id, adapters.Finished).Tally, adapters.Tally{Attempts: 1})
	}, ordinary, withRecords)
}

func TestCopyThatWaitsOutADeadHoldersLeaseCountsAsRunning(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("plain"))
		d := w.start().take("a", "plain")[0]
		// The broker frees the task at once, as beanstalkd does when a connection closes.
		_, err := w.bare("a").Exchange(w.Context(), []adapters.Settle{{Delivery: d, Verb: adapters.Release}}, adapters.Claim{Lease: lease})
		expect.NoError(w.T, err)
		p.take("a")
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Running: 1})
		expect.Equal(w.T, "what ran", p.drain(), []string{"plain"})
	}, ordinary)
}

func TestABackoffHoldsIfOnlyTheStoreHeardOfIt(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("plain"))
		d := p.take("a", "plain")[0]
		p.fail(errDown, "exchange")
		expect.ErrorIs(w.T, p.settle("a", retry(d, time.Hour)), adapters.ErrUnreachable)

		next := w.start()
		time.Sleep(lease)
		next.take("a")
		time.Sleep(time.Hour - lease)
		expect.Equal(w.T, "the attempts", next.take("a", "plain")[0].Tally.Attempts, 1)
	}, ordinary)
}

func TestASecondCopyDoesNotUndoABurial(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		send := func(tally adapters.Tally) {
			m := task("plain").Message
			m.ID, m.Tally = "twice", tally
			expect.NoError(w.T, batch.First(w.bare("a").Send(w.Context(), []adapters.Message{m})))
		}
		send(adapters.Tally{Attempts: 1, Lost: 1})
		expect.NoError(w.T, p.settle("a", attempt.Bury(p.take("a", "plain")[0])))
		send(adapters.Tally{Attempts: 1})
		p.take("a")
		p.expect("twice", adapters.Failed)

		send(adapters.Tally{Attempts: 1, Lost: 1}) // the buried one, retried with the broker's own tools
		p.take("a", "plain")
	}, ordinary)
}

// Such a delivery looks like a retry with the broker's own tools, but the broker has the task buried.
func TestADeliveryFromBeforeABurialRevivesNothing(t *testing.T) {
	on(t, func(w *world) {
		stalled, p := w.start(), w.start()
		id := p.push(task("plain"))
		var once sync.Once
		stalled.setFault(func(_ context.Context, call string, do func()) error {
			if do(); call == "exchange" {
				once.Do(func() {
					time.Sleep(lease + time.Second)
					expect.NoError(w.T, p.settle("a", attempt.Bury(p.take("a", "plain")[0])))
				})
			}
			return nil
		})
		reply, err := stalled.a.Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
		expect.NoError(w.T, err)
		expect.Equal(w.T, "the jobs of the stalled worker", jobsOf(reply.Deliveries), []string(nil))
		p.expect(id, adapters.Failed)
	}, ordinary)
}

// A second copy would otherwise run the same attempt again.
func TestARetryIsNotConfirmedBeforeTheStoreHasIt(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		id := p.push(task("plain"))
		s := retry(p.take("a", "plain")[0], time.Minute)
		p.fail(errDown, "store")
		expect.ErrorIs(w.T, p.settle("a", s), adapters.ErrUnreachable)
		p.mend()
		expect.NoError(w.T, p.settle("a", s))
		expect.Equal(w.T, "the attempts", p.expect(id, adapters.Pending).Tally.Attempts, 1)
	}, ordinary)
}

func TestChildrenOfALateSuccessAreRefused(t *testing.T) {
	on(t, func(w *world) {
		late, p := w.start(), w.startWorker()
		for _, n := range []adapters.Node{task("root"), unique("root")} {
			id := p.push(n)
			stale := late.take("a", "root")[0]
			time.Sleep(lease + time.Second)
			d := p.take("a", "root")[0]
			expect.ErrorIs(w.T, late.settle("a", attempt.Done(stale, task("refused"))), adapters.ErrLeaseLost)
			expect.NoError(w.T, p.settle("a", attempt.Done(d, task("child"))))
			p.expect(id, adapters.Success)
			expect.Equal(w.T, "what ran", p.drain(), []string{"child"})
			p.expect(id, adapters.Finished)
		}
	}, allKinds...)
}
