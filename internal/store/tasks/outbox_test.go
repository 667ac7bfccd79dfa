package tasks_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// operation prepares something that sends signals to so many tasks in another queue. It
// returns that action, which is safe to repeat, and the jobs that must run after it.
type operation func(p *process, n int) (act func(*process) error, runs map[string]int)

var operations = map[string]operation{
	"Push": func(p *process, n int) (func(*process) error, map[string]int) {
		tree := wideTree(n)
		tree.ID = p.newID()
		return func(p *process) error { return p.send(tree) }, map[string]int{"root": 1, "child": n, "on-finished": 1}
	},
	"ParentSucceeds": func(p *process, n int) (func(*process) error, map[string]int) {
		p.push(wideTree(1))
		success := attempt.Done(p.claim("a", 1)[0], slices.Repeat([]adapters.Node{task("b", "added")}, n)...)
		return func(p *process) error { return p.settle("a", success) }, map[string]int{"child": 1, "added": n, "on-finished": 1}
	},
	"ChildSucceeds": func(p *process, n int) (func(*process) error, map[string]int) {
		_, child := p.startChild(1)
		success := attempt.Done(child, slices.Repeat([]adapters.Node{task("a", "added")}, n)...)
		return func(p *process) error { return p.settle("b", success) }, map[string]int{"added": n, "on-finished": 1}
	},
	"ChildFails": func(p *process, n int) (func(*process) error, map[string]int) {
		_, child := p.startChild(n)
		return func(p *process) error { return p.settle("b", attempt.Bury(child)) }, map[string]int{"child": n - 1, "on-failed": 1}
	},
	"Retry": func(p *process, n int) (func(*process) error, map[string]int) {
		root, child := p.startChild(n)
		p.must(p.settle("b", attempt.Bury(child)))
		p.flushOutboxes()
		retry := func(p *process) error { return unless(adapters.ErrWrongStatus, p.change("a", adapters.Retry, root)) }
		return retry, map[string]int{"child": n, "on-failed": 1, "on-finished": 1}
	},
	"Delete": func(p *process, n int) (func(*process) error, map[string]int) {
		root, _ := p.startChild(n)
		return func(p *process) error { return unless(adapters.ErrNotFound, p.change("a", adapters.Delete, root)) }, map[string]int{}
	},
}

func unless(harmless, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// wideTree has its root in "a", and its children and follow-ups in "b".
func wideTree(children int) adapters.Node {
	root := task("a", "root", slices.Repeat([]adapters.Node{task("b", "child")}, children)...)
	root.Plan.OnFinished, root.Plan.OnFailed = new(task("b", "on-finished")), new(task("b", "on-failed"))
	return root
}

// startChild pushes a wide tree, lets its root succeed, and takes one child.
func (p *process) startChild(children int) (root string, child *adapters.Delivery) {
	root = p.push(wideTree(children))
	p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0])))
	p.flushOutboxes()
	return root, p.claim("b", 1)[0]
}

// fault is what happens to one of a process's scripts.
type fault int

const (
	crash     fault = iota // neither it nor any later one is sent
	lostReply              // it runs, and the process is told that it failed
	stall                  // it is sent only when another process has done everything
)

// In a Cluster every signal between two queues goes through an outbox.
func TestFaultAtAnyStepBetweenSlotsLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	for name, op := range operations {
		t.Run(name, func(t *testing.T) { atEachStep(t, cluster, op, 2, crash, lostReply, stall) })
	}
}

// On one server, only what is too much for one script does. For as long as it lasts, a stall is also a crash.
func TestFaultAtAnyStepOfALargeTreeLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	for _, name := range []string{"Push", "ParentSucceeds", "Delete"} {
		t.Run(name, func(t *testing.T) { atEachStep(t, server, operations[name], 2100, stall) })
	}
}

func atEachStep(t *testing.T, s servers, op operation, size int, faults ...fault) {
	w := newWorld(t, s)
	act, _ := op(w.observer, size)
	var steps, backlog atomic.Int64
	p := w.start()
	p.intercept(func(_ context.Context, send func() error) error {
		steps.Add(1)
		backlog.Add(w.undelivered())
		return send()
	})
	w.must(act(p))
	p.close()
	if backlog.Load() == 0 {
		t.Fatal("the operation does not use an outbox")
	}
	sideBySide(t, int(steps.Load())*len(faults), func(t *testing.T, i int) {
		meetFault(newWorld(t, s), op, size, faults[i%len(faults)], int64(1+i/len(faults)))
	})
}

// meetFault has a victim act, and another process repeat that and do all that follows.
func meetFault(w *world, op operation, size int, f fault, step int64) {
	heir, victim := w.observer, w.start()
	act, want := op(heir, size)

	var steps atomic.Int64
	met, ended := make(chan struct{}), make(chan struct{})
	stalling, resume := context.WithCancel(w.Context())
	defer resume()
	victim.intercept(func(_ context.Context, send func() error) error {
		n := steps.Add(1)
		switch {
		case n > step && f == crash:
			return errDown
		case n != step:
			return send()
		case f == stall:
			close(met)
			<-stalling.Done()
			return send()
		case f == lostReply:
			_ = send()
		}
		close(met)
		return errDown
	})
	go func() {
		defer close(ended)
		_ = act(victim) // the heir repeats it in any case
		victim.close()
	}()
	select {
	case <-met:
	case <-ended:
	}

	w.must(act(heir))
	w.equal("what ran", heir.drain(), want)
	before := []adapters.Counts{heir.stats("a").Counts, heir.stats("b").Counts}
	resume()
	<-ended
	w.equal("what ran after the victim had ended", heir.drain(), map[string]int{})
	w.equal("the counts", []adapters.Counts{heir.stats("a").Counts, heir.stats("b").Counts}, before)

	for _, root := range heir.list("a", adapters.Query{Job: "root", Limit: adapters.MaxPage}) {
		heir.checkCounters(root.ID)
		if want["on-finished"] == 0 {
			w.equal("the root's status", root.Status, adapters.Failed)
			w.must(heir.change("a", adapters.Delete, root.ID))
		}
	}
	w.expectNothingLeft()
}

// checkCounters shows a signal that has come twice to a root whose children have all ended.
func (p *process) checkCounters(root string) {
	descendants := p.list("a", adapters.Query{Tree: root, Limit: adapters.MaxPage})[1:]
	failed := 0
	for _, descendant := range descendants {
		if descendant.Status == adapters.Failed {
			failed++
		}
	}
	rows, err := p.queue("a").Table().Read(p.Context(), []string{root}, false)
	p.must(err)
	p.equal("the root's size, runs, and open and failed children",
		[]int{rows[0].Size, rows[0].Runs, rows[0].Open, rows[0].Failed},
		[]int{len(descendants), len(descendants) - failed, failed, failed})
}

// A worker dies with its signals in the outbox, and nobody else serves its queue.
func TestWorkerOfAnotherQueuePassesOnAnAbandonedOutbox(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	sideBySide(t, 2, func(t *testing.T, paused int) {
		w := newWorld(t, cluster)
		victim, worker := w.start(), w.start()
		root := victim.push(wideTree(1))
		success := attempt.Done(victim.claim("a", 1)[0])
		w.must(victim.queue("a").Pause(w.Context(), paused == 1))
		victim.intercept(func(ctx context.Context, send func() error) error {
			if ctx.Value(inExchange{}) == nil {
				return errDown
			}
			return send()
		})
		_, err := victim.queue("a").Exchange(context.WithValue(w.Context(), inExchange{}, true), []adapters.Settle{success}, adapters.Claim{})
		w.must(err)
		w.equal("the entries in the outbox", w.undelivered(), int64(1))

		for _, job := range []string{"child", "on-finished"} {
			var taken []*adapters.Delivery
			expect.Eventually(t, job+" is delivered", func() bool {
				taken = worker.claim("b", 10)
				return len(taken) > 0
			})
			w.equal("what is delivered", jobsOf(taken), []string{job})
			w.must(worker.settle("b", attempt.Done(taken[0])))
		}
		w.equal("the root's status", worker.find(root).Status, adapters.Finished)
	})
}

// A producer dies when its tree has reached one of two other slots, and a person deletes what is there.
func TestDeletionDoesNotOvertakeTheRestOfItsTree(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startCluster(t))
	victim, person := w.start(), w.observer
	tree := task("a", "root", task("b", "child", task("c", "grandchild")))
	tree.ID = victim.newID()
	victim.intercept(func(_ context.Context, send func() error) error {
		if person.stats("b").Counts[adapters.Pending] > 0 {
			return errDown
		}
		return send()
	})
	w.must(victim.send(tree))
	w.equal("the grandchildren before the deletion", person.stats("c").Counts[adapters.Pending], int64(0))

	w.must(person.change("b", adapters.Delete, tree.ID+".1"))
	person.flushOutboxes()
	w.equal("the grandchildren after it", person.stats("c").Counts[adapters.Pending], int64(0))
}
