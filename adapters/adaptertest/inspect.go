package adaptertest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func inspectTests() []test {
	return []test{
		{"CountsEachStatus", countsEachStatus},
		{"CountsADueTaskAsWaiting", countsADueTaskAsWaiting},
		{"CountsEachProfile", countsEachProfile},
		{"FindsATaskThroughItsLife", findsATaskThroughItsLife},
		{"KeepsTheLatestFailures", keepsTheLatestFailures},
		{"TrimsOnlyFinishedTasks", trimsOnlyFinishedTasks},
		{"BoundsTheHistoryInBytes", boundsTheHistoryInBytes},
		{"CountsOnlyTheBytesThatTheHistoryHolds", countsOnlyTheBytesThatTheHistoryHolds},
		{"PausesEveryWorker", pausesEveryWorker},
		{"PurgesOrRefuses", purgesOrRefuses},
		{"RefusesWhatItDoesNotOffer", refusesWhatItDoesNotOffer},
	}
}

func (q *queue) stats() adapters.Stats {
	q.Helper()
	stats, err := q.inspector.Stats(q.ctx())
	q.ok("Stats", err)
	return stats
}

func (q *queue) counts() bool {
	_, err := q.inspector.Stats(q.ctx())
	return !errors.Is(err, errors.ErrUnsupported)
}

// hasCounts waits until every count that the broker knows is as wanted.
func (q *queue) hasCounts(want adapters.Counts) {
	q.Helper()
	if !q.counts() {
		return
	}
	var got adapters.Counts
	defer func() {
		if q.Failed() {
			q.Logf("the last counts were %v", got)
		}
	}()
	q.eventually(fmt.Sprint("the counts ", want), func() bool {
		got = q.stats().Counts
		for status, n := range got {
			if n != want[status] {
				return false
			}
		}
		return len(got) > 0
	})
}

func (q *queue) find(id string) adapters.Task {
	q.Helper()
	task, err := q.inspector.Find(q.ctx(), id)
	q.ok("Find", err)
	return task
}

func (q *queue) gone(id string) bool {
	_, err := q.inspector.Find(q.ctx(), id)
	return errors.Is(err, adapters.ErrNotFound)
}

// taskIn brings a new task to a status, on a queue where none waits. It returns
// the task's last delivery, or just its message if it had none.
func (q *queue) taskIn(status adapters.Status, edits ...func(*adapters.Message)) *adapters.Delivery {
	q.Helper()
	switch status {
	case adapters.Pending:
		return &adapters.Delivery{Message: q.push(append(edits, delayed(never))...)}
	case adapters.Waiting:
		return &adapters.Delivery{Message: q.push(edits...)}
	}
	d := q.hold(edits...)
	switch status {
	case adapters.Finished:
		q.settle(done(d))
	case adapters.Failed:
		q.settle(attempt(d, adapters.Bury, "hopeless"))
	}
	return d
}

// statuses lists those that a task without children can have, with waiting last.
func (q *queue) statuses() []adapters.Status {
	all := []adapters.Status{adapters.Pending, adapters.Finished, adapters.Failed, adapters.Running, adapters.Waiting}
	if !q.can.Delays {
		return all[1:]
	}
	return all
}

func countsEachStatus(q *queue) {
	q.needs(q.counts(), "counts")
	want := adapters.Counts{}
	q.hasCounts(want)
	for i, status := range q.statuses() {
		for range i + 1 {
			q.taskIn(status)
			want[status]++
		}
	}
	q.rival().hasCounts(want)
}

func countsADueTaskAsWaiting(q *queue) {
	q.needs(q.counts() && q.can.Delays, "counts and delays")
	const delay = time.Second
	due := time.Now().Add(delay)
	m := q.push(delayed(delay))
	q.hasCounts(adapters.Counts{adapters.Waiting: 1})
	if oldest, most := q.stats().Oldest, time.Since(due)+q.resolution(); oldest < 0 || oldest > most {
		q.Errorf("the oldest task has waited %v, but fell due at most %v ago", oldest, most)
	}
	if q.can.Records {
		q.eventually("an age of the oldest task", func() bool { return q.stats().Oldest > 0 })
		q.equal("the status", q.find(m.ID).Status, adapters.Waiting)
	}
	if q.lists(adapters.Waiting) {
		q.listed(adapters.Query{Status: adapters.Waiting}, 1)
	}
	if q.lists(adapters.Pending) {
		q.listed(adapters.Query{Status: adapters.Pending}, 0)
	}
}

func countsEachProfile(q *queue) {
	q.needs(q.counts() && q.can.Profiles, "counts and profiles")
	q.hold(profile("gpu"))
	q.fill(2, profile("gpu"))
	q.fill(3)
	profiles := q.stats().Profiles
	gpu, plain := profiles["gpu"], profiles[adapters.DefaultProfile]
	q.equal("running and waiting tasks of each profile",
		[]int64{gpu[adapters.Running], gpu[adapters.Waiting], plain[adapters.Running], plain[adapters.Waiting]}, []int64{1, 2, 0, 3})
}

func findsATaskThroughItsLife(q *queue) {
	q.needs(q.can.Records, "records")
	q.equal("a task that was never sent is gone", q.gone(q.message().ID), true)
	start := time.Now()
	m := q.push(q.full)
	task := q.find(m.ID)
	q.sameMessage(task.Message, m)
	q.equal("the status and end", []any{task.Status, task.EndedAt.IsZero()}, []any{adapters.Waiting, true})
	q.since("PushedAt", task.PushedAt, start)

	d := q.next(m.ID)
	q.settle(adapters.Settle{Delivery: d, Verb: adapters.Renew, Progress: 0.25})
	task = q.rival().find(m.ID)
	q.equal("the status and progress", []any{task.Status, task.Progress}, []any{adapters.Running, 0.25})

	success := done(d)
	success.Result = everyByte()
	q.settle(success)
	task = q.find(m.ID)
	q.equal("the outcome", []any{task.Status, task.Progress, task.Tally, task.Result}, []any{adapters.Finished, 1.0, success.Tally, success.Result})
	q.since("EndedAt", task.EndedAt, start)

	task = q.find(q.taskIn(adapters.Pending).ID)
	q.equal("the status", task.Status, adapters.Pending)
	q.since("DueAt less the delay", task.DueAt.Add(-never), start)
}

// since checks that a time lies between start and now.
func (q *queue) since(what string, got, start time.Time) {
	q.Helper()
	if got.Before(start.Add(-q.resolution())) || got.After(time.Now().Add(q.resolution())) {
		q.Errorf("%s is %v, want it between %v and now", what, got, start)
	}
}

func keepsTheLatestFailures(q *queue) {
	q.needs(q.can.Records, "records")
	const attempts = adapters.MaxFailures + 2
	start := time.Now()
	m := q.push()
	for n := 1; n < attempts; n++ {
		q.settle(attempt(q.next(m.ID), adapters.Release, fmt.Sprint("failure ", n)))
	}
	q.settle(handBack(q.next(m.ID)))
	q.settle(attempt(q.next(m.ID), adapters.Bury, fmt.Sprint("failure ", attempts)))

	task := q.find(m.ID)
	q.equal("the outcome", []any{task.Status, task.Error, string(task.Payload), len(task.Failures)},
		[]any{adapters.Failed, fmt.Sprint("failure ", attempts), string(m.Payload), adapters.MaxFailures})
	for i, failure := range task.Failures {
		n := attempts - adapters.MaxFailures + 1 + i
		q.equal("a failure", failure, adapters.Failure{Attempt: n, At: failure.At, Error: fmt.Sprint("failure ", n)})
		q.since("the time of a failure", failure.At, start)
	}
}

func trimsOnlyFinishedTasks(q *queue) {
	q.needs(q.can.Records && q.lists(adapters.Finished), "a history")
	for _, history := range []adapters.History{{Age: time.Hour, Count: 3}, {Age: 500 * time.Millisecond, Count: 10_000}} {
		q := q.another(func(spec *adapters.QueueSpec) { spec.History = history })
		kept := []string{q.taskIn(adapters.Failed).ID, q.taskIn(adapters.Pending).ID, q.taskIn(adapters.Running).ID}
		if history.Count == 3 {
			kept = append(kept, q.taskIn(adapters.Finished, func(m *adapters.Message) { m.Awaited = true }).ID)
			kept = append(kept, q.taskIn(adapters.Finished).ID)
			q.change(adapters.Await, kept[len(kept)-1])
		}
		oldest := q.taskIn(adapters.Finished)
		q.eventually(fmt.Sprintf("the history %+v to be trimmed", history), func() bool {
			q.taskIn(adapters.Finished) // a driver may trim only as it works
			return q.gone(oldest.ID)
		})
		for _, id := range kept {
			q.find(id)
		}
	}
}

func pausesEveryWorker(q *queue) {
	if !q.can.Pauses {
		q.is("Pause", q.inspector.Pause(q.ctx(), true), errors.ErrUnsupported)
		return
	}
	held, operator := q.hold(), q.rival()
	q.ok("Pause", operator.inspector.Pause(q.ctx(), true))
	m := q.push()
	q.equal("Paused", q.stats().Paused, true)
	q.rival().nothingToClaim()
	q.settle(done(held))

	result := q.await(nil)
	q.ok("resume", operator.inspector.Pause(q.ctx(), false))
	q.equal("the tasks", idsOf(result()), []string{m.ID})
	q.equal("Paused", q.stats().Paused, false)
}

func purgesOrRefuses(q *queue) {
	other := q.another(func(*adapters.QueueSpec) {})
	spared, m := other.push(), q.push()
	if err := q.inspector.Purge(q.ctx()); err != nil {
		q.is("Purge", err, errors.ErrUnsupported)
		q.next(m.ID)
		return
	}
	q.hasCounts(adapters.Counts{})
	q.nothingToClaim()
	other.next(spared.ID)
}

func refusesWhatItDoesNotOffer(q *queue) {
	m := q.push()
	for _, status := range adapters.Statuses() {
		if !q.lists(status) {
			_, err := q.inspector.List(q.ctx(), adapters.Query{Status: status, Limit: 1})
			q.is(fmt.Sprint("listing ", status), err, errors.ErrUnsupported)
		}
	}
	for _, action := range []adapters.Action{adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Await} {
		if !slices.Contains(q.can.Actions, action) {
			q.each(string(action), q.tryChange(action, m.ID), errors.ErrUnsupported)
		}
	}
	q.sameMessage(q.next(m.ID).Message, m)
}
