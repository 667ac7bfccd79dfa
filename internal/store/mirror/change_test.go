package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestCancelledTaskIsBuriedUnrun(t *testing.T) {
	for name, newTask := range map[string]func(string) adapters.Node{"plain": func(job string) adapters.Node { return task(job) }, "unique": unique} {
		t.Run(name, func(t *testing.T) {
			on(t, func(w *world) {
				p := w.startWorker()
				running := p.push(newTask("running"))
				d := p.take("a", "running")[0]
				waiting, spared := p.push(newTask("waiting")), p.push(newTask("spared"))
				for _, id := range []string{running, waiting, spared} {
					expect.NoError(w.T, w.start().change(adapters.Cancel, id))
					expect.Equal(w.T, "error", p.expect(id, adapters.Failed).Error, "cancelled")
				}
				expect.NoError(w.T, p.change(adapters.Retry, spared))
				expect.ErrorIs(w.T, p.settle("a", renew(d, 0)), adapters.ErrCancelled)
				expect.Equal(w.T, "what ran", p.drain(), []string{"spared"})
				expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Failed: 2, adapters.Finished: 1})
				expect.ErrorIs(w.T, p.change(adapters.Cancel, spared), adapters.ErrWrongStatus)
				expect.ErrorIs(w.T, p.change(adapters.Cancel, "unknown"), adapters.ErrNotFound)
			}, allKinds...)
		})
	}
}

func TestRetryStartsARowAfresh(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		id := p.push(unique("row"))
		expect.NoError(w.T, p.settle("a", retry(p.take("a", "row")[0], time.Hour)))
		expect.NoError(w.T, p.change(adapters.Cancel, id))
		expect.NoError(w.T, p.change(adapters.Retry, id))
		expect.Equal(w.T, "tally", p.take("a", "row")[0].Tally, adapters.Tally{})
	}, allKinds...)
}

func TestRetryThatTheBrokerRefusesLeavesTheTaskFailed(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		id := p.push(task("plain"))
		expect.NoError(w.T, p.settle("a", attempt.Bury(p.take("a", "plain")[0])))
		expect.ErrorIs(w.T, p.change(adapters.Retry, id), errors.ErrUnsupported)
		p.expect(id, adapters.Failed)
	}, ordinary)
}

func TestATaskThatSucceedsDuringItsDeletionIsGone(t *testing.T) {
	on(t, func(w *world) {
		worker, operator := w.start(), w.start()
		for calls := range 3 {
			id := worker.push(task("plain"))
			d := worker.take("a", "plain")[0]
			operator.setFault(func(_ context.Context, _ string, do func()) error {
				if calls--; calls == -1 {
					expect.NoError(w.T, worker.settle("a", attempt.Done(d)))
				}
				do()
				return nil
			})
			expect.NoError(w.T, operator.change(adapters.Delete, id))
			expect.Equal(w.T, "finished", worker.counts("a")[adapters.Finished], 0)
		}
	}, ordinary)
}

func TestDeletedTasksAreGoneAndNeverRun(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		finished := p.push(task("finished"))
		p.run("finished")
		root := p.push(followed(task("root", task("child"))))
		p.run("root")
		plain := p.push(task("plain"))
		pause()
		for _, id := range []string{finished, root, plain} {
			expect.NoError(w.T, p.change(adapters.Delete, id))
			p.expectGone(id)
		}
		p.expectGone(root + ".1")
		expect.Equal(w.T, "what ran", p.drain(), nil)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{})
	}, allKinds...)
}

func TestPurgeEmptiesTheQueueAndStartsNothing(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.limits = oneAtATime(w, "child")
		later := task("later")
		later.Delay = time.Minute
		root := p.push(followed(task("root", task("child"), task("child"), later)))
		p.run("root")
		held := p.take("a", "child")[0]
		plain, key := p.push(task("plain")), p.push(unique("key"))
		pause()

		expect.NoError(w.T, p.a.Purge(w.Context()))
		for _, id := range []string{root, root + ".1", root + ".2", root + ".3", plain, key} {
			p.expectGone(id)
		}
		expect.ErrorIs(w.T, p.settle("a", attempt.Done(held)), adapters.ErrLeaseLost)
		expect.Equal(w.T, "what ran", p.drain(), nil)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{})
		p.expect(p.push(unique("key")), adapters.Waiting)
	}, ordinary, forwarded)
}

func TestPurgeThatIsRefusedDeletesNothing(t *testing.T) {
	on(t, func(w *world) {
		p := w.start()
		id := p.push(unique("row"))
		expect.ErrorIs(w.T, p.a.Purge(w.Context()), errors.ErrUnsupported)
		p.expect(id, adapters.Waiting)
	}, withRecords)
}

var errOutOfReach = fmt.Errorf("%w: too many are buried", adapters.ErrIncomplete)

// crowdedBroker can reach none of its buried tasks, as SQS cannot reach all of very many.
type crowdedBroker struct{ faultyDriver }

func (crowdedBroker) Find(context.Context, string) (adapters.Task, error) {
	return adapters.Task{}, errOutOfReach
}

func (crowdedBroker) List(context.Context, adapters.Query) (adapters.Page, error) {
	return adapters.Page{}, errOutOfReach
}

func (crowdedBroker) Change(_ context.Context, _ adapters.Change, ids []string) []error {
	return batch.Fail(len(ids), errOutOfReach)
}

func TestWhatTheBrokerCannotReachIsReportedAndHidesNoRow(t *testing.T) {
	on(t, func(w *world) {
		w.wrapBroker = func(d faultyDriver) adapters.Driver { return crowdedBroker{d} }
		p := w.start()
		rows, plain := []string{p.push(unique("one")), p.push(unique("two"))}, p.push(task("plain"))
		for _, d := range p.take("a", "one", "two", "plain") {
			expect.NoError(w.T, p.settle("a", attempt.Bury(d)))
		}
		_, err := p.a.Find(w.Context(), "unknown")
		expect.ErrorIs(w.T, err, adapters.ErrIncomplete)
		expect.ErrorIs(w.T, p.change(adapters.Retry, "unknown"), adapters.ErrIncomplete)
		expect.ErrorIs(w.T, p.change(adapters.Delete, plain), adapters.ErrIncomplete)

		query := adapters.Query{Status: adapters.Failed, Limit: 1}
		for _, id := range rows {
			page, err := p.a.List(w.Context(), query)
			expect.NoError(w.T, err)
			expect.Equal(w.T, "the listed task", page.Tasks[0].ID, id)
			query.Cursor = page.Next
		}
		_, err = p.a.List(w.Context(), query)
		expect.ErrorIs(w.T, err, adapters.ErrIncomplete)
		expect.Equal(w.T, "the error", err.Error(), errOutOfReach.Error())
	}, ordinary, forwarded)
}
