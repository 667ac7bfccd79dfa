package tracking_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/formats/raw"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/envelope"
	"github.com/slmq/go-slmq/internal/memory"
	"github.com/slmq/go-slmq/internal/tracking"
)

func TestStoreCallsForABatchOfPlainTasks(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		p.take("a") // the chores of this second
		w.store.used()
		expect := func(what string, gets, commits int) {
			w.Helper()
			if w.records {
				gets, commits = 0, 0
			}
			u := w.store.used()
			equal(w.T, "reads, writes and scans for "+what, []int{u.gets, u.commits, u.dues}, []int{gets, commits, 0})
		}

		messages := make([]adapters.Message, 50)
		for i := range messages {
			messages[i] = task("plain").Message
			messages[i].ID = strconv.Itoa(i)
		}
		must(w.T, batch.First(p.a.Send(w.Context(), messages)))
		expect("a push", 0, 1)
		var settles []adapters.Settle
		for _, d := range p.claim("a", 50) {
			settles = append(settles, done(d))
		}
		expect("a claim", 1, 1)
		_, err := p.a.Exchange(w.Context(), settles, adapters.Claim{Lease: lease})
		must(w.T, err)
		expect("the settles", 1, 1)
	})
}

// idleDriver keeps records, and allocates nothing.
type idleDriver struct {
	adapters.Driver
	deliveries []*adapters.Delivery
}

func (idleDriver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{Records: true, Pauses: true}
}

func (idleDriver) Send(context.Context, []adapters.Message) []error { return nil }

func (d idleDriver) Exchange(context.Context, []adapters.Settle, adapters.Claim) (adapters.Reply, error) {
	return adapters.Reply{Deliveries: d.deliveries}, nil
}

func TestPlainTasksAllocateNothingOnABrokerWithRecords(t *testing.T) {
	inWorld(t, false, func(w *world) {
		delivery := &adapters.Delivery{Message: task("plain").Message}
		d := tracking.Wrap(idleDriver{deliveries: []*adapters.Delivery{delivery}}, tracking.Config{Queue: "a", Store: w.store, Logger: zap.NewNop()})
		messages, settles := []adapters.Message{delivery.Message}, []adapters.Settle{done(delivery)}
		equal(w.T, "allocations", testing.AllocsPerRun(100, func() {
			d.Send(w.Context(), messages)
			_, _ = d.Exchange(w.Context(), settles, adapters.Claim{Max: 1, Lease: lease})
		}), 0)
	})
}

func TestPlainTaskHasAStatusUntilItExpires(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		id := p.push(task("plain"))
		equal(w.T, "payload", string(p.expect(id, adapters.Waiting).Payload), "plain")
		retry := attempted(p.take("a", "plain")[0], adapters.Release)
		retry.Delay, retry.Error = time.Minute, "try again"
		must(w.T, p.settle("a", retry))
		equal(w.T, "failure", p.expect(id, adapters.Pending).Failures[0].Error, "try again")

		time.Sleep(time.Minute + time.Second)
		d := p.take("a", "plain")[0]
		must(w.T, p.settle("a", renew(d, 0.25)))
		equal(w.T, "progress", p.expect(id, adapters.Running).Progress, 0.25)
		must(w.T, p.settle("a", done(d)))
		found := p.expect(id, adapters.Finished)
		equal(w.T, "result", string(found.Result), "result of plain")
		equal(w.T, "attempts", found.Tally.Attempts, 2)

		_, err := p.b.Find(w.Context(), id)
		is(w.T, err, adapters.ErrNotFound)
		time.Sleep(w.history.Age + time.Second)
		equal(w.T, "records", w.store.keys(), nil)
	})
}

func TestCancelledPlainTaskIsBuriedUnrun(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		running := p.push(task("running"))
		d := p.take("a", "running")[0]
		waiting, spared := p.push(task("waiting")), p.push(task("spared"))
		for _, id := range []string{running, waiting, spared} {
			must(w.T, w.start().change(adapters.Cancel, id))
			equal(w.T, "error", p.expect(id, adapters.Failed).Error, "cancelled")
		}
		must(w.T, p.change(adapters.Retry, spared))
		is(w.T, p.settle("a", renew(d, 0)), adapters.ErrCancelled)
		equal(w.T, "what ran", p.drain(), []string{"spared"})
		equal(w.T, "buried", p.stats("a")[adapters.Failed], 2)
		is(w.T, p.change(adapters.Cancel, spared), adapters.ErrWrongStatus)
		is(w.T, p.change(adapters.Cancel, "unknown"), adapters.ErrNotFound)
	})
}

func TestPauseHoldsEveryWorker(t *testing.T) {
	inWorld(t, false, func(w *world) {
		person, worker := w.start(), w.start()
		go func() {
			time.Sleep(time.Millisecond)
			if err := person.a.Pause(w.Context(), true); err != nil {
				w.Error(err)
			}
			_, _ = person.tryPush(task("plain"))
		}()
		reply, err := worker.a.Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease, Wait: time.Minute})
		must(w.T, err)
		equal(w.T, "deliveries to a worker that was waiting", reply.Deliveries, nil)
		equal(w.T, "what ran", worker.drain(), nil)
		stats, err := worker.a.Stats(w.Context())
		must(w.T, err)
		equal(w.T, "paused", stats.Paused, true)

		must(w.T, person.a.Pause(w.Context(), false))
		equal(w.T, "what ran", worker.drain(), []string{"plain"})
	})
}

func TestAnotherProducersTaskRunsOnceInEachQueue(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		for _, queue := range []string{"a", "a", "b"} {
			w.broker.(*memory.Server).Put(queue, []byte("slmq/1 job=foreign&id=order%00.7\n"))
		}
		equal(w.T, "what ran", p.drain(), []string{"foreign", "foreign"})
		p.expect("order\x00.7", adapters.Finished)
	})
}

func TestTasksWaitWhileTheStoreIsDown(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		id := p.push(task("root", task("child")))
		p.fail(errDown, "store")
		for range 10 {
			reply, _ := p.a.Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
			equal(w.T, "deliveries", reply.Deliveries, nil)
			time.Sleep(lease)
		}

		p.fault = nil
		d := p.take("a", "root")[0]
		p.fail(errDown, "store")
		for range 10 {
			is(w.T, p.settle("a", done(d)), adapters.ErrUnreachable)
			time.Sleep(lease / 2)
		}
		must(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))

		p.fault = nil
		time.Sleep(lease)
		d = p.take("a", "root")[0]
		equal(w.T, "tally", d.Tally, adapters.Tally{})
		must(w.T, p.settle("a", done(d)))
		p.run("a", "child")
		p.expect(id, adapters.Finished)
	})
}

func TestParkedTasksComeBackInOrderAndUnchanged(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		large := task("large")
		large.Payload = bytes.Repeat([]byte("x"), 5000)
		p.push(large)
		cancelled := p.push(task("cancelled"))
		root := p.push(task("root", task("child")))
		must(w.T, batch.First(p.a.Park(w.Context(), "shelf", p.take("a", "large", "cancelled", "root"))))
		equal(w.T, "counts without the shelf", p.stats("a"), adapters.Counts{adapters.Pending: 1, adapters.Waiting: 0, adapters.Running: 0, adapters.Success: 0, adapters.Failed: 0})
		time.Sleep(1000 * 24 * time.Hour)
		p.expect(root, adapters.Waiting)
		must(w.T, p.change(adapters.Cancel, cancelled))

		unpark := func(limit, want int) {
			w.Helper()
			sent, err := p.a.Unpark(w.Context(), "shelf", limit)
			must(w.T, err)
			equal(w.T, "unparked", sent, want)
		}
		unpark(1, 1)
		d := p.take("a", "large")[0]
		equal(w.T, "message", []any{d.Payload, d.Tally}, []any{large.Payload, adapters.Tally{}})
		must(w.T, p.settle("a", done(d)))
		p.fail(errDown, "send a")
		unpark(5, 1)
		p.fault = nil
		equal(w.T, "what ran", p.drain(), []string{"root", "child"})
		must(w.T, p.change(adapters.Retry, cancelled))
		equal(w.T, "what ran", p.drain(), []string{"cancelled"})

		time.Sleep(w.history.Age)
		p.drain()
		equal(w.T, "records", w.store.keys(), nil)
	})
}

func TestStrayCopyOfAParkedTaskLeavesItsBlob(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		n := task("offloaded")
		n.Blob = "reference"
		p.push(n)
		d := p.take("a", "offloaded")
		p.fail(errDown, "exchange")
		must(w.T, batch.First(p.a.Park(w.Context(), "shelf", d)))
		p.fault = nil
		equal(w.T, "what ran", p.drain(), nil)
		equal(w.T, "the blobs of what the broker saw done", w.spent, nil)

		_, err := p.a.Unpark(w.Context(), "shelf", 1)
		must(w.T, err)
		p.run("a", "offloaded")
		equal(w.T, "the blobs of what the broker saw done", w.spent, []string{"reference"})
	})
}

func TestRetryThatTheBrokerRefusesLeavesTheTaskFailed(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		id := p.push(task("plain"))
		must(w.T, p.settle("a", bury(p.take("a", "plain")[0])))
		is(w.T, p.change(adapters.Retry, id), errors.ErrUnsupported)
		p.expect(id, adapters.Failed)
	})
}

type sharedFormat struct{ envelope.Format }

func (sharedFormat) SharedWith() string { return "another framework" }

func TestRecordsOfTasksThatMayNeverComeBackDoNotLinger(t *testing.T) {
	for _, format := range []adapters.Format{raw.Format{Job: "plain"}, sharedFormat{}} {
		inWorld(t, false, func(w *world) {
			w.format = format
			p := w.start()
			id := p.push(task("plain"))
			if _, shared := format.(adapters.Shared); shared {
				p.expect(id, adapters.Waiting)
				time.Sleep(w.history.Age)
			}
			equal(w.T, "records", w.store.keys(), nil)
		})
	}
}

func TestCopyThatWaitsOutADeadHoldersLeaseCountsAsRunning(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		p.push(task("plain"))
		d := w.start().take("a", "plain")[0]
		// The broker frees the task at once, as beanstalkd does when a connection closes.
		_, err := p.a.Driver.Exchange(w.Context(), []adapters.Settle{{Delivery: d, Verb: adapters.Release}}, adapters.Claim{Lease: lease})
		must(w.T, err)
		p.take("a")
		equal(w.T, "counts", p.stats("a"), adapters.Counts{adapters.Pending: 0, adapters.Waiting: 0, adapters.Running: 1, adapters.Success: 0, adapters.Failed: 0})
		equal(w.T, "what ran", p.drain(), []string{"plain"})
	})
}

func TestABackoffHoldsIfOnlyTheStoreHeardOfIt(t *testing.T) {
	for _, rest := range []time.Duration{time.Hour, 50 * time.Millisecond} {
		inWorld(t, false, func(w *world) {
			p := w.start()
			p.push(task("plain"))
			retry := attempted(p.take("a", "plain")[0], adapters.Release)
			retry.Error, retry.Delay = "boom", lease+time.Second+rest
			p.fail(adapters.ErrUnreachable, "exchange")
			is(w.T, p.settle("a", retry), adapters.ErrUnreachable)

			next := w.start()
			time.Sleep(lease + time.Second)
			next.take("a")
			time.Sleep(rest)
			equal(w.T, "the attempts", next.take("a", "plain")[0].Tally.Attempts, 1)
		})
	}
}

func TestASecondCopyDoesNotUndoABurial(t *testing.T) {
	for _, kicked := range []bool{false, true} {
		inWorld(t, false, func(w *world) {
			p := w.start()
			broker, err := w.broker.Open(adapters.QueueSpec{Name: "a"})
			must(w.T, err)
			send := func(tally adapters.Tally) {
				m := task("plain").Message
				m.ID, m.Tally = "twice", tally
				must(w.T, batch.First(broker.Send(w.Context(), []adapters.Message{m})))
			}
			send(adapters.Tally{Attempts: 1, Lost: 1})
			must(w.T, p.settle("a", bury(p.take("a", "plain")[0])))

			if kicked {
				send(adapters.Tally{Attempts: 1, Lost: 1})
				p.take("a", "plain")
			} else {
				send(adapters.Tally{Attempts: 1})
				p.take("a")
				p.expect("twice", adapters.Failed)
			}
		})
	}
}

// A second copy would otherwise run the same attempt again.
func TestARetryIsNotConfirmedBeforeTheStoreHasIt(t *testing.T) {
	inWorld(t, false, func(w *world) {
		p := w.start()
		p.push(task("plain"))
		retry := attempted(p.take("a", "plain")[0], adapters.Release)
		retry.Error = "boom"
		p.fail(adapters.ErrUnreachable, "store")
		is(w.T, p.settle("a", retry), adapters.ErrUnreachable)
		p.fault = nil
		must(w.T, p.settle("a", retry))
		equal(w.T, "the attempts", p.find(retry.Delivery.ID).Tally.Attempts, 1)
	})
}
