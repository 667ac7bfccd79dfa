package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// A plain task of another broker has added a child, which is released as it is stored.
func TestReleasedChildArrivesAfterItsOwnChildren(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startCluster(t))
	victim, other := w.start(), w.observer
	victim.intercept(func(_ context.Context, send func() error) error {
		if other.stats("b").Counts[adapters.Waiting] > 0 {
			return errDown
		}
		return send()
	})
	root := task("a", "root")
	root.ID = w.newID()
	success := adapters.Settle{Verb: adapters.Done, Children: []adapters.Node{task("b", "child", task("c", "grandchild"))}}
	rows := victim.queue("a").OutcomeRows(adapters.Row{Message: root.Message}, &success)
	w.must(batch.First(victim.queue("a").Table().Insert(w.Context(), []adapters.Insertion{{Rows: rows, Outcome: true}})))

	w.must(other.settle("b", attempt.Done(other.claim("b", 1)[0])))
	other.flushOutboxes()
	w.equal("what runs next", jobsOf(other.claim("c", 1)), []string{"grandchild"})
}

// unanswering is a hook under which the scripts on keys with a part in their name get no answer.
type unanswering struct {
	*process
	part string
}

func (u unanswering) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if cmd.Name() == "evalsha" && strings.Contains(fmt.Sprint(cmd.Args()[3]), u.part) {
			<-ctx.Done()
			return ctx.Err()
		}
		return next(ctx, cmd)
	}
}

func TestNodeThatHangsCostsOtherJobsNoLease(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	for part, grows := range map[string]bool{"{queue:a}": false, "{catalog}": true} {
		w := newWorld(t, cluster)
		w.observer.startChild(3)
		jobs := w.observer.claim("b", 2)
		worker := w.start()
		_, err := worker.queue("b").Check(w.Context())
		w.must(err)
		worker.redis.AddHook(unanswering{worker, part})

		settles := []adapters.Settle{attempt.Done(jobs[0], task("c", "added")), {Delivery: jobs[1], Verb: adapters.Renew}}
		reply, err := worker.queue("b").Exchange(w.Context(), settles, adapters.Claim{Lease: 4 * time.Second})
		w.must(err)
		w.equal("whether the children were added without "+part, batch.At(reply.Errors, 0) == nil, grows)
		w.must(batch.At(reply.Errors, 1))
	}
}

func TestSuccessThatCannotReadItsTreeIsHandedBackAtNoCost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startCluster(t))
	w.observer.startChild(3)
	job := w.observer.claim("b", 1)[0]
	worker := w.start()
	queue := worker.queue("b")
	_, err := queue.Check(w.Context())
	w.must(err)
	worker.redis.AddHook(unanswering{worker, "{queue:a}"})
	exchange := func(s adapters.Settle) error {
		reply, err := queue.Exchange(w.Context(), []adapters.Settle{s}, adapters.Claim{Lease: 4 * time.Second})
		w.must(err)
		return batch.At(reply.Errors, 0)
	}

	if err := exchange(attempt.Done(job, task("c", "added"))); err == nil || errors.Is(err, adapters.ErrLeaseLost) {
		t.Fatalf("the success got %v, want an error that lets the worker try again", err)
	}
	w.must(exchange(adapters.Settle{Delivery: job, Verb: adapters.Forget})) // the worker gives up
	after := w.observer.find(job.ID)
	w.equal("whether it is left to lose its lease", after.Status == adapters.Running, false)
	w.equal("the tally", after.Tally, job.Tally)
}

func TestOneRetryGivesAKeyToOneTree(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		for _, queue := range queues {
			p := newWorld(t, s).observer
			var roots []string
			for range 2 {
				tree := task("a", "root", task(queue, "child"))
				tree.Plan.Unique = "key"
				roots = append(roots, p.push(tree))
				p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0])))
				p.flushOutboxes()
				p.must(p.settle(queue, attempt.Bury(p.claim(queue, 1)[0])))
				p.flushOutboxes()
			}
			errs := p.queue("a").Change(p.Context(), adapters.Change{Action: adapters.Retry}, roots)
			_, refused := errors.AsType[*adapters.DuplicateError](errors.Join(errs...))
			p.equal("whether a retry was refused", refused, true)
			p.equal("what runs", p.drain(), map[string]int{"child": 1})
		}
	})
}

func TestARetryThatLeavesItsTreeFailedKeepsNoKey(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		w := newWorld(t, s)
		p := w.observer
		tree := task("a", "root", task("a", "child"), task("a", "child"))
		tree.Plan.Unique = "key"
		root := p.push(tree)
		p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0])))
		children := p.claim("a", 2)
		p.must(p.settle("a", attempt.Bury(children[0]), attempt.Bury(children[1])))
		p.must(p.change("a", adapters.Retry, children[0].ID))
		p.must(p.change("a", adapters.Delete, root))
		w.expectNothingLeft()
	})
}

func TestUniqueTaskTwiceInOneBatchIsARepeat(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		p := newWorld(t, s).observer
		m := task("a", "job").Message
		m.ID, m.Plan = p.newID(), &adapters.Plan{Unique: "key"}
		expect.NoError(t, p.queue("a").Send(p.Context(), []adapters.Message{m, m})...)
		p.equal("what runs", p.drain(), map[string]int{"job": 1})
	})
}

func TestFollowUpCountsPlannedAndAddedChildren(t *testing.T) {
	t.Parallel()
	p := newWorld(t, servers{}).observer
	child := task("a", "child")
	root := task("a", "root")
	root.Plan = &adapters.Plan{OnFinished: new(task("a", "follow-up", child, child))}
	p.push(root)
	p.must(p.settle("a", attempt.Done(p.claim("a", 1)[0])))
	followUp := p.claim("a", 1)[0]
	p.must(p.settle("a", attempt.Done(followUp, slices.Repeat([]adapters.Node{child}, 3)...)))
	p.equal("its children", p.find(followUp.ID).Children, 5)
}

func TestHeldTaskGetsAFreedSlotBeforeANewOne(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		p := newWorld(t, s).observer
		rule := &adapters.Rule{Name: "job", Limit: adapters.Limit{Running: 1}}
		claim := adapters.Claim{Max: 5, Lease: lease, Limits: &adapters.Limits{Digest: "one", Jobs: map[string]*adapters.Rule{"job": rule}}}
		ids := []string{p.push(task("a", "job")), p.push(task("a", "job"))}
		var settles []adapters.Settle
		for i := range 4 {
			reply, err := p.queue("a").Exchange(p.Context(), settles, claim)
			p.must(err)
			p.equal("the number of tasks that start", len(reply.Deliveries), 1)
			p.equal("the task that starts", reply.Deliveries[0].ID, ids[i])
			settles, ids = []adapters.Settle{attempt.Done(reply.Deliveries[0])}, append(ids, p.push(task("a", "job")))
		}
	})
}
