package adaptertest

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func groupTests() []test {
	return withGroups([]test{
		{"RunsOneAtATimeInOrder", runsOneAtATimeInOrder},
		{"IsHeldByARetry", isHeldByARetry},
		{"IsHeldThroughALostLease", isHeldThroughALostLease},
		{"TakesARetriedTaskAtTheBack", takesARetriedTaskAtTheBack},
	})
}

// withGroups skips tests unless a store keeps the queue's groups.
func withGroups(tests []test) []test {
	for i, t := range tests {
		tests[i].run = func(q *queue) {
			q.needs(q.can.Tracking && !q.can.Ordered, "groups in a store")
			t.run(q)
		}
	}
	return tests
}

func group(id string) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Group = id }
}

// only takes the one task that may run.
func (q *queue) only(id string) *adapters.Delivery {
	q.Helper()
	d := q.next(id)
	q.nothingToClaim()
	return d
}

// runInOrder lets tasks succeed, each of which must be the only one that may run.
func (q *queue) runInOrder(ids ...string) {
	q.Helper()
	for _, id := range ids {
		q.settle(done(q.only(id)))
	}
	q.nothingToClaim()
}

func runsOneAtATimeInOrder(q *queue) {
	a, b := q.fill(3, group("a")), q.fill(3, group("b"))
	for i := range a {
		running := q.exactly(2)
		q.equal("the tasks that run", sorted(idsOf(running)), []string{a[i], b[i]})
		q.finish(running...)
	}
	q.runInOrder(q.fill(2, group("a"))...)
}

func isHeldByARetry(q *queue) {
	ids := q.fill(2, group("g"))
	q.settle(handBack(q.only(ids[0])))
	failure := attempt(q.only(ids[0]), adapters.Release, "again")
	failure.Delay = never
	q.settle(failure)
	q.nothingToClaim()
	q.equal("the status of the second", q.find(ids[1]).Status, adapters.Pending)
	q.each("a retry of the second", q.tryChange(adapters.Retry, ids[1]), adapters.ErrWrongStatus)
	q.change(adapters.Delete, ids[0])
	if d := q.take(1)[0]; d.ID != ids[1] {
		q.Fatalf("got task %s after the first was deleted, want %s", d.ID, ids[1])
	}
}

func isHeldThroughALostLease(q *queue) {
	q = q.withShortLease()
	ids := q.fill(2, group("g"))
	q.next(ids[0])
	if q.Shortfalls.SilentHolder {
		time.Sleep(shortLease)
		q.ok("Close", q.close())
		q = q.rival()
	}
	q.next(ids[0])
}

func takesARetriedTaskAtTheBack(q *queue) {
	ids := q.fill(3, group("g"))
	q.settle(giveUp(q.only(ids[0])))
	second := q.only(ids[1])
	q.change(adapters.Retry, ids[0])
	last := q.push(group("g"))
	q.nothingToClaim()
	q.settle(done(second))
	q.runInOrder(ids[2], ids[0], last.ID)
}
