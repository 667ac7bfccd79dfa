package adaptertest

import (
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func limitTests() []test {
	tests := []test{
		{"CountsEachKeyApart", func(q *queue) { countsKeysApart(q, true) }},
		{"CountsNamedKeysApart", func(q *queue) { countsKeysApart(q, false) }},
		{"NeedsRoomUnderTheQueueAndTheJob", needsRoomUnderTheQueueAndTheJob},
		{"PassesOverABacklog", passesOverABacklog},
		{"KeepsASlotAsLongAsTheLease", keepsASlotAsLongAsTheLease},
		{"LimitsTheTasksOfATree", limitsTheTasksOfATree},
	}
	for shape, limits := range shapes() {
		for name, run := range map[string]func(*queue){
			"HoldsTasksBackUnharmed":    holdsTasksBackUnharmed,
			"FreesASlotOnceByEveryVerb": freesASlotOnceByEveryVerb,
			"FreesTheSlotOfAStoppedJob": freesTheSlotOfAStoppedJob,
			"ChangesHeldTasks":          changesHeldTasks,
		} {
			tests = append(tests, test{name + "/" + shape, func(q *queue) { run(q.under(limits(running(2)))) }})
		}
	}
	return tests
}

func running(n int) adapters.Limit { return adapters.Limit{Running: n} }

// named gives a rule a name of its own, since tests share a store.
func named(rule adapters.Rule) *adapters.Rule {
	rule.Name = uniqueName()
	return &rule
}

func onQueue(rule adapters.Rule) adapters.Limits { return adapters.Limits{Queue: named(rule)} }

func onJob(rule adapters.Rule) adapters.Limits {
	return adapters.Limits{Jobs: map[string]*adapters.Rule{"job": named(rule)}}
}

// shapes returns the ways to put one limit on tasks of "job" that have the same key.
func shapes() map[string]func(adapters.Limit) adapters.Limits {
	return map[string]func(adapters.Limit) adapters.Limits{
		"Queue":       func(l adapters.Limit) adapters.Limits { return onQueue(adapters.Rule{Limit: l}) },
		"QueuePerKey": func(l adapters.Limit) adapters.Limits { return onQueue(adapters.Rule{Limit: l, PerKey: true}) },
		"Job":         func(l adapters.Limit) adapters.Limits { return onJob(adapters.Rule{Limit: l}) },
		"JobPerKey":   func(l adapters.Limit) adapters.Limits { return onJob(adapters.Rule{Limit: l, PerKey: true}) },
	}
}

// under returns the queue as a new worker with these limits sees it.
func (q *queue) under(limits adapters.Limits) *queue {
	q.Helper()
	q.needs(q.can.Limits, "limits")
	worker := q.rival()
	limits.Digest = uniqueName()
	worker.limits = &limits
	return worker
}

// exactly waits for n deliveries while it asks for more, and checks that no more are to be had.
func (q *queue) exactly(n int) (taken []*adapters.Delivery) {
	q.Helper()
	q.eventually(fmt.Sprintf("%d deliveries", n), func() bool {
		taken = append(taken, q.claim(adapters.Claim{Max: n + 10, Wait: time.Second})...)
		return len(taken) >= n
	})
	q.equal("the number of tasks that start", len(taken), n)
	q.nothingToClaim()
	return taken
}

func allDone(deliveries []*adapters.Delivery) (settles []adapters.Settle) {
	for _, d := range deliveries {
		settles = append(settles, done(d))
	}
	return settles
}

func (q *queue) finish(deliveries ...*adapters.Delivery) {
	q.Helper()
	q.settle(allDone(deliveries)...)
}

func byLane(deliveries []*adapters.Delivery) map[string]int {
	counts := map[string]int{}
	for _, d := range deliveries {
		counts[d.Lane()]++
	}
	return counts
}

func holdsTasksBackUnharmed(q *queue) {
	ids, other := q.fill(6, lane("job", "acme")), q.rival()
	first := q.exactly(2)
	other.nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Running: 2, adapters.Waiting: 4})
	q.equal("the status of a task that is held back", q.find(ids[5]).Status, adapters.Waiting)
	if q.lists(adapters.Waiting) {
		q.equal("the waiting tasks", taskIDs(q.listed(adapters.Query{Status: adapters.Waiting}, 4)), ids[2:])
	}

	q.finish(first...)
	second := other.exactly(2)
	other.finish(second...)
	last := q.exactly(2)
	for _, d := range last {
		q.equal("the tally of a task that was held back", d.Tally, adapters.Tally{})
	}
	if !q.Shortfalls.ApproximateOrder {
		q.equal("the order", [][]string{idsOf(first), idsOf(second), idsOf(last)}, [][]string{ids[:2], ids[2:4], ids[4:]})
	}
	q.hasCounts(adapters.Counts{adapters.Running: 2, adapters.Finished: 4})
}

func freesASlotOnceByEveryVerb(q *queue) {
	q.fill(10)
	d := q.exactly(2)[0]
	for _, verb := range []adapters.Verb{adapters.Done, adapters.Release, adapters.Bury, adapters.Leave, adapters.Forget} {
		s := attempt(d, verb, "")
		q.settle(s)
		d = q.exactly(1)[0]
		if err := q.try(s); !errors.Is(err, adapters.ErrLeaseLost) {
			q.ok("a repeated settle", err)
		}
		q.nothingToClaim()
	}
}

// A job runs on until its worker has heard, so it counts until then.
func freesTheSlotOfAStoppedJob(q *queue) {
	q.fill(5)
	d := q.exactly(2)[0]
	for _, action := range []adapters.Action{adapters.Cancel, adapters.Delete} {
		q.change(action, d.ID)
		q.rival().nothingToClaim()
		q.is("the renewal", q.try(renew(d)), adapters.ErrLeaseLost)
		q.settle(adapters.Settle{Delivery: d, Verb: adapters.Forget})
		d = q.exactly(1)[0]
	}
}

func changesHeldTasks(q *queue) {
	q.needs(q.can.Priorities, "priorities")
	ids := q.fill(8)
	held := q.exactly(2)
	q.change(adapters.Delete, ids[2])
	q.change(adapters.Cancel, ids[3])
	q.edit(ids[4], adapters.Change{Delay: new(never)})
	q.edit(ids[7], adapters.Change{Priority: new(int32(1))})
	q.nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Running: 2, adapters.Waiting: 3, adapters.Pending: 1, adapters.Failed: 1})

	q.change(adapters.Retry, ids[3])
	q.nothingToClaim()
	d := held[0]
	for _, id := range []string{ids[7], ids[5], ids[6], ids[3]} {
		q.finish(d)
		d = q.exactly(1)[0]
		q.equal("the next task", d.ID, id)
	}
	q.finish(d, held[1])
	q.nothingToClaim()
}

func countsKeysApart(q *queue, perKey bool) {
	keys := map[string]adapters.Limit{"big": running(3), "free": {}}
	q = q.under(onJob(adapters.Rule{Limit: running(1), PerKey: perKey, Keys: keys}))
	for _, key := range []string{"a", "big", "", "free"} {
		q.fill(5, lane("job", key))
	}
	q.fill(5, lane("other", "a"))
	want, n := map[string]int{"job\na": 1, "job\nbig": 3, "job\nfree": 5, "other\na": 5}, 14
	if perKey {
		want["job"], n = 1, 15 // tasks without a key count as one more key
	}
	q.equal("the tasks that start", byLane(q.exactly(n)), want)
}

func needsRoomUnderTheQueueAndTheJob(q *queue) {
	limits := onJob(adapters.Rule{Limit: running(3)})
	limits.Queue = named(adapters.Rule{Limit: running(2), PerKey: true})
	q = q.under(limits)
	q.fill(3, lane("job", "a"))
	ofA := q.exactly(2) // the key is full
	q.fill(3, lane("job", "b"))
	q.exactly(1) // the job is full
	q.push(lane("other", "b"))
	other := q.exactly(1) // the second key is full

	q.finish(ofA...) // that is room for the job, but not for the second key
	q.equal("the task that starts", byLane(q.exactly(1)), map[string]int{"job\na": 1})
	q.finish(other...)
	q.equal("the task that starts", byLane(q.exactly(1)), map[string]int{"job\nb": 1})
}

func passesOverABacklog(q *queue) {
	const backlog = 1200 // more than a store moves in one step
	q = q.under(onJob(adapters.Rule{Limit: running(1), PerKey: true}))
	flood := q.fill(backlog, lane("job", "flood"))
	quiet := q.push(lane("job", "quiet"))
	var taken []*adapters.Delivery
	q.eventually("the quiet key's task", func() bool { // a store beside a broker moves only as many as a claim asks for
		taken = append(taken, q.claim(adapters.Claim{Max: backlog / 3})...)
		return len(taken) >= 2
	})
	q.nothingToClaim()
	q.equal("the tasks that start", idsOf(taken), []string{flood[0], quiet.ID})
	q.hasCounts(adapters.Counts{adapters.Running: 2, adapters.Waiting: backlog - 1})
	q.finish(taken...)
	q.equal("the next task", q.exactly(1)[0].ID, flood[1])
}

func keepsASlotAsLongAsTheLease(q *queue) {
	// The task that waits is on another queue, so only the slot's own end can start it.
	q = q.under(onJob(adapters.Rule{Limit: running(1)}))
	dying := q.withShortLease()
	dying.push()
	renewed := time.Now()
	d := dying.exactly(1)[0]
	q.push()
	for start := time.Now(); time.Since(start) < shortLease*5/4; time.Sleep(shortLease / 10) {
		attempted := time.Now()
		reply, err := dying.driver.Exchange(q.ctx(), []adapters.Settle{renew(d)}, adapters.Claim{Lease: shortLease, Limits: q.limits})
		switch err = errors.Join(append(reply.Errors, err)...); {
		case errors.Is(err, adapters.ErrLeaseLost): // on a busy machine
			q.notBefore("the end of the lease", renewed.Add(shortLease))
		case !errors.Is(err, adapters.ErrUnreachable):
			q.ok("the renewal", err)
			if time.Since(renewed) < shortLease { // a late one may keep the task, but a worker has stopped its job by then
				renewed = attempted
			}
		}
		if len(q.claim(adapters.Claim{Max: 1})) > 0 {
			q.notBefore("the second start", renewed.Add(shortLease))
			return
		}
	}
	q.exactly(1)
	q.notBefore("the second start", renewed.Add(shortLease))
}

// A parent that waits for its children has no slot, or they could never run.
func limitsTheTasksOfATree(q *queue) {
	q.needs(q.can.Tracking, "tracking")
	q = q.under(onJob(adapters.Rule{Limit: running(1)}))
	root := q.push(planned(adapters.Plan{
		Unique: "key", Children: []adapters.Node{q.node("job"), q.node("job"), q.node("job")},
		OnFinished: new(q.node("job")), OnFailed: new(q.node("job")),
	}))
	success := done(q.exactly(1)[0])
	success.Children = []adapters.Node{q.node("job")}
	q.settle(success)

	// One child fails while another is held back, and the third is cancelled while it is.
	first := q.exactly(1)[0]
	q.change(adapters.Cancel, root.ID+".3")
	q.equal("the root's status", q.find(root.ID).Status, adapters.Failed)
	q.change(adapters.Retry, root.ID)
	q.finish(first)
	followUps := 0
	for range 5 {
		d := q.exactly(1)[0]
		if d.Follows == root.ID {
			followUps++
		}
		q.finish(d)
	}
	q.nothingToClaim()
	q.equal("the follow-ups", followUps, 2)
	q.equal("the root's status", q.find(root.ID).Status, adapters.Finished)
}
