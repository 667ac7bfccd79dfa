package adaptertest

import (
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func leaseTests() []test {
	return []test{
		{"RunsOutAndIsCounted", runsOutAndIsCounted},
		{"EndsAfterItsHolderCloses", endsAfterItsHolderCloses},
		{"LastsWhileRenewed", lastsWhileRenewed},
		{"RefusesAFormerHolder", refusesAFormerHolder},
	}
}

func runsOutAndIsCounted(q *queue) {
	q = q.withShortLease()
	holder, rival := q, q.rival()
	start := time.Now()
	d := holder.hold()
	for lost := 1; lost <= 2; lost++ {
		end := start.Add(d.Lease)
		if q.Shortfalls.SilentHolder {
			time.Sleep(d.Lease)
		}
		holder.settle(adapters.Settle{Delivery: d, Verb: adapters.Forget})
		start = end
		d = rival.next(d.ID)
		q.notBefore("the end of the lease", end)
		q.sameTally(d.Tally, adapters.Tally{Lost: lost})
		q.equal("Recovered", d.Recovered || q.can.Ordered, true)
		holder, rival = rival, holder
	}

	// A settle neither forgets the losses nor counts them again.
	retry := attempt(d, adapters.Release, "once more")
	holder.settle(retry)
	d = holder.next(d.ID)
	q.sameTally(d.Tally, retry.Tally)
	q.equal("Recovered after a release", d.Recovered && !q.can.Ordered, false)
}

func endsAfterItsHolderCloses(q *queue) {
	q = q.withShortLease()
	held := q.hold()
	q.ok("Close", q.close())
	q.sameTally(q.rival().next(held.ID).Tally, adapters.Tally{Lost: 1})
}

func lastsWhileRenewed(q *queue) {
	q = q.withShortLease()
	rival := q.rival()
	renewed := time.Now()
	d := q.hold()
	for end := time.Now().Add(d.Lease * 7 / 4); time.Now().Before(end); time.Sleep(d.Lease / 8) {
		now := time.Now()
		err := q.try(renew(d))
		if err == nil {
			renewed = now
		}
		if err != nil || len(rival.claim(adapters.Claim{Max: 1})) > 0 {
			q.notBefore("the end of a renewed lease", renewed.Add(d.Lease))
			q.Skip("the machine was too busy to renew in time")
		}
	}
	q.settle(done(d))
}

func refusesAFormerHolder(q *queue) {
	q.needs(!q.Shortfalls.LateSettles && !q.Shortfalls.SilentHolder, "a broker that fences")
	q = q.withShortLease()
	verbs := []adapters.Verb{adapters.Renew, adapters.Done, adapters.Release, adapters.Bury, adapters.Leave}
	q.fill(len(verbs))
	former := q.take(len(verbs))

	// The new holder shares the driver, so only the receipt tells them apart.
	q.spec.Lease = longLease
	current := q.take(len(verbs))
	settles := []adapters.Settle{renew(current[0])}
	for i, verb := range verbs {
		settles = append(settles, attempt(former[i], verb, "too late"))
	}
	errs := q.exchange(settles, adapters.Claim{}).Errors
	lost := adapters.ErrLeaseLost
	q.each("the settles", errs, nil, lost, lost, lost, lost, lost)
	if errors.Is(errors.Join(errs...), adapters.ErrCancelled) {
		q.Errorf("nobody cancelled these tasks: %v", errs)
	}

	q.nothingToClaim()
	for _, d := range current {
		q.settle(done(d))
	}
}
