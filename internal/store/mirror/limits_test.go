package mirror_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// running returns a limit on all the tasks of a queue.
func running(w *world, most int) *adapters.Limits {
	l, err := limits.New("a", &adapters.Rule{Limit: adapters.Limit{Running: most}}, nil, nil)
	expect.NoError(w.T, err)
	return l
}

// oneAtATime returns a limit on a job.
func oneAtATime(w *world, job string) *adapters.Limits {
	l, err := limits.New("a", nil, map[string]*adapters.Rule{job: {Limit: adapters.Limit{Running: 1}}}, nil)
	expect.NoError(w.T, err)
	return l
}

func TestLimitHoldsTasksInOrderAndLetsOthersPass(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.limits = oneAtATime(w, "limited")
		large := task("limited")
		large.Payload = bytes.Repeat([]byte("x"), 5000)
		p.push(task("limited"))
		first := p.take("a", "limited")[0]
		second, cancelled := p.push(large), p.push(task("limited"))
		p.push(task("free"))
		p.run("free")
		p.expect(second, adapters.Waiting)
		expect.NoError(w.T, p.change(adapters.Cancel, cancelled))
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Running: 1, adapters.Waiting: 1, adapters.Failed: 1, adapters.Finished: 1})

		expect.NoError(w.T, p.settle("a", attempt.Done(first)))
		d := p.take("a", "limited")[0]
		expect.Equal(w.T, "message", []any{d.ID, d.Payload, d.Tally}, []any{second, large.Payload, adapters.Tally{}})
		expect.NoError(w.T, p.change(adapters.Retry, cancelled))
		p.take("a")
		expect.NoError(w.T, p.settle("a", attempt.Done(d)))
		expect.Equal(w.T, "what ran", p.drain(), []string{"limited"})
	}, allKinds...)
}

func TestLimitOnForwardedTasks(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.limits = oneAtATime(w, "child")
		root := p.push(task("root", task("child"), task("child"), task("child")))
		p.run("root")
		d := p.take("a", "child")[0]
		expect.NoError(w.T, p.settle("a", renew(d, 0.5)))
		expect.Equal(w.T, "progress", p.expect(d.ID, adapters.Running).Progress, 0.5)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Success: 1, adapters.Running: 1, adapters.Waiting: 2})
		expect.NoError(w.T, p.settle("a", attempt.Bury(d)))

		d = p.take("a", "child")[0]
		expect.NoError(w.T, p.change(adapters.Cancel, d.ID))
		expect.ErrorIs(w.T, p.settle("a", renew(d, 0)), adapters.ErrCancelled)
		expect.NoError(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))
		p.run("child")

		expect.NoError(w.T, p.change(adapters.Retry, root))
		p.run("child")
		p.run("child")
		p.expect(root, adapters.Finished)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 4})
	}, forwarded)
}

func TestLimitLeavesAnotherFrameworksTasksAtTheBroker(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.limits = running(w, 5)
		p.push(task("foreign"))
		reply, err := p.exchange("a", nil, adapters.Claim{Max: 1, Leaves: func(job string) bool { return job == "foreign" }})
		expect.NoError(w.T, err)
		expect.NoError(w.T, p.settle("a", adapters.Settle{Delivery: reply.Deliveries[0], Verb: adapters.Leave}))
		reply, err = w.bare("a").Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
		expect.NoError(w.T, err)
		expect.Equal(w.T, "what the other framework finds", jobsOf(reply.Deliveries), []string{"foreign"})
	}, forwarded)
}

// smallBroker takes no payload of more than 100 bytes.
type smallBroker struct{ faultyDriver }

func (d smallBroker) Capabilities() adapters.Capabilities {
	can := d.faultyDriver.Capabilities()
	can.MaxPayload = 100
	return can
}

// useOffload returns a count of the blobs.
func (w *world) useOffload() (count func() int) {
	store, err := blobs.Open(w.TempDir())
	expect.NoError(w.T, err)
	w.wrapBroker = func(d faultyDriver) adapters.Driver { return smallBroker{d} }
	w.offload = func(d adapters.Driver) adapters.Driver { return offload.Wrap(d, store, "a") }
	return func() (n int) {
		for _, err := range store.List(context.Background(), "") {
			expect.NoError(w.T, err)
			n++
		}
		return n
	}
}

func TestOffloadedTaskKeepsItsBlobUntilItIsOver(t *testing.T) {
	on(t, func(w *world) {
		countBlobs := w.useOffload()
		p := w.startWorker()
		p.limits = oneAtATime(w, "job")
		p.push(task("job"))
		blocker := p.take("a", "job")[0]
		large := task("job")
		large.Payload = bytes.Repeat([]byte("x"), 1000)
		retried, deleted := p.push(large), p.push(large)

		// The broker does not hear that they have moved, so it has second copies.
		p.setFault(func(_ context.Context, call string, do func()) error {
			if call == "exchange" || call == "change" {
				defer p.fail(errDown, "exchange", "change")
			}
			do()
			return nil
		})
		_, _ = p.exchange("a", nil, adapters.Claim{Max: 5})
		p.mend()
		expect.NoError(w.T, p.change(adapters.Cancel, retried))
		expect.NoError(w.T, p.settle("a", attempt.Bury(blocker)))
		expect.NoError(w.T, p.change(adapters.Cancel, deleted))
		expect.Equal(w.T, "what ran", p.drain(), nil)
		expect.Equal(w.T, "blobs", countBlobs(), 2)

		expect.NoError(w.T, p.change(adapters.Delete, deleted))
		expect.Equal(w.T, "blobs", countBlobs(), 1)
		expect.NoError(w.T, p.change(adapters.Retry, retried))
		d := p.take("a", "job")[0]
		payload, err := d.Load(w.Context())
		expect.NoError(w.T, err)
		expect.Equal(w.T, "payload", payload, large.Payload)
		expect.NoError(w.T, p.settle("a", attempt.Done(d)))
		expect.Equal(w.T, "blobs", countBlobs(), 0)
	}, allKinds...)
}
