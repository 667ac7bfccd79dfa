package adaptertest

import (
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func storeGroupTests() map[string]func(*twoQueues) {
	return map[string]func(*twoQueues){
		"PutsOrderBeforeAllElse":       putsOrderBeforeAllElse,
		"ChangesTasksThatWait":         changesTasksThatWait,
		"WaitsOutALeaseThatWasTaken":   waitsOutALeaseThatWasTaken,
		"EndsAPauseWithTheLease":       endsAPauseWithTheLease,
		"TakesAChildWhenItIsQueued":    takesAChildWhenItIsQueued,
		"CombinesWithALimit":           combinesWithALimit,
		"ServesManyGroups":             servesManyGroups,
		"ReplacesATaskThatIsDue":       replacesATaskThatIsDue,
		"RunsASuccessorAfterADeletion": runsASuccessorAfterADeletion,
	}
}

func putsOrderBeforeAllElse(s *twoQueues) {
	q := s.a
	s.b.hold(group("g")) // each queue has groups of its own
	first := q.push(group("g"), delayed(never))
	urgent, large := q.push(group("g"), priority(9)), q.push(group("g"), profile("large"))
	late := q.push(group("g"), delayed(never))
	q.send(urgent) // a repeat changes nothing
	q.nothingToClaim()
	q.change(adapters.Retry, first.ID)
	q.equal("the tasks of the last's profile", idsOf(q.claim(adapters.Claim{Max: 1, Profiles: []string{"large"}})), []string(nil))
	q.runInOrder(first.ID, urgent.ID, large.ID)
	q.hasCounts(adapters.Counts{adapters.Pending: 1, adapters.Finished: 3})
	q.change(adapters.Retry, late.ID)
	q.runInOrder(late.ID)
}

func changesTasksThatWait(s *twoQueues) {
	q := s.a
	ids := q.fill(7, group("g"))
	q.shows(adapters.Counts{adapters.Waiting: 1, adapters.Pending: 6})
	q.change(adapters.Cancel, ids[0], ids[2])
	q.change(adapters.Delete, ids[1], ids[4])
	q.edit(ids[5], adapters.Change{Priority: new(int32(5)), Delay: new(time.Duration(0))})
	q.edit(ids[6], adapters.Change{Delay: new(never)})
	q.change(adapters.Await, ids[5])
	q.shows(adapters.Counts{adapters.Waiting: 1, adapters.Pending: 2, adapters.Failed: 2})
	q.change(adapters.Retry, ids[2])
	q.runInOrder(ids[3], ids[5])
	q.change(adapters.Delete, ids[6])
	q.runInOrder(ids[2])
	q.shows(adapters.Counts{adapters.Finished: 3, adapters.Failed: 1})
}

// waitsOutAPause checks that a task which is first in its group is put off, and runs it once a retry has ended that.
func (q *queue) waitsOutAPause(id string) {
	q.Helper()
	q.eventually("the delay of the next task", func() bool {
		q.nothingToClaim()
		return time.Until(q.find(id).DueAt) > longLease/2
	})
	q.change(adapters.Retry, id)
	q.settle(done(q.only(id)))
}

func waitsOutALeaseThatWasTaken(s *twoQueues) {
	q := s.a
	for _, action := range []adapters.Action{adapters.Cancel, adapters.Delete} {
		ids := q.fill(4, group("g"))
		q.only(ids[0])
		q.change(action, ids[0])
		q.nothingToClaim()
		q.change(action, ids[1])
		q.waitsOutAPause(ids[2])
		q.runInOrder(ids[3])

		q.change(action, q.hold(group("g")).ID)
		q.runInOrder(q.push(group("another")).ID)
		q.waitsOutAPause(q.push(group("g")).ID)

		q.change(action, q.hold(debounced("key", 0)).ID)
		successor := q.push(debounced("key", 0))
		q.nothingToClaim()
		q.waitsOutAPause(q.replace(successor.ID, debounced("key", 0)).ID)
	}
	cancelled := q.hold(group("g"))
	q.change(adapters.Cancel, cancelled.ID)
	q.change(adapters.Retry, cancelled.ID)
	q.waitsOutAPause(cancelled.ID)
}

func endsAPauseWithTheLease(s *twoQueues) {
	q := s.a
	q.spec.Lease = shortLease
	start := time.Now()
	q.change(adapters.Delete, q.hold(group("g")).ID)
	q.next(q.push(group("g")).ID)
	q.notBefore("the next task", start.Add(shortLease))
}

func takesAChildWhenItIsQueued(s *twoQueues) {
	q := s.a
	member := func(n adapters.Node) adapters.Node {
		n.Group = "g"
		return n
	}
	q.pushNode(member(q.parent("parent", member(q.node("first child")), member(q.node("second child")))))
	q.pushNode(member(q.node("later")))
	q.settle(succeed(q.takeJob("parent"), member(q.node("added"))))
	q.pushNode(member(q.node("last")))
	for _, job := range []string{"later", "first child", "second child", "added", "last"} {
		q.runJobs(job)
	}
	q.shows(adapters.Counts{adapters.Finished: 6})
}

func combinesWithALimit(s *twoQueues) {
	for _, q := range []*queue{s.a, s.b.fairly()} {
		q.limit(onQueue(adapters.Rule{Limit: running(2), PerKey: true}))
		next := map[string][]string{}
		for _, id := range []string{"x", "y", "z", "w"} {
			next[id] = q.fill(3, group(id), key("tenant"))
		}
		for left := 12; left > 0; {
			groups := 0
			for _, ids := range next {
				groups += min(len(ids), 1)
			}
			running := q.exactly(min(groups, 2))
			for _, d := range running {
				q.equal("the task of group "+d.Group, d.ID, next[d.Group][0])
				next[d.Group], left = next[d.Group][1:], left-1
			}
			q.finish(running...)
		}
	}
}

func servesManyGroups(s *twoQueues) {
	const groups = 1100
	q, n := s.a, 0
	ids := q.fill(2*groups, func(m *adapters.Message) { m.Group, n = strconv.Itoa(n%groups), n+1 })
	for round := range 2 {
		running := q.exactly(groups)
		q.equal("the tasks of a round", sorted(idsOf(running)), ids[round*groups:][:groups])
		q.finish(running...)
	}
}

func replacesATaskThatIsDue(s *twoQueues) {
	q := s.a.fairly()
	ahead := q.fill(2, priority(1))
	first := q.push(debounced("key", 0))
	q.settle(done(q.next(ahead[0])))
	q.replace(first.ID, debounced("key", never))
	q.shows(adapters.Counts{adapters.Pending: 1, adapters.Waiting: 1, adapters.Finished: 1})
	q.runInOrder(ahead[1])
	q.delivers(q.replace(first.ID, debounced("key", 0), priority(3), profile("large")))
	q.hasCounts(adapters.Counts{adapters.Running: 1, adapters.Finished: 2})
}

func runsASuccessorAfterADeletion(s *twoQueues) {
	q := s.a
	started := q.hold(debounced("key", 0))
	q.settle(handBack(started))
	successor := q.push(debounced("key", 0))
	q.change(adapters.Delete, started.ID)
	q.delivers(q.replace(successor.ID, debounced("key", 0)))
}
