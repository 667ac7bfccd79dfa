package adaptertest

import (
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func treeTests() []test {
	return []test{
		{"QueuesChildrenAfterTheirParent", queuesChildrenAfterTheirParent},
		{"FailsWithADescendant", failsWithADescendant},
		{"HoldsAUniqueKey", holdsAUniqueKey},
	}
}

// node returns a task for a tree on this queue.
func (q *queue) node(job string) adapters.Node {
	return adapters.Node{Queue: q.spec.Name, Message: q.message(func(m *adapters.Message) { m.ID, m.Job = "", job })}
}

func planned(plan adapters.Plan) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Plan = &plan }
}

// holdTree pushes a parent with one child and both follow-ups, and takes it.
func (q *queue) holdTree() *adapters.Delivery {
	q.Helper()
	q.needs(q.can.Tracking, "tracking")
	return q.hold(planned(adapters.Plan{
		Children:   []adapters.Node{q.node("child")},
		OnFinished: new(q.node("finished")),
		OnFailed:   new(q.node("failed")),
	}))
}

func (q *queue) endsAs(root string, status adapters.Status) {
	q.Helper()
	followUp := q.take(1)[0]
	q.equal("the follow-up", []string{followUp.Job, followUp.Follows}, []string{string(status), root})
	q.equal("the root's status", q.find(root).Status, status)
	q.settle(done(followUp))
	q.nothingToClaim()
}

func queuesChildrenAfterTheirParent(q *queue) {
	root := q.holdTree()
	q.nothingToClaim()
	success := done(root)
	success.Children = []adapters.Node{q.node("added")}
	q.settle(success)

	children := q.take(2)
	for _, child := range children {
		task := q.find(root.ID)
		q.equal("the root while a child runs", []any{task.Status, task.Children, task.Progress < 1}, []any{adapters.Success, 2, true})
		success = done(child)
		success.Result = []byte(child.Job)
		q.settle(success)
	}
	q.endsAs(root.ID, adapters.Finished)

	results := map[string]string{}
	for _, task := range q.listed(adapters.Query{Parent: root.ID, Limit: 1}, 2) {
		results[string(task.Result)] = task.Parent
	}
	q.equal("the children's results and parents", results, map[string]string{"child": root.ID, "added": root.ID})
	q.equal("the tree", sorted(taskIDs(q.listed(adapters.Query{Tree: root.ID}, 3))), sorted(append(idsOf(children), root.ID)))
}

func failsWithADescendant(q *queue) {
	root := q.holdTree()
	q.settle(done(root))
	q.settle(attempt(q.take(1)[0], adapters.Bury, "hopeless"))
	q.endsAs(root.ID, adapters.Failed)
}

func holdsAUniqueKey(q *queue) {
	q.needs(q.can.Tracking, "tracking")
	for _, period := range []time.Duration{0, never} {
		key := fmt.Sprint("key for ", period)
		unique := planned(adapters.Plan{Unique: key, UniqueFor: period})
		holder := q.hold(unique)
		refuses := func() {
			q.Helper()
			duplicate, _ := errors.AsType[*adapters.DuplicateError](errors.Join(q.driver.Send(q.ctx(), []adapters.Message{q.message(unique)})...))
			q.equal("the refusal", duplicate, &adapters.DuplicateError{Key: key, ID: holder.ID})
		}
		refuses()
		q.settle(done(holder))
		if period > 0 {
			refuses()
		} else {
			q.settle(done(q.hold(unique)))
		}
	}
	q.nothingToClaim()
}
