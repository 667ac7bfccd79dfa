package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
)

// story is a task's way from its push to the end of its tree.
type story struct {
	root    adapters.Node
	adds    []adapters.Node // the children that the root's job adds
	limited bool
	jobs    []string // all that must run, sorted
	depth   int      // how many rounds of work that takes
	kinds   []kind
}

func stories() map[string]story {
	plain := story{root: task("root"), jobs: []string{"root"}, depth: 1, kinds: []kind{ordinary, withRecords}}
	limited, growing := plain, plain
	limited.limited = true
	growing.adds, growing.jobs, growing.kinds = []adapters.Node{inB(task("child"))}, []string{"child", "root"}, allKinds

	tree := story{root: followed(task("root", inB(task("child")))), jobs: []string{"child", "on-finished", "root"}, depth: 2}
	tree.kinds = []kind{ordinary, forwarded}
	limitedRow := story{root: unique("root"), limited: true, jobs: []string{"root"}, depth: 1, kinds: []kind{forwarded}}
	return map[string]story{"plain": plain, "limited": limited, "growing": growing, "tree": tree, "limited row": limitedRow}
}

// work is a worker that repeats a failed settle once. It counts the runs, and those whose success was confirmed.
func (s story) work(p *process, rounds int, runs, confirmed map[string]int) {
	for range rounds {
		for _, queue := range []string{"a", "b"} {
			pause()
			p.queue(queue).Flush(p.Context())
			reply, _ := p.exchange(queue, nil, adapters.Claim{Max: 10})
			for _, d := range reply.Deliveries {
				if confirmed[d.Job] > 0 {
					p.Errorf("%s runs again after its success was confirmed", d.Job)
				}
				settle := attempt.Done(d)
				if d.Job == "root" {
					settle.Children = s.adds
				}
				runs[d.Job]++
				err := p.settle(queue, settle)
				if errors.Is(err, adapters.ErrUnreachable) {
					err = p.settle(queue, settle)
				}
				if err == nil {
					confirmed[d.Job]++
				}
			}
		}
	}
}

// play has one process go through the story under a fault, and another finish it.
func (s story) play(w *world, inject func(*process) func() bool, mayRepeat bool) (struck bool) {
	runs, confirmed := map[string]int{}, map[string]int{}
	first, second := w.start(), w.start()
	if s.limited {
		first.limits, second.limits = running(w, 5), running(w, 5)
	}
	hasStruck := inject(first)
	id, err := first.tryPush(s.root)
	if err != nil {
		s.root.ID = id
		second.push(s.root)
	}
	s.work(first, s.depth, runs, confirmed)
	struck = hasStruck()

	// A message's lease may have to run out, and then that of its record or its row.
	for range 2 {
		time.Sleep(lease + time.Second)
		s.work(second, 1, runs, confirmed)
	}
	s.work(second, s.depth, runs, confirmed)

	second.expect(id, adapters.Finished)
	var jobs []string
	for job, n := range runs {
		jobs = append(jobs, job)
		if n > 2 || n > 1 && !mayRepeat {
			w.Errorf("%s ran %d times", job, n)
		}
	}
	slices.Sort(jobs)
	expect.Equal(w.T, "what ran", jobs, s.jobs)
	for _, queue := range []string{"a", "b"} {
		counts := second.counts(queue)
		delete(counts, adapters.Finished)
		expect.Equal(w.T, "what is left in "+queue, counts, adapters.Counts{})
	}
	return struck
}

// atEachStep plays each story with a fault at its first call, at its second, and so on to its end.
// A quick run tries every third call, since SQLite is slow under the race detector.
func atEachStep(t *testing.T, mayRepeat bool, inject func(p *process, step int) func() bool) {
	for name, s := range stories() {
		for _, k := range s.kinds {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				for step, struck := 0, true; struck && !t.Failed(); step += testapp.Scale(3, 1) {
					t.Run(fmt.Sprint(step), func(t *testing.T) {
						struck = false
						on(t, func(w *world) { struck = s.play(w, func(p *process) func() bool { return inject(p, step) }, mayRepeat) }, k)
					})
				}
			})
		}
	}
}

func TestACrashAtAnyStepLosesNothing(t *testing.T) {
	atEachStep(t, true, (*process).crashAfter)
}

func TestALostReplyAtAnyStepLosesAndDoublesNothing(t *testing.T) {
	atEachStep(t, false, (*process).loseReplyAfter)
}

// failAfterStore lets one call reach the store, and then makes the named calls fail.
func (p *process) failAfterStore(calls ...string) {
	p.setFault(func(_ context.Context, call string, do func()) error {
		do()
		if call == "store" {
			p.fail(errDown, calls...)
		}
		return nil
	})
}

func TestUnwrittenOutcomeHasNoOtherCountedTwice(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("stored"))
		p.push(task("unwritten"))
		taken := p.take("a", "stored", "unwritten")
		settles := []adapters.Settle{attempt.Done(taken[0], task("child")), attempt.Done(taken[1], task("child"))}
		p.failAfterStore("exchange", "change")
		expect.ErrorIs(w.T, p.settle("a", settles[0]), adapters.ErrUnreachable)

		p.fail(errDown, "store")
		reply, err := p.exchange("a", settles, adapters.Claim{})
		expect.NoError(w.T, errors.Join(err, reply.Errors[0]))
		expect.ErrorIs(w.T, reply.Errors[1], adapters.ErrUnreachable)
		p.mend()
		expect.NoError(w.T, p.settle("a", settles[1]))
		expect.Equal(w.T, "what ran", p.drain(), []string{"child", "child"})
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 4})
	}, withRecords)
}

func TestJobThatIsGivenUpDoesNotRunBesideItsChildren(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("root"))
		d := p.take("a", "root")[0]
		p.loseReplies("store")
		expect.ErrorIs(w.T, p.settle("a", attempt.Done(d, task("child"))), adapters.ErrUnreachable)
		expect.NoError(w.T, p.settle("a", adapters.Settle{Delivery: d, Verb: adapters.Forget}))
		expect.Equal(w.T, "what ran", w.start().drain(), []string{"child"})
	}, ordinary, withRecords)
}

func TestUnsureMoveRunsOnceOnAWorkerWithoutTheLimit(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.limits = running(w, 1)
		p.push(task("job"))
		var calls atomic.Int64
		p.setFault(func(_ context.Context, call string, do func()) error {
			if call != "store" {
				do()
				return nil
			}
			// The calls are a claim, the read of the record, and the move.
			n := calls.Add(1)
			if n <= 3 {
				do()
			}
			if n >= 3 {
				return errDown
			}
			return nil
		})
		_, _ = p.exchange("a", nil, adapters.Claim{Max: 1})
		expect.Equal(w.T, "what ran", w.start().drain(), []string{"job"})
	}, ordinary, withRecords)
}

func TestSuccessThatNeitherStoreNorBrokerTookIsNotConfirmed(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		p.push(task("job"))
		delivery := p.take("a", "job")[0]
		time.Sleep(2 * lease)
		reply, err := w.bare("a").Exchange(w.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
		expect.NoError(w.T, err)
		expect.Equal(w.T, "what another worker takes", jobsOf(reply.Deliveries), []string{"job"})

		p.fail(errDown, "store")
		expect.ErrorIs(w.T, p.settle("a", attempt.Done(delivery)), adapters.ErrLeaseLost)
	}, ordinary)
}
