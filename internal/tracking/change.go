package tracking

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// errNeedsKey asks for a retry to be made again once it has its unique key.
var errNeedsKey = errors.New("the task's unique key changed hands meanwhile: try again")

// Change implements [adapters.Inspector]. It acts on a task of a tree from any
// of the tree's queues.
func (d *Driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	keys := make([]*keyClaim, len(ids))
	forward := make([]bool, len(ids)) // the broker has the only copy, so it must act too
	errs := d.visit(ctx, ids, func(t *tree, n *node, i int) (err error) {
		if keys[i] = nil; change.Action == adapters.Retry && t.needsKey(n) {
			keys[i] = new(t.keyClaim())
			keys[i].Round++
			return errNeedsKey
		}
		forward[i], err = t.change(n, change)
		return err
	})
	errs = d.retryWithKeys(ctx, ids, keys, errs)

	var positions []int
	for i := range ids {
		err := batch.At(errs, i)
		stray := errors.Is(err, errGone) && change.Action == adapters.Delete
		if err == nil && forward[i] || errors.Is(err, errNoRecord) || stray {
			positions = append(positions, i)
		}
	}
	if len(positions) == 0 {
		return batch.Part(errs, 0, len(ids))
	}
	answers := d.inspector.Change(ctx, change, pick(ids, positions))
	var refused []string
	for i, position := range positions {
		err := batch.At(answers, i)
		if err != nil && forward[position] && change.Action == adapters.Retry {
			refused = append(refused, ids[position])
		}
		// An action that only the store offers finds no task without a record.
		if forward[position] || !errors.Is(err, errors.ErrUnsupported) || change.Action == adapters.Edit {
			errs = batch.Set(errs, len(ids), position, err)
		}
	}
	d.undoRetries(ctx, refused)
	return batch.Part(errs, 0, len(ids))
}

// undoRetries fails again the plain tasks whose copies the broker left buried.
func (d *Driver) undoRetries(ctx context.Context, ids []string) {
	errs := d.visit(ctx, ids, func(t *tree, n *node, _ int) error {
		if n.State == queued && n.Stopped {
			t.move(n, failed)
		}
		return nil
	})
	d.warn("cannot record that a retry failed; the task is shown as waiting until it is retried again", batch.First(errs))
}

// needsKey tells whether retrying a task may reopen a root that has given up its key.
func (t *tree) needsKey(n *node) bool {
	unique := t.root.Ledger.Unique
	return unique.Key != "" && unique.Period == 0 && n.Top == 0 && n.outcome() == broken
}

// retryWithKeys retries the tasks that asked for their keys, if they get them.
func (d *Driver) retryWithKeys(ctx context.Context, ids []string, keys []*keyClaim, errs []error) []error {
	var positions []int
	for i, err := range errs {
		if errors.Is(err, errNeedsKey) {
			positions = append(positions, i)
		}
	}
	claims := present(pick(keys, positions))
	taken := d.takeKeys(ctx, claims)
	retried := d.visit(ctx, pick(ids, positions), func(t *tree, n *node, i int) error {
		if err := batch.At(taken, i); err != nil {
			return err
		}
		t.root.Ledger.Unique.Round = max(t.root.Ledger.Unique.Round, claims[i].Round)
		t.save(t.root)
		_, err := t.retry(n)
		return err
	})
	for i, position := range positions {
		errs[position] = batch.At(retried, i)
	}
	return errs
}

// change applies an action to a record, and tells whether it must also be
// passed to the broker.
func (t *tree) change(n *node, change adapters.Change) (forward bool, err error) {
	switch change.Action {
	case adapters.Retry:
		return t.retry(n)
	case adapters.Cancel:
		return false, t.cancel(n)
	case adapters.Edit:
		return !n.Kept, t.edit(n, change)
	case adapters.Delete:
		t.remove(n)
		t.owe(deleting, only(n.number))
	case adapters.Await:
		n.message.Awaited, t.root.Ledger.Awaited = true, true
		t.save(n)
		t.save(t.root)
	default:
		return false, adapters.Unsupported("there is no action %q", change.Action)
	}
	return false, nil
}

func (t *tree) wrongStatus(n *node, action adapters.Action) error {
	status := n.status(t.now)
	if n.State == ran && status == adapters.Failed {
		return fmt.Errorf("%w: cannot %s a task that has run; it is a descendant that failed", adapters.ErrWrongStatus, action)
	}
	return fmt.Errorf("%w: cannot %s a task that is %s", adapters.ErrWrongStatus, action, status)
}

// retry revives a task and all that failed below it.
func (t *tree) retry(n *node) (forward bool, err error) {
	switch {
	case n.outcome() == broken:
		if n.State != failed && n.Doomed {
			return false, fmt.Errorf("%w: a descendant was deleted, so the task can never finish; others that failed can be retried by their ids", adapters.ErrWrongStatus)
		}
		if n.Broken > 0 {
			t.owe(retrying, n.Children...)
		}
		if n.State == failed {
			t.revive(n)
		}
		return !n.Kept && n.Stopped, nil
	case n.State == queued && (n.DueAt > t.now || n.Stopped && !n.Kept): // the latter: an earlier retry stopped half-way
		t.requeue(n, t.now)
		return !n.Kept, nil
	case n.State == held:
		return false, fmt.Errorf("%w: the task is waiting for its parent", adapters.ErrWrongStatus)
	}
	return false, t.wrongStatus(n, adapters.Retry)
}

func (t *tree) cancel(n *node) error {
	if n.State == ran || n.State == failed {
		return t.wrongStatus(n, adapters.Cancel)
	}
	n.Cancelled, n.Unsent = true, n.State == held || n.State == parked
	t.fail(n, "cancelled")
	if n.Kept && n.DueAt != 0 {
		t.owe(cancelling, only(n.number))
	}
	return nil
}

func (t *tree) edit(n *node, change adapters.Change) error {
	owner, err := t.driver.driverOf(n.Queue)
	if err != nil {
		return err
	}
	atBroker := n.State == queued || n.State == running
	switch status, broker := n.ownStatus(t.now), owner.broker; {
	case status == adapters.Running || status == adapters.Success:
		return t.wrongStatus(n, adapters.Edit)
	case atBroker && !broker.Records, !n.Kept && (!n.Stopped || !slices.Contains(broker.Actions, adapters.Edit)):
		return adapters.Unsupported("queue %q cannot edit a task that its broker holds; SQLite and Redis can", n.Queue)
	case change.Priority != nil && !broker.Priorities, change.Profile != nil && !broker.Profiles, change.Delay != nil && !broker.Delays:
		return adapters.Unsupported("queue %q has no such setting for a task; SQLite and Redis have priorities, profiles and delays", n.Queue)
	}

	if change.Priority != nil {
		n.message.Priority = *change.Priority
	}
	if change.Profile != nil {
		n.message.Profile = *change.Profile
		t.enlist(n)
	}
	if change.Delay != nil && n.State == held {
		n.message.Delay = *change.Delay
	} else if change.Delay != nil && n.State != failed {
		n.DueAt = t.now.add(*change.Delay)
	}
	t.save(n)
	t.save(t.root)
	if atBroker {
		n.State, n.Holder = queued, 0
		t.requeue(n, n.DueAt)
	}
	return nil
}
