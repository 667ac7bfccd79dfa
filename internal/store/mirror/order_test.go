package mirror_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func grouped(n adapters.Node) adapters.Node {
	n.Group = "group"
	return n
}

func debounced(job string) adapters.Node {
	n := task(job)
	n.Delay, n.Plan = time.Minute, &adapters.Plan{Debounce: "key"}
	return n
}

func keyed(job, key string) adapters.Node {
	n := task(job)
	n.Key = key
	return n
}

func TestAGroupKeepsItsOrderThroughARetryAndACrash(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		p.push(grouped(task("first")))
		p.push(grouped(task("second", task("child"))))
		p.push(grouped(task("third")))
		p.push(task("plain"))
		taken := p.claim("a", 10)
		slices.SortFunc(taken, func(a, b *adapters.Delivery) int { return int(a.Job[0]) - int(b.Job[0]) })
		expect.Equal(w.T, "the first jobs", jobsOf(taken), []string{"first", "plain"})
		expect.NoError(w.T, p.settle("a", retry(taken[0], time.Minute)))
		expect.NoError(w.T, p.settle("a", attempt.Done(taken[1])))
		p.take("a")
		time.Sleep(time.Minute)
		p.take("a", "first")
		time.Sleep(lease + time.Second)
		expect.NoError(w.T, p.settle("a", attempt.Bury(p.take("a", "first")[0])))
		p.run("second")
		expect.Equal(w.T, "the rest", slices.Sorted(slices.Values(p.drain())), []string{"child", "third"})
	}, allKinds...)
}

func TestTheLastDebouncedPushRuns(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		replace := func(job, id string) {
			_, err := p.tryPush(debounced(job))
			replaced, _ := errors.AsType[*adapters.ReplacedError](err)
			expect.Equal(w.T, "the answer", replaced, &adapters.ReplacedError{ID: id})
		}
		id := p.push(debounced("first"))
		time.Sleep(50 * time.Second)
		replace("second", id)
		time.Sleep(50 * time.Second)
		p.take("a")
		time.Sleep(10 * time.Second)
		running := p.take("a", "second")[0]
		replace("fourth", p.push(debounced("third")))
		expect.NoError(w.T, p.settle("a", attempt.Bury(running)))
		expect.Equal(w.T, "what ran", p.drain(), []string{"fourth"})
	}, allKinds...)
}

func TestAFairQueueLetsAKeyPassTheBrokersBacklog(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		claim := func() []*adapters.Delivery {
			pause()
			reply, err := p.exchange("a", nil, adapters.Claim{Max: 2, Fair: true})
			expect.NoError(w.T, err)
			return reply.Deliveries
		}
		for range 250 {
			p.push(keyed("busy", "ann"))
		}
		p.push(keyed("quiet", "bob"))
		expect.NoError(w.T, p.a.Pause(w.Context(), true))
		expect.Equal(w.T, "the jobs of a paused queue", jobsOf(claim()), []string(nil))
		expect.NoError(w.T, p.a.Pause(w.Context(), false))
		expect.Equal(w.T, "the first jobs", jobsOf(claim()), []string{"busy", "quiet"})
		counts := p.counts("a")
		expect.Equal(w.T, "the tasks that wait and run", []int64{counts[adapters.Waiting], counts[adapters.Running]}, []int64{249, 2})
	}, allKinds...)
}

func TestAPausedKeyIsPassedOverWhereverItsTaskHasItsRow(t *testing.T) {
	on(t, func(w *world) {
		p := w.startWorker()
		claim := func() []*adapters.Delivery {
			pause()
			reply, err := p.exchange("a", nil, adapters.Claim{Max: 10, Fair: true})
			expect.NoError(w.T, err)
			return reply.Deliveries
		}
		for _, n := range []adapters.Node{task("plain"), task("root", task("child")), grouped(task("grouped"))} {
			n.Key = n.Job
			p.push(n)
			expect.Equal(w.T, "the job that pauses its key", jobsOf(claim()), []string{n.Job})
			change := adapters.Change{Action: adapters.PauseKey, Delay: new(time.Hour)}
			expect.NoError(w.T, batch.First(p.a.Change(w.Context(), change, []string{n.Key})))
			p.push(keyed("put off", n.Key))
			p.push(keyed("other", "other"))
			expect.Equal(w.T, "the jobs after a pause by "+n.Job, jobsOf(claim()), []string{"other"})
		}
	}, allKinds...)
}
