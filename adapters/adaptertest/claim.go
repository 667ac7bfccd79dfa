package adaptertest

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func claimTests() []test {
	return []test{
		{"TakesNoMoreThanAsked", takesNoMoreThanAsked},
		{"TakesTheHighestPriorityFirst", takesTheHighestPriorityFirst},
		{"RanksATaskThatFellDue", ranksATaskThatFellDue},
		{"TakesOnlyItsProfiles", takesOnlyItsProfiles},
		{"HoldsBackAGroup", holdsBackAGroup},
		{"WakesForATaskFromElsewhere", wakesForATaskFromElsewhere},
		{"StopsWaitingInTime", stopsWaitingInTime},
		{"SettlesWhileAnotherCallWaits", settlesWhileAnotherCallWaits},
		{"GivesEachTaskToOneHolder", givesEachTaskToOneHolder},
		{"DeliversWhatItCannotDecode", deliversWhatItCannotDecode},
		{"NamesATaskThatHasNoID", namesATaskThatHasNoID},
	}
}

func takesNoMoreThanAsked(q *queue) {
	q.nothingToClaim()
	want := q.fill(5)
	q.claim(adapters.Claim{Max: 0})
	got := q.take(2)
	got = append(got, q.rival().take(3)...) // none was set aside for the first
	q.equal("the tasks", sorted(idsOf(got)), want)
}

func takesTheHighestPriorityFirst(q *queue) {
	q.needs(q.can.Priorities, "priorities")
	top := cmp.Or(q.Shortfalls.MaxPriority, math.MaxInt32)
	var ids []string
	for _, p := range []int32{0, math.MinInt32, 9, -1, top, 10, 0, top - 1, 9} {
		ids = append(ids, q.push(priority(p)).ID)
	}
	var want []string
	for _, i := range []int{4, 7, 5, 2, 8, 0, 6, 3, 1} {
		want = append(want, ids[i])
	}
	q.equal("the order", append(idsOf(q.take(4)), idsOf(q.take(5))...), want)
}

func ranksATaskThatFellDue(q *queue) {
	q.needs(q.can.Priorities && q.can.Delays, "priorities and delays")
	q.fill(3)
	urgent := q.push(priority(1), delayed(100*time.Millisecond))
	time.Sleep(200*time.Millisecond + q.resolution())
	q.next(urgent.ID)
}

func takesOnlyItsProfiles(q *queue) {
	q.needs(q.can.Profiles, "profiles")
	plain, gpu, big, gpu2, other := q.push(), q.push(profile("gpu")), q.push(profile("big")), q.push(profile("gpu")), q.push(profile("gpu2"))
	claim := func(profiles ...string) []string { return idsOf(q.claim(adapters.Claim{Max: 10, Profiles: profiles})) }
	q.equal("tasks of an unused profile", claim("none"), []string(nil))
	q.equal("tasks of two profiles", claim("big", "gpu"), []string{gpu.ID, big.ID, gpu2.ID})
	q.equal("tasks of any profile", claim(), []string{plain.ID, other.ID})

	if q.can.Priorities {
		q.push(profile("a"))
		urgent := q.push(profile("b"), priority(1))
		q.equal("the first task", idsOf(q.claim(adapters.Claim{Max: 1, Profiles: []string{"a", "b"}})), []string{urgent.ID})
	}
}

func holdsBackAGroup(q *queue) {
	q.needs(q.can.Ordered, "an ordered queue")
	ids := q.fill(3, func(m *adapters.Message) { m.Group = "group" })
	d := q.next(ids[0])
	q.rival().nothingToClaim()
	q.settle(attempt(d, adapters.Release, "once more"))
	for _, id := range ids {
		q.settle(done(q.next(id)))
	}
}

// await claims in the background, with waits that outlast the test, until it gets
// a task or is interrupted. The function that it returns waits for that.
func (q *queue) await(interrupt <-chan struct{}) func() []*adapters.Delivery {
	claim := adapters.Claim{Max: 1, Lease: q.spec.Lease, Wait: never, Interrupt: interrupt}
	if q.can.LongPoll > 0 {
		claim.Wait = time.Second
	}
	var reply adapters.Reply
	var err error
	ctx, ended := q.within(2*never), make(chan struct{})
	go func() {
		defer close(ended)
		for err == nil && len(reply.Deliveries) == 0 && ctx.Err() == nil && !closed(interrupt) {
			reply, err = q.driver.Exchange(ctx, nil, claim)
		}
	}()
	time.Sleep(200 * time.Millisecond) // most likely, the call now waits
	return func() []*adapters.Delivery {
		q.Helper()
		q.eventually("the end of a waiting claim", func() bool { return closed(ended) })
		q.ok("a waiting claim", err)
		return reply.Deliveries
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func wakesForATaskFromElsewhere(q *queue) {
	producer := q.rival()
	result := q.await(nil)
	m := producer.push()
	q.equal("the tasks", idsOf(result()), []string{m.ID})

	if q.can.Delays {
		result = q.await(nil)
		m = producer.push(delayed(300 * time.Millisecond))
		q.equal("the delayed tasks", idsOf(result()), []string{m.ID})
	}
}

func stopsWaitingInTime(q *queue) {
	q.equal("the tasks after a wait", len(q.claim(adapters.Claim{Max: 1, Wait: 300 * time.Millisecond})), 0)

	interrupt := make(chan struct{})
	result := q.await(interrupt)
	close(interrupt)
	q.equal("the tasks after an interrupt", len(result()), 0)

	// The wait has left nothing behind that would swallow the next task.
	d := q.rival().hold()
	q.equal("the tally", d.Tally, adapters.Tally{})
}

func settlesWhileAnotherCallWaits(q *queue) {
	held := q.hold()
	result := q.await(nil)
	q.settle(renew(held))
	q.settle(done(held))
	m := q.push()
	q.equal("the tasks", idsOf(result()), []string{m.ID})
}

func givesEachTaskToOneHolder(q *queue) {
	want := q.fill(120)
	var (
		mu      sync.Mutex
		got     []string
		failure error
		workers sync.WaitGroup
	)
	ctx, rival := q.ctx(), q.rival()
	for _, driver := range []adapters.Driver{q.driver, q.driver, rival.driver, rival.driver} {
		workers.Go(func() {
			var settles []adapters.Settle
			for more := true; more; {
				reply, err := driver.Exchange(ctx, settles, adapters.Claim{Max: 7, Lease: longLease})
				settles = nil
				for _, d := range reply.Deliveries {
					settles = append(settles, done(d))
				}
				mu.Lock()
				got, failure = append(got, idsOf(reply.Deliveries)...), errors.Join(failure, err, errors.Join(reply.Errors...))
				more = failure == nil && (len(settles) > 0 || len(got) < len(want))
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	q.ok("Exchange", failure)
	q.equal("the tasks", sorted(got), want)
	q.nothingToClaim()
}

func deliversWhatItCannotDecode(q *queue) {
	q.needs(q.WriteRaw != nil, "raw bodies")
	q.settle(done(q.hold())) // the queue now exists
	for _, body := range []string{`{"cut":"of`, "slmq/999 job=from-the-future\n{}"} {
		q.WriteRaw(q.T, q.url, q.spec.Name, []byte(body))
		d := q.take(1)[0]
		if d.Err == nil || d.ID == "" || string(d.Payload) != body {
			q.Fatalf("got %+v, want an error, an ID and the payload %q", d, body)
		}
		q.settle(attempt(d, adapters.Bury, d.Err.Error()))
		q.nothingToClaim()

		if q.offers(adapters.Retry, adapters.Failed) {
			buried := q.listed(adapters.Query{Status: adapters.Failed}, 1)[0]
			q.equal("the buried body", string(buried.Payload), body)
			q.change(adapters.Retry, buried.ID)
			d = q.take(1)[0]
			q.equal("the body after a retry", string(d.Payload), body)
			q.settle(done(d))
		}
	}
}

func namesATaskThatHasNoID(q *queue) {
	q.needs(q.WriteRaw != nil, "raw bodies")
	q.settle(done(q.hold()))
	q.WriteRaw(q.T, q.url, q.spec.Name, []byte("slmq/1 job=by-hand\n[1]"))
	d := q.take(1)[0]
	if d.Err != nil || d.ID == "" || d.Job != "by-hand" || string(d.Payload) != "[1]" {
		q.Fatalf("got %+v, want the task with an ID", d)
	}
	q.settle(attempt(d, adapters.Release, "once more"))
	q.next(d.ID)
}
