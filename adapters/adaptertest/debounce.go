package adaptertest

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func debounceTests() []test {
	return withGroups([]test{
		{"ReplacesATaskThatHasNotStarted", replacesATaskThatHasNotStarted},
		{"AppliesABatchInOrder", appliesABatchInOrder},
		{"StopsAtTheMaximumDelay", stopsAtTheMaximumDelay},
		{"AddsOneSuccessor", addsOneSuccessor},
		{"KeepsItsPlaceInAGroup", keepsItsPlaceInAGroup},
		{"RetriesTheLastTask", retriesTheLastTask},
		{"SupersedesAFailedTask", supersedesAFailedTask},
		{"KeepsOneTaskOfManyWhoRace", keepsOneTaskOfManyWhoRace},
	})
}

func debounced(key string, delay time.Duration) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Plan, m.Delay = &adapters.Plan{Debounce: key}, delay }
}

// replace sends a message that must replace a task, and returns it as that task is to be delivered.
func (q *queue) replace(id string, edits ...func(*adapters.Message)) adapters.Message {
	q.Helper()
	m := q.message(edits...)
	q.replaced(errors.Join(q.driver.Send(q.ctx(), []adapters.Message{m})...), id)
	m.ID, m.Plan = id, nil
	return m
}

func (c checker) replaced(err error, id string) {
	c.Helper()
	if replaced, ok := errors.AsType[*adapters.ReplacedError](err); !ok || replaced.ID != id {
		c.Fatalf("got the answer %v, want the replacement of task %s", err, id)
	}
}

// delivers takes the one task that may run, which must have this message.
func (q *queue) delivers(want adapters.Message) *adapters.Delivery {
	q.Helper()
	d := q.only(want.ID)
	got := d.Message
	got.Tracked = false // it may be a forwarded copy
	q.sameMessage(got, want)
	return d
}

func replacesATaskThatHasNotStarted(q *queue) {
	first, other := q.push(debounced("key", never)), q.push(debounced("other", never))
	due := q.find(first.ID).DueAt
	large := q.replace(first.ID, debounced("key", 2*never), func(m *adapters.Message) {
		m.Payload, m.Awaited = bytes.Repeat([]byte("x"), 20_000), true
	})
	q.send(first) // a repeat changes nothing
	task := q.find(first.ID)
	q.equal("the payload, and whether it is due later", []any{task.Payload, task.DueAt.Sub(due) > never/2}, []any{large.Payload, true})
	q.nothingToClaim()

	last := q.replace(first.ID, debounced("key", 0), lane("another job", "tenant"), func(m *adapters.Message) {
		m.Metadata = map[string]string{"edit": "3"}
	})
	last.Awaited = true
	q.settle(done(q.delivers(last)))
	q.equal("the task of another key", q.find(other.ID).Payload, other.Payload)
	q.runInOrder(q.push(debounced("key", 0)).ID)
}

func appliesABatchInOrder(q *queue) {
	messages := []adapters.Message{q.message(debounced("key", never)), q.message(debounced("key", never)), q.message(debounced("key", 0))}
	errs := q.driver.Send(q.ctx(), messages)
	q.equal("the number of answers", len(errs), 3)
	q.ok("the first", errs[0])
	q.replaced(errs[1], messages[0].ID)
	q.replaced(errs[2], messages[0].ID)
	q.equal("the payload", q.only(messages[0].ID).Payload, messages[2].Payload)
}

func stopsAtTheMaximumDelay(q *queue) {
	bounded := func(longest time.Duration) func(*adapters.Message) {
		return func(m *adapters.Message) { m.Plan, m.Delay = &adapters.Plan{Debounce: "key", MaxDelay: longest}, never }
	}
	first := q.push(bounded(never))
	q.replace(first.ID, bounded(never))
	task := q.find(first.ID)
	if wait := task.DueAt.Sub(task.PushedAt); (wait - never).Abs() > time.Millisecond {
		q.Fatalf("the task is due %v after its first push, want %v", wait, never)
	}
	q.delivers(q.replace(first.ID, bounded(time.Millisecond)))
}

func addsOneSuccessor(q *queue) {
	for _, end := range []func(*adapters.Delivery){
		func(d *adapters.Delivery) { q.settle(done(d)) },
		func(d *adapters.Delivery) { q.settle(giveUp(d)) },
	} {
		started := q.hold(debounced("key", 0))
		q.settle(handBack(started)) // it has been claimed, so it counts as started
		successor := q.push(debounced("key", 0))
		started = q.only(started.ID)
		last := q.replace(successor.ID, debounced("key", 0))
		q.nothingToClaim()
		end(started)
		q.settle(done(q.delivers(last)))
	}
}

func keepsItsPlaceInAGroup(q *queue) {
	running := q.hold(group("g"))
	replaced, last := q.push(group("g"), debounced("key", 0)), q.push(group("g"))
	want := q.replace(replaced.ID, group("g"), debounced("key", 0))
	q.nothingToClaim()
	q.settle(done(running))
	q.settle(done(q.delivers(want)))
	q.runInOrder(last.ID)
}

func retriesTheLastTask(q *queue) {
	failed, other := q.hold(debounced("key", 0)), q.hold(debounced("other", 0))
	q.settle(giveUp(failed), done(other))
	q.change(adapters.Retry, failed.ID)
	successor := q.push(debounced("key", 0)) // the retried task has started once
	q.runInOrder(failed.ID, successor.ID)

	cancelled := q.push(debounced("key", never))
	q.change(adapters.Cancel, cancelled.ID)
	q.change(adapters.Retry, cancelled.ID)
	q.runInOrder(cancelled.ID, q.push(debounced("key", 0)).ID)
}

func supersedesAFailedTask(q *queue) {
	refusesARetry := func(id string) {
		q.equal("whether the task is superseded", q.find(id).Superseded, true)
		q.each("Change", q.tryChange(adapters.Retry, id), adapters.ErrWrongStatus)
	}
	for _, inGroup := range []string{"", "g"} {
		before := q.hold(group(inGroup), debounced("key", 0))
		after := q.push(group(inGroup), debounced("key", 0))
		q.settle(giveUp(before)) // it fails with a successor
		refusesARetry(before.ID)

		q.settle(giveUp(q.only(after.ID)))
		q.equal("whether the last task is superseded", q.find(after.ID).Superseded, false)
		last := q.push(group(inGroup), debounced("key", never)) // it gets one after it has failed
		refusesARetry(after.ID)

		q.settle(done(q.delivers(q.replace(last.ID, group(inGroup), debounced("key", 0)))))
		q.change(adapters.Delete, last.ID)
		refusesARetry(before.ID)
		refusesARetry(after.ID)
	}
	for _, action := range []adapters.Action{adapters.Delete, adapters.Cancel} { // of a successor that never had its turn
		before := q.hold(debounced("key", 0))
		q.change(action, q.push(debounced("key", 0)).ID)
		q.settle(giveUp(before))
		refusesARetry(before.ID)
	}
}

func keepsOneTaskOfManyWhoRace(q *queue) {
	const racers = 8
	ids, errs := make([]string, racers), make([]error, racers)
	var racing sync.WaitGroup
	for i := range racers {
		m, ctx, rival := q.message(debounced("key", never)), q.ctx(), q.rival()
		racing.Go(func() { ids[i], errs[i] = m.ID, errors.Join(rival.driver.Send(ctx, []adapters.Message{m})...) })
	}
	racing.Wait()
	var added []string
	for i, err := range errs {
		if err == nil {
			added = append(added, ids[i])
		}
	}
	q.equal("the number of tasks added", len(added), 1)
	for _, err := range errs {
		if err != nil {
			q.replaced(err, added[0])
		}
	}
}
