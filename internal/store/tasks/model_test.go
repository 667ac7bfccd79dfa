package tasks_test

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// modelTask is a task as docs/trees.md describes it. It has no counters: whatever depends
// on other tasks is worked out by walking the tree.
type modelTask struct {
	job, queue, profile  string
	parent               *modelTask
	leader               *modelTask // the task that a follow-up follows
	static, added        []*modelTask
	onFinished, onFailed *modelTask
	onEnded              *modelTask
	after                []*modelTask
	noJob                bool

	id                    string // empty until it is stored
	ran, buried, delayed  bool
	skipped               bool
	called                bool // a follow-up's event has come
	hidden                bool // it came with a follow-up, and so is not counted before it is queued
	deleted, endedInOrder bool // by its own id; and it had finished by then

	holder   *adapters.Delivery
	expired  bool // the holder's lease has run out
	progress float64
}

func (m *modelTask) node() *adapters.Node {
	if m == nil {
		return nil
	}
	n := task(m.queue, m.job)
	n.Profile, n.Metadata = m.profile, map[string]string{jobKey: m.job}
	if m.parent != nil {
		n.Name = m.job
	}
	for _, dependency := range m.after {
		n.After = append(n.After, dependency.job)
	}
	if plan := m.plan(); plan.IsTree() || m.noJob {
		n.Plan = plan
	}
	if m.noJob {
		n.Job = adapters.GraphJob
	}
	return &n
}

// jobKey is the metadata that tells which task of the model one is, even if it has no job.
const jobKey = "job"

func (m *modelTask) plan() *adapters.Plan {
	return &adapters.Plan{Children: nodesOf(m.static), OnFinished: m.onFinished.node(), OnFailed: m.onFailed.node(), OnEnded: m.onEnded.node()}
}

func nodesOf(tasks []*modelTask) (nodes []adapters.Node) {
	for _, m := range tasks {
		nodes = append(nodes, *m.node())
	}
	return nodes
}

// children includes those that were deleted.
func (m *modelTask) children() []*modelTask {
	if m.ran {
		return slices.Concat(m.static, m.added)
	}
	return m.static
}

// subtree returns the task and its descendants, parents first.
func (m *modelTask) subtree() []*modelTask {
	all := []*modelTask{m}
	for _, child := range m.children() {
		all = append(all, child.subtree()...)
	}
	return all
}

// gone tells whether the task is not stored: not yet, or no longer.
func (m *modelTask) gone() bool {
	switch {
	case m.id == "" || m.deleted:
		return true
	case m.parent != nil:
		return m.parent.gone()
	case m.leader != nil && !m.called:
		return m.leader.gone() || m.leader.finished()
	}
	return false
}

// visible tells whether a person can find the task by its id.
func (m *modelTask) visible() bool {
	if m.parent != nil {
		return !m.gone() && m.parent.visible()
	}
	return !m.gone() && (m.leader == nil || m.called)
}

func (m *modelTask) released() bool { return m.waits() == 0 && (m.parent == nil || m.parent.ran) }

// waits returns how many tasks it waits for. Its parent counts only if no sibling does.
func (m *modelTask) waits() (n int) {
	if m.parent != nil && !m.parent.ran && len(m.after) == 0 || m.leader != nil && !m.called {
		n++
	}
	for _, dependency := range m.after {
		if !dependency.finished() {
			n++
		}
	}
	return n
}

// ended tells whether nothing of the task and its descendants can run unless a person acts.
func (m *modelTask) ended() bool {
	switch {
	case m.deleted || m.buried:
		return true
	case m.ran:
		return !slices.ContainsFunc(m.children(), func(c *modelTask) bool { return !c.ended() })
	}
	return slices.ContainsFunc(m.after, func(d *modelTask) bool { return d.ended() && !d.finished() })
}

// neverFinishes tells whether the task needs one that was deleted unfinished.
func (m *modelTask) neverFinishes() bool {
	if m.deleted {
		return !m.endedInOrder
	}
	return slices.ContainsFunc(slices.Concat(m.after, m.children()), (*modelTask).neverFinishes)
}

func (m *modelTask) neverRuns() bool {
	return slices.ContainsFunc(m.after, (*modelTask).neverFinishes) || m.parent != nil && m.parent.neverRuns()
}

func (m *modelTask) counted() bool { return !m.gone() && (m.released() || !m.hidden) }

func (m *modelTask) running() bool { return m.holder != nil && !m.expired }

func (m *modelTask) finished() bool {
	if m.deleted {
		return m.endedInOrder
	}
	return m.ran && !slices.ContainsFunc(m.children(), func(c *modelTask) bool { return !c.finished() })
}

func (m *modelTask) failed() bool {
	if m.deleted {
		return !m.endedInOrder
	}
	return m.buried || slices.ContainsFunc(m.children(), (*modelTask).failed)
}

func (m *modelTask) status() adapters.Status {
	switch {
	case m.failed():
		return adapters.Failed
	case m.finished():
		return adapters.Finished
	case m.ran:
		return adapters.Success
	case m.running():
		return adapters.Running
	case m.delayed || !m.released():
		return adapters.Pending
	}
	return adapters.Waiting
}

// meanProgress counts a deleted descendant, as it was left, only towards the top of its tree.
func (m *modelTask) meanProgress() float64 {
	if m.finished() {
		return 1
	}
	var sum, tasks float64
	for _, member := range m.subtree() {
		if member.gone() && m.parent != nil {
			continue
		}
		tasks++
		if member.ran {
			sum++
		} else if member.running() && !member.gone() {
			sum += member.progress
		}
	}
	return sum / tasks
}

// callFollowUps follows any change to the task.
func (m *modelTask) callFollowUps() {
	for ; m != nil; m = m.parent {
		if m.deleted {
			continue
		}
		if m.onFinished != nil && m.finished() {
			m.onFinished.called = true
		}
		if m.onFailed != nil && m.failed() {
			m.onFailed.called = true
		}
		if m.onEnded != nil && m.ended() {
			m.onEnded.called = true
		}
	}
}
