package tracking

import (
	"fmt"
	"iter"

	"github.com/slmq/go-slmq/adapters"
)

// plant makes the tree of a pushed message, and owes the duty that sends its root.
func (t *tree) plant(m adapters.Message, duty duty) {
	root := &node{Holder: t.payer}
	t.add(root)
	t.fill(root, adapters.Node{Queue: t.driver.config.Queue, Message: m})
	root.State, root.DueAt = queued, t.now.add(m.Delay)
	root.Ledger.Unique = uniqueKey{Key: m.Plan.Unique, Period: m.Plan.UniqueFor}
	root.Ledger.Tentative = m.Plan.Unique != ""
	t.owe(duty, only(0))
}

// fill gives a new node its task, and creates what that task's plan names.
func (t *tree) fill(n *node, task adapters.Node) {
	n.message, n.Queue, n.State, n.PushedAt = task.Message, task.Queue, held, t.now
	n.message.ID, n.message.Tracked, n.message.Plan = ref{root: t.id, number: n.number}.id(), true, nil
	n.Total = share{Tasks: 1}
	t.keep(n, task.Payload)
	t.enlist(n)
	if plan := task.Plan; plan != nil {
		n.Total = n.Total.plus(t.graft(n, plan.Children))
		n.OnFinished, n.OnFailed = t.addFollowUp(n, plan.OnFinished), t.addFollowUp(n, plan.OnFailed)
	}
}

// graft gives a node children with consecutive numbers, and returns how many
// tasks that adds below it.
func (t *tree) graft(parent *node, children []adapters.Node) (added share) {
	if len(children) == 0 {
		return added
	}
	numbers := t.allot(len(children))
	parent.Children = append(parent.Children, numbers)
	parent.Unfinished += len(children)
	up := append([]int{parent.number}, parent.Up[:min(len(parent.Up), reach-1)]...)
	for i, child := range children {
		n := &node{number: numbers.From + i, Top: parent.Top, Up: up, Depth: parent.Depth + 1}
		t.add(n)
		t.fill(n, child)
		added = added.plus(n.Total)
	}
	return added
}

func (t *tree) addFollowUp(leader *node, task *adapters.Node) (number int) {
	if task == nil {
		return 0
	}
	number = t.allot(1).From
	n := &node{number: number, Top: number, Depth: leader.Depth + 1}
	t.add(n)
	t.fill(n, *task)
	n.State, n.message.Follows = dormant, leader.message.ID
	return number
}

func (t *tree) allot(count int) span {
	first := t.root.Ledger.Last + 1
	t.root.Ledger.Last += count
	t.save(t.root)
	return span{first, first + count}
}

// enlist notes in the ledger what the root must know of a node.
func (t *tree) enlist(n *node) {
	l := &t.root.Ledger
	if l.Queues == nil {
		l.Queues = map[string][]string{}
	}
	l.Queues[n.Queue] = including(l.Queues[n.Queue], n.message.Profile)
	l.Awaited = l.Awaited || n.message.Awaited
}

// checkGrowth refuses children that would take a tree of that size past its
// limits, under a parent at that depth.
func checkGrowth(size, depth int, children []adapters.Node) error {
	for task, below := range planned(&adapters.Plan{Children: children}) {
		if size++; size > adapters.MaxTreeSize {
			return fmt.Errorf("the children that the job added take its tree past the limit of %d tasks: push further work as trees of its own", adapters.MaxTreeSize)
		}
		if depth+below > adapters.MaxTreeDepth {
			return fmt.Errorf("the children that the job added take its tree past the limit of %d levels: push further work as a tree of its own", adapters.MaxTreeDepth)
		}
		if err := checkPayload(task.Payload); err != nil {
			return err
		}
	}
	return nil
}

// checkPayload refuses what only an offloading queue gets this far, and no store takes.
func checkPayload(payload []byte) error {
	if len(payload) > adapters.MaxPayload {
		return fmt.Errorf("a task that is unique or in a tree is kept in the store, whatever its queue offloads: %w",
			&adapters.TooLargeError{Size: len(payload), Limit: adapters.MaxPayload, Offloaded: true})
	}
	return nil
}

// planned yields every task that a plan names, and how many levels down it is.
func planned(plan *adapters.Plan) iter.Seq2[*adapters.Node, int] {
	return func(yield func(*adapters.Node, int) bool) { visitPlan(plan, 1, yield) }
}

func visitPlan(plan *adapters.Plan, level int, yield func(*adapters.Node, int) bool) bool {
	if plan == nil {
		return true
	}
	visit := func(task *adapters.Node) bool {
		return task == nil || yield(task, level) && visitPlan(task.Plan, level+1, yield)
	}
	for i := range plan.Children {
		if !visit(&plan.Children[i]) {
			return false
		}
	}
	return visit(plan.OnFinished) && visit(plan.OnFailed)
}
