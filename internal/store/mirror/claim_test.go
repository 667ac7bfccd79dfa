package mirror_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// wait makes waiting claims, as an idle worker does, until one delivers or the time is up.
func (p *process) wait(most int, testTimeout time.Duration) (deliveries []*adapters.Delivery, took time.Duration) {
	p.Helper()
	start := time.Now()
	for len(deliveries) == 0 && time.Since(start) < testTimeout {
		reply, err := p.exchange("a", nil, adapters.Claim{Max: most, Wait: 20 * time.Second})
		expect.NoError(p.T, err)
		deliveries = reply.Deliveries
	}
	return deliveries, time.Since(start)
}

// longPoller waits as SQS does: to the end, unless a task comes.
type longPoller struct{ faultyDriver }

func (d longPoller) Capabilities() adapters.Capabilities {
	can := d.faultyDriver.Capabilities()
	can.LongPoll = 20 * time.Second
	return can
}

func (d longPoller) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	claim.Interrupt = nil
	return d.faultyDriver.Exchange(ctx, settles, claim)
}

func (w *world) useLongPolls() {
	w.wrapBroker = func(d faultyDriver) adapters.Driver { return longPoller{d} }
}

func wakesForEitherSource(w *world) {
	producer, worker := w.start(), w.startWorker()
	for _, n := range []adapters.Node{unique("row"), unique("row"), task("plain"), unique("row"), task("plain")} {
		time.AfterFunc(3*time.Second, func() { producer.push(n) })
		deliveries, took := worker.wait(5, time.Minute)
		expect.Equal(w.T, "what came", jobsOf(deliveries), []string{n.Job})
		expect.Equal(w.T, "it came at once", took < 4*time.Second, true)
		expect.NoError(w.T, worker.settle("a", attempt.Done(deliveries[0])))
	}
}

func TestAWaitEndsForEitherSource(t *testing.T) { on(t, wakesForEitherSource, allKinds...) }

func TestALongPollHoldsUpNoRow(t *testing.T) {
	on(t, func(w *world) {
		w.useLongPolls()
		wakesForEitherSource(w)
	}, ordinary)
}

func TestALongPollStrandsNoTask(t *testing.T) {
	for name, leave := range map[string]func(*process){
		"the worker is full": func(*process) { time.Sleep(3 * time.Second) },
		"the worker stops":   func(p *process) { expect.NoError(p.T, p.a.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				w.useLongPolls()
				p, other := w.start(), w.start()
				time.AfterFunc(time.Second, func() { other.push(unique("row")) })
				time.AfterFunc(2*time.Second, func() { other.push(task("plain")) })
				deliveries, _ := p.wait(1, time.Minute)
				expect.Equal(w.T, "what came", jobsOf(deliveries), []string{"row"})
				leave(p)
				expect.Equal(w.T, "tally", other.take("a", "plain")[0].Tally, adapters.Tally{})
			}, ordinary)
		})
	}
}

func TestAWaitIsInterrupted(t *testing.T) {
	on(t, func(w *world) {
		stop, start := make(chan struct{}), time.Now()
		time.AfterFunc(time.Second, func() { close(stop) })
		_, err := w.start().exchange("a", nil, adapters.Claim{Max: 1, Wait: time.Minute, Interrupt: stop})
		expect.NoError(w.T, err)
		expect.Equal(w.T, "it ended at once", time.Since(start) < 2*time.Second, true)
	}, allKinds...)
}

func TestAWaitGetsNoMoreThanItAsksFor(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		for _, n := range []adapters.Node{unique("one"), unique("two"), task("three"), task("four")} {
			p.push(n)
		}
		deliveries, _ := p.wait(3, time.Minute)
		expect.Equal(w.T, "within the room", len(deliveries) <= 3, true)
		rest := w.start().claim("a", 10)
		expect.Equal(w.T, "deliveries in all", len(deliveries)+len(rest), 4)
	}, allKinds...)
}

func TestPauseHoldsEveryWorker(t *testing.T) {
	on(t, func(w *world) {
		person, worker := w.start(), w.startWorker()
		time.AfterFunc(time.Second, func() {
			expect.NoError(w.T, person.a.Pause(w.Context(), true))
			person.push(task("plain"))
			person.push(unique("row"))
		})
		deliveries, _ := worker.wait(2, 5*time.Second)
		expect.Equal(w.T, "deliveries to a worker that was waiting", deliveries, nil)
		expect.Equal(w.T, "what ran", worker.drain(), nil)
		stats, err := worker.a.Stats(w.Context())
		expect.NoError(w.T, err)
		expect.Equal(w.T, "paused", stats.Paused, true)

		expect.NoError(w.T, person.a.Pause(w.Context(), false))
		expect.Equal(w.T, "what ran", slices.Sorted(slices.Values(worker.drain())), []string{"plain", "row"})
	}, allKinds...)
}

func TestTheSourceWithHigherPrioritiesGoesFirstAndStarvesNone(t *testing.T) {
	for _, urgent := range []string{"plain", "tree"} {
		on(t, func(w *world) {
			p := w.start()
			for range 40 {
				for _, n := range []adapters.Node{task("plain"), task("tree", inB(task("child")))} {
					if n.Job == urgent {
						n.Priority = 5
					}
					p.push(n)
				}
			}
			taken := map[string]int{}
			for range 32 {
				reply, err := p.exchange("a", nil, adapters.Claim{Max: 1})
				expect.NoError(w.T, err)
				taken[reply.Deliveries[0].Job]++
			}
			if taken[urgent] < 24 || taken[urgent] == 32 {
				w.Errorf("with %q urgent, the worker took %v", urgent, taken)
			}
		}, withRecords)
	}
}

func TestALongPollEndsWithItsCallersContext(t *testing.T) {
	on(t, func(w *world) {
		w.useLongPolls()
		p, start := w.start(), time.Now()
		ctx, cancel := context.WithCancel(w.Context())
		stop := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(stop) })
		time.AfterFunc(2*time.Second, cancel)
		_, _ = p.a.Exchange(ctx, nil, adapters.Claim{Max: 1, Lease: lease, Wait: time.Minute, Interrupt: stop})
		expect.NoError(w.T, p.a.Close())
		expect.Equal(w.T, "the time to stop", time.Since(start), 2*time.Second)
	}, ordinary)
}
