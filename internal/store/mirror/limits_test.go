package mirror_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/offload"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// running returns a limit on all the tasks of a queue.
func running(w *world, most int) *adapters.Limits {
	l, err := limits.New("a", &adapters.Rule{Limit: adapters.Limit{Running: most}}, nil, nil)
	must(w.T, err)
	return l
}

// oneAtATime returns a limit on a job.
func oneAtATime(w *world, job string) *adapters.Limits {
	l, err := limits.New("a", nil, map[string]*adapters.Rule{job: {Limit: adapters.Limit{Running: 1}}}, nil)
	must(w.T, err)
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
		must(w.T, p.change(adapters.Cancel, cancelled))
		equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Running: 1, adapters.Waiting: 1, adapters.Failed: 1, adapters.Finished: 1})

		must(w.T, p.settle("a", done(first)))
		d := p.take("a", "limited")[0]
		equal(w.T, "message", []any{d.ID, d.Payload, d.Tally}, []any{second, large.Payload, adapters.Tally{}})
		must(w.T, p.change(adapters.Retry, cancelled))
		p.take("a")
		must(w.T, p.settle("a", done(d)))
		equal(w.T, "what ran", p.drain(), []string{"limited"})
	}, allKinds...)
}

func TestLimitOnForwardedTasks(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.limits = oneAtATime(w, "child")
		root := p.push(task("root", task("child"), task("child"), task("child")))
		p.run("root")
		d := p.take("a", "child")[0]
		must(w.T, p.settle("a", renew(d, 0.5)))
		equal(w.T, "progress", p.expect(d.ID, adapters.Running).Progress, 0.5)
		equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Success: 1, adapters.Running: 1, adapters.Waiting: 2})
		must(w.T, p.settle("a", bury(d)))

		d = p.take("a", "child")[0]
		must(w.T, p.change(adapters.Cancel, d.ID))
		is(w.T, p.settle("a", renew(d, 0)), adapters.ErrCancelled)
		must(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))
		p.run("child")

		must(w.T, p.change(adapters.Retry, root))
		p.run("child")
		p.run("child")
		p.expect(root, adapters.Finished)
		equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 4})
	}, forwarded)
}

func TestLimitLeavesAnotherFrameworksTasksAtTheBroker(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.limits = running(w, 5)
		p.push(task("foreign"))
		reply, err := p.exchange("a", nil, adapters.Claim{Max: 1, Leaves: func(job string) bool { return job == "foreign" }})
		must(w.T, err)
		must(w.T, p.settle("a", adapters.Settle{Delivery: reply.Deliveries[0], Verb: adapters.Leave}))
		reply, err = w.bare("a").Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
		must(w.T, err)
		equal(w.T, "what the other framework finds", jobsOf(reply.Deliveries), []string{"foreign"})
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
	must(w.T, err)
	w.wrapBroker = func(d faultyDriver) adapters.Driver { return smallBroker{d} }
	w.offload = func(d adapters.Driver) adapters.Driver { return offload.Wrap(d, store, "a") }
	return func() (n int) {
		for _, err := range store.List(context.Background(), "") {
			must(w.T, err)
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
		must(w.T, p.change(adapters.Cancel, retried))
		must(w.T, p.settle("a", bury(blocker)))
		must(w.T, p.change(adapters.Cancel, deleted))
		equal(w.T, "what ran", p.drain(), nil)
		equal(w.T, "blobs", countBlobs(), 2)

		must(w.T, p.change(adapters.Delete, deleted))
		equal(w.T, "blobs", countBlobs(), 1)
		must(w.T, p.change(adapters.Retry, retried))
		d := p.take("a", "job")[0]
		payload, err := d.Load(w.Context())
		must(w.T, err)
		equal(w.T, "payload", payload, large.Payload)
		must(w.T, p.settle("a", done(d)))
		equal(w.T, "blobs", countBlobs(), 0)
	}, allKinds...)
}
