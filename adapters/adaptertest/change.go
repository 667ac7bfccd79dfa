package adaptertest

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func changeTests() []test {
	return []test{
		{"RetryGivesANewTally", retryGivesANewTally},
		{"RetryEndsADelay", retryEndsADelay},
		{"CancelFailsATask", cancelFailsATask},
		{"DeleteRemovesAnyTask", deleteRemovesAnyTask},
		{"EditChangesOnlyWhatItNames", editChangesOnlyWhatItNames},
		{"EditMovesTheDueTime", editMovesTheDueTime},
		{"AwaitMarksAnyTask", awaitMarksAnyTask},
		{"RefusesTheWrongStatus", refusesTheWrongStatus},
		{"ReportsOnEachTask", reportsOnEachTask},
	}
}

// offers tells whether a person can see tasks of a status and act on them.
func (q *queue) offers(action adapters.Action, status adapters.Status) bool {
	return slices.Contains(q.can.Actions, action) && q.lists(status)
}

func (q *queue) tryChange(action adapters.Action, ids ...string) []error {
	change := adapters.Change{Action: action}
	if action == adapters.Edit {
		change.Priority = new(int32(1))
	}
	return q.inspector.Change(q.ctx(), change, ids)
}

func (q *queue) change(action adapters.Action, ids ...string) {
	q.Helper()
	q.each(string(action), q.tryChange(action, ids...))
}

func (q *queue) edit(id string, change adapters.Change) {
	q.Helper()
	change.Action = adapters.Edit
	q.each("edit", q.inspector.Change(q.ctx(), change, []string{id}))
}

func retryGivesANewTally(q *queue) {
	q.needs(q.offers(adapters.Retry, adapters.Failed), "retrying")
	m := q.push(q.full)
	q.settle(adapters.Settle{Delivery: q.next(m.ID), Verb: adapters.Bury, Error: "hopeless", Tally: adapters.Tally{Attempts: 7, Lost: 4, Unknown: time.Hour}})
	result := q.await(nil)
	q.rival().change(adapters.Retry, m.ID)
	d := result()[0]
	got := d.Message
	got.Error = "" // the old one may stay
	if q.can.Ordered {
		got.Dedup = m.Dedup // the broker would drop a copy with the same
	}
	q.sameMessage(got, m)
	q.equal("Recovered", d.Recovered, false)
	q.listed(adapters.Query{Status: adapters.Failed}, 0)
}

func retryEndsADelay(q *queue) {
	q.needs(q.offers(adapters.Retry, adapters.Pending), "retrying")
	retry := attempt(q.hold(), adapters.Release, "once more")
	retry.Delay = never
	q.settle(retry)
	q.change(adapters.Retry, retry.Delivery.ID)
	q.next(retry.Delivery.ID)
}

func cancelFailsATask(q *queue) {
	q.needs(q.offers(adapters.Cancel, adapters.Waiting) && q.can.Records, "cancelling")
	running, ending, pending, waiting := q.hold(), q.hold(), q.taskIn(adapters.Pending), q.push()
	ids := []string{running.ID, ending.ID, pending.ID, waiting.ID}
	q.rival().change(adapters.Cancel, ids...)
	q.is("a renewal", q.try(renew(running)), adapters.ErrCancelled)
	q.is("a late success", q.try(done(ending)), adapters.ErrLeaseLost)
	for _, id := range ids {
		task := q.find(id)
		q.equal("the status and error", []any{task.Status, task.Error}, []any{adapters.Failed, "cancelled"})
	}
	q.nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Failed: 4})

	q.change(adapters.Retry, running.ID)
	again := q.next(running.ID)
	q.is("a success from before the retry", q.try(done(running)), adapters.ErrLeaseLost)
	q.settle(done(again))
}

func deleteRemovesAnyTask(q *queue) {
	q.needs(q.offers(adapters.Delete, adapters.Failed), "deleting")
	for _, status := range q.statuses() {
		if !q.lists(status) || status == adapters.Running && !q.can.Records {
			continue
		}
		d := q.taskIn(status)
		q.rival().change(adapters.Delete, d.ID)
		if status == adapters.Running {
			q.is("a late release", q.try(handBack(d)), adapters.ErrLeaseLost)
		}
		q.listed(adapters.Query{Status: status}, 0)
		if q.can.Records && !q.gone(d.ID) {
			q.Errorf("a deleted task that was %s can still be found", status)
		}
	}
	q.nothingToClaim()
	q.hasCounts(adapters.Counts{})
}

func editChangesOnlyWhatItNames(q *queue) {
	q.needs(q.offers(adapters.Edit, adapters.Waiting) && q.can.Priorities && q.can.Profiles, "editing")
	failed := q.taskIn(adapters.Failed)
	first, urgent, moved := q.push(), q.push(profile("big")), q.push(priority(-1))
	urgent.Priority, moved.Profile = 5, "gpu"
	q.edit(urgent.ID, adapters.Change{Priority: &urgent.Priority})
	q.edit(moved.ID, adapters.Change{Profile: &moved.Profile})
	q.edit(failed.ID, adapters.Change{Priority: new(int32(9)), Delay: new(time.Duration(0))})

	got := q.claim(adapters.Claim{Max: 10, Profiles: []string{"gpu"}})
	q.equal("the tasks of the new profile", idsOf(got), []string{moved.ID})
	q.sameMessage(got[0].Message, moved)
	q.sameMessage(q.next(urgent.ID).Message, urgent)
	q.next(first.ID)
	q.nothingToClaim()
	task := q.find(failed.ID)
	q.equal("the status and priority", []any{task.Status, task.Priority}, []any{adapters.Failed, int32(9)})
}

func editMovesTheDueTime(q *queue) {
	q.needs(q.offers(adapters.Edit, adapters.Pending), "editing")
	m := q.push()
	q.edit(m.ID, adapters.Change{Delay: new(never)})
	q.edit(m.ID, adapters.Change{Priority: new(int32(1))})
	q.nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Pending: 1})

	const delay = 300 * time.Millisecond
	due := time.Now().Add(delay)
	q.edit(m.ID, adapters.Change{Delay: new(delay)})
	q.next(m.ID)
	q.notBefore("the task", due)
}

func awaitMarksAnyTask(q *queue) {
	q.needs(slices.Contains(q.can.Actions, adapters.Await), "awaiting")
	for _, status := range q.statuses() {
		d := q.taskIn(status)
		q.change(adapters.Await, d.ID)
		task := q.find(d.ID)
		q.equal("the status and mark", []any{task.Status, task.Awaited}, []any{status, true})
		if status == adapters.Running {
			q.settle(done(d))
			q.equal("the mark after a settle", q.find(d.ID).Awaited, true)
		}
	}
}

func refusesTheWrongStatus(q *queue) {
	q.needs(q.can.Records, "records")
	wrong := map[adapters.Status][]adapters.Action{
		adapters.Waiting:  {adapters.Retry},
		adapters.Running:  {adapters.Retry, adapters.Edit},
		adapters.Finished: {adapters.Retry, adapters.Cancel, adapters.Edit},
		adapters.Failed:   {adapters.Cancel},
	}
	for _, status := range q.statuses() {
		id := q.taskIn(status).ID
		for _, action := range wrong[status] {
			if q.offers(action, status) {
				q.each(string(action)+" when "+string(status), q.tryChange(action, id), adapters.ErrWrongStatus)
			}
		}
		q.equal("the status", q.find(id).Status, status)
	}
}

func reportsOnEachTask(q *queue) {
	q.needs(q.offers(adapters.Retry, adapters.Failed), "retrying")
	ids := q.buryMany(3)
	q.each("retry", q.tryChange(adapters.Retry, ids[0], q.message().ID, ids[2]), nil, adapters.ErrNotFound, nil)
	q.equal("the retried tasks", sorted(idsOf(q.take(2))), []string{ids[0], ids[2]})
	q.listed(adapters.Query{Status: adapters.Failed}, 1)
}
