package adaptertest

import (
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func settleTests() []test {
	return []test{
		{"DoneAndBuryOutlastTheLease", doneAndBuryOutlastTheLease},
		{"ReleaseKeepsTallyAndError", releaseKeepsTallyAndError},
		{"ReleaseWaitsOutItsDelay", releaseWaitsOutItsDelay},
		{"HandBackCostsNothing", handBackCostsNothing},
		{"HandBackKeepsItsPlace", handBackKeepsItsPlace},
		{"LeaveChangesNothing", leaveChangesNothing},
		{"MixesVerbsWithAClaim", mixesVerbsWithAClaim},
		{"ARepeatDoesNoHarm", aRepeatDoesNoHarm},
	}
}

func doneAndBuryOutlastTheLease(q *queue) {
	q = q.withShortLease()
	q.fill(2)
	held := q.take(2)
	q.settle(done(held[0]), attempt(held[1], adapters.Bury, "hopeless"))
	q.ok("Close", q.close())
	time.Sleep(shortLease + q.resolution())
	q.rival().nothingToClaim()
}

func releaseKeepsTallyAndError(q *queue) {
	q.needs(!q.can.Ordered, "a queue that can change a message")
	want := q.push(q.full)
	want.Tally, want.Error = adapters.Tally{Attempts: 3, Lost: 2, Unknown: 90 * time.Second, Retrying: time.Hour}, "it broke:\n\t\"é\" & more"
	q.settle(adapters.Settle{Delivery: q.next(want.ID), Verb: adapters.Release, Tally: want.Tally, Error: want.Error})

	rival := q.rival()
	d := rival.next(want.ID)
	q.sameMessage(d.Message, want)
	q.equal("Recovered", d.Recovered, false)

	want.Tally.Unknown += time.Second
	rival.settle(adapters.Settle{Delivery: d, Verb: adapters.Release, Tally: want.Tally})
	q.sameMessage(q.next(want.ID).Message, want)
}

func releaseWaitsOutItsDelay(q *queue) {
	q.fill(2)
	held := q.take(2)
	soon, late := attempt(held[0], adapters.Release, "once more"), handBack(held[1])
	soon.Delay, late.Delay = 1400*time.Millisecond, never
	due := time.Now().Add(soon.Delay)
	q.settle(soon, late)
	d := q.next(held[0].ID)
	q.notBefore("the task", due)
	q.sameTally(d.Tally, soon.Tally)
	q.equal("the delay of a delivery", d.Delay, time.Duration(0))
	q.nothingToClaim()
}

func handBackCostsNothing(q *queue) {
	d := q.hold()
	for range 3 {
		q.settle(handBack(d))
		d = q.next(d.ID)
		q.sameTally(d.Tally, adapters.Tally{})
		if d.Recovered && !q.can.Ordered {
			q.Fatal("a task that was handed back counts as recovered")
		}
	}
}

func handBackKeepsItsPlace(q *queue) {
	q.needs(!q.Shortfalls.ApproximateOrder, "an exact order")
	ids := q.fill(4)
	held := q.take(2)
	q.settle(handBack(held[1]))
	q.settle(handBack(held[0]))
	q.equal("the order", idsOf(q.take(4)), ids)
}

func leaveChangesNothing(q *queue) {
	m := q.push()
	q.settle(adapters.Settle{Delivery: q.next(m.ID), Verb: adapters.Leave, Tally: adapters.Tally{Attempts: 9}, Error: "ignored"})
	got := q.rival().next(m.ID).Message
	got.Tally.Lost = 0 // an unchanged body cannot say why it was received before
	if q.can.Ordered {
		got.Tally = m.Tally
	}
	q.sameMessage(got, m)
}

func mixesVerbsWithAClaim(q *queue) {
	q.fill(24)
	var settles []adapters.Settle
	var want []string
	for i, d := range q.take(24) {
		s := []adapters.Settle{done(d), renew(d), attempt(d, adapters.Bury, "hopeless"), attempt(d, adapters.Release, "once more")}[i%4]
		if settles = append(settles, s); s.Verb == adapters.Release {
			want = append(want, d.ID)
		}
	}
	reply := q.exchange(settles, adapters.Claim{Max: 2})
	q.ok("the settles", reply.Errors...)
	got := append(reply.Deliveries, q.take(len(want)-len(reply.Deliveries))...)
	q.equal("the released tasks", sorted(idsOf(got)), sorted(want))
	q.nothingToClaim()
}

func aRepeatDoesNoHarm(q *queue) {
	repeat := func(s adapters.Settle) {
		q.Helper()
		if err := q.try(s); err != nil && !errors.Is(err, adapters.ErrLeaseLost) {
			q.Fatalf("a repeated settle: %v", err)
		}
	}
	for _, verb := range []adapters.Verb{adapters.Done, adapters.Bury} {
		s := attempt(q.hold(), verb, "")
		q.settle(s)
		repeat(s)
		q.nothingToClaim()
	}

	release := attempt(q.hold(), adapters.Release, "once more")
	q.settle(release)
	repeat(release)
	d := q.next(release.Delivery.ID)
	q.sameTally(d.Tally, release.Tally)
	repeat(release) // must not end the new lease
	q.nothingToClaim()
	q.settle(done(d))
	q.hasCounts(adapters.Counts{adapters.Finished: 2, adapters.Failed: 1})
}
