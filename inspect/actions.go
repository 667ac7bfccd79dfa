package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// Actions is what can be done to a task, or to the tasks of a status.
type Actions struct {
	Retry  bool // [adapters.Retry] of a failed task
	RunNow bool // [adapters.Retry] of a delayed one

	Skip, Cancel, Delete bool

	// What [adapters.Edit] can set.
	Priority, Profile, Delay bool

	// KeyHolder is the task that has taken the unique key of this one or of its tree, if that is why it can be
	// neither retried nor skipped. Only the methods of [Queue] set it.
	KeyHolder string
}

// Edit tells whether anything can be edited.
func (a Actions) Edit() bool { return a.Priority || a.Profile || a.Delay }

// Allows tells whether an action can work.
func (a Actions) Allows(action adapters.Action) bool {
	return map[adapters.Action]bool{
		adapters.Retry: a.Retry || a.RunNow, adapters.Skip: a.Skip, adapters.Cancel: a.Cancel,
		adapters.Delete: a.Delete, adapters.Edit: a.Edit(),
	}[action]
}

// admits tells whether a change would alter something.
func (a Actions) admits(change adapters.Change) bool {
	if change.Action != adapters.Edit || change == (adapters.Change{Action: adapters.Edit, Status: change.Status, Alone: change.Alone}) {
		return a.Allows(change.Action)
	}
	return change.Priority != nil && a.Priority || change.Profile != nil && a.Profile || change.Delay != nil && a.Delay
}

// ActionsFor returns what can work on some tasks of a status, as for the buttons above a list.
// No status stands for any.
func (o Offers) ActionsFor(status adapters.Status) Actions {
	retry, edit := o.Allows(adapters.Retry, status), o.Allows(adapters.Edit, status)
	return Actions{
		Retry: retry && status != adapters.Pending, RunNow: retry && status != adapters.Failed,
		Skip: o.Allows(adapters.Skip, status), Cancel: o.Allows(adapters.Cancel, status), Delete: o.Allows(adapters.Delete, status),
		Priority: edit && o.Priorities, Profile: edit && o.Profiles, Delay: edit && o.Delays && status != adapters.Failed,
	}
}

// OwnActions returns what can work on a task itself, as far as its fields tell. [Queue.ActionsFor] knows more, and may read.
func (o Offers) OwnActions(task *adapters.Task) Actions {
	status := task.Status
	if task.OwnStatus != "" {
		status = task.OwnStatus
	}
	actions := o.ActionsFor(status)
	actions.RunNow = actions.RunNow && task.Waits == 0 && !task.InGroup && !task.Dormant && !task.Tracked
	actions.Skip = actions.Skip && task.Waits == 0
	actions.Retry = actions.Retry && !task.Superseded
	if task.Job == adapters.GraphJob || task.Tracked {
		actions.Priority, actions.Profile, actions.Delay = false, false, false
	}
	return actions
}

// ActionsForListed returns what may work on a task of a list, as far as that can be told without asking the broker.
func (o Offers) ActionsForListed(task adapters.Task) Actions {
	actions := o.OwnActions(&task)
	if task.OwnStatus != "" {
		actions.RunNow = false
		if task.DeletedDescendant == "" {
			below := o.ActionsFor(adapters.Failed)
			actions.Retry, actions.Skip = below.Retry, below.Skip
		}
	}
	return actions
}

// ActionsForListed is [Offers.ActionsForListed] for each of some tasks, with regard to their unique keys. It asks the
// broker only about the failed ones that have a key or a parent, and searches no tree.
func (q *Queue) ActionsForListed(ctx context.Context, tasks ...adapters.Task) ([]Actions, error) {
	all, holders := make([]Actions, len(tasks)), q.newKeyHolders()
	for i := range tasks {
		holder, err := holders.of(ctx, &tasks[i])
		if err != nil {
			return nil, err
		}
		all[i] = q.offers.ActionsForListed(tasks[i]).withKeyHolder(holder)
	}
	return all, nil
}

func (a Actions) withKeyHolder(holder string) Actions {
	if holder != "" && (a.Retry || a.Skip) {
		a.Retry, a.Skip, a.KeyHolder = false, false, holder
	}
	return a
}

// keyHolders finds the tasks that have taken the unique keys of failed ones. It asks once for all the children of a task.
type keyHolders struct {
	queue *Queue
	known map[string]string // by the id of the parent, or of a task without one
}

func (q *Queue) newKeyHolders() keyHolders { return keyHolders{q, map[string]string{}} }

// of returns "" if no other task has the key of this one, or of its tree.
func (h keyHolders) of(ctx context.Context, task *adapters.Task) (string, error) {
	if task.Status != adapters.Failed || task.Unique == "" && task.Parent == "" {
		return "", nil
	}
	id := cmp.Or(task.Parent, task.ID)
	holder, known := h.known[id]
	if known {
		return holder, nil
	}
	page, err := h.queue.read(ctx, adapters.Query{Relation: adapters.KeyHolderOf, Of: task.ID, Limit: 1})
	if err != nil {
		return "", orEmpty(err) // the task has gone
	}
	if len(page.Tasks) > 0 {
		holder = page.Tasks[0].ID
	}
	h.known[id] = holder
	return holder, nil
}

// ActionsFor returns what can work on a task as it was read.
//
//	actions, err := q.ActionsFor(ctx, task)
//	if actions.RunNow { … }
func (q *Queue) ActionsFor(ctx context.Context, task adapters.Task) (Actions, error) {
	actions, err := q.actionsByState(ctx, &task)
	if err != nil {
		return actions, err
	}
	holder, err := q.newKeyHolders().of(ctx, &task)
	return actions.withKeyHolder(holder), err
}

// actionsByState is [Queue.ActionsFor] without regard to unique keys.
func (q *Queue) actionsByState(ctx context.Context, task *adapters.Task) (Actions, error) {
	actions := q.offers.OwnActions(task)
	if !q.trees {
		return actions, nil
	}
	if task.Dormant && task.Parent == "" {
		return Actions{}, nil // a follow-up is no task until it is called for
	}
	if task.OwnStatus != "" {
		return q.withDescendants(ctx, task, actions)
	}
	if task.Queue != "" || !actions.Edit() && !actions.RunNow {
		return actions, nil
	}

	// Only a task that has a row in the store has a root.
	_, err := q.read(ctx, adapters.Query{Relation: adapters.RootOf, Of: task.ID, Limit: 1})
	switch {
	case !errors.Is(err, adapters.ErrNotFound):
		return actions, err
	case task.Status == adapters.Pending && task.DueAt.IsZero():
		return Actions{}, nil // it is in the spool
	case !slices.Contains(q.offers.Statuses, adapters.Pending):
		actions.RunNow, actions.Priority, actions.Profile, actions.Delay = false, false, false, false
	}
	return actions, nil
}

// withDescendants adds the retry and the skip of what has failed below a task. There is none if that was deleted.
func (q *Queue) withDescendants(ctx context.Context, task *adapters.Task, actions Actions) (Actions, error) {
	actions.RunNow = false
	if task.FailedDescendant != "" {
		failed, err := q.brief(ctx, task.FailedDescendant)
		if own := q.offers.OwnActions(&failed); err == nil && own.Retry && own.Skip {
			actions.Retry, actions.Skip = true, true
			return actions, nil
		}
	}
	for below, err := range q.below(ctx, task.ID) {
		if err != nil {
			return Actions{}, err
		}
		own := q.offers.OwnActions(below)
		actions.Retry, actions.Skip = actions.Retry || own.Retry, actions.Skip || own.Skip
		if actions.Retry && actions.Skip {
			break
		}
	}
	return actions, nil
}
