package slmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// Tx is an open transaction of the application, such as postgres.Tx returns.
type Tx = adapters.Tx

var (
	// ErrLeaseLost means that a job no longer holds its task, which another worker may be running.
	ErrLeaseLost = adapters.ErrLeaseLost

	// ErrCompleted refuses to complete a task that an earlier transaction has completed.
	ErrCompleted = adapters.ErrCompleted
)

// noTx stands for a nil Tx, so that a push with it fails rather than commit by itself.
type noTx struct{ Tx }

var errNoTx = errors.New("the transaction is nil")

// InTx returns a pusher whose tasks exist exactly if the transaction commits. The queue must be in
// the transaction's database, or have its "outbox" there. A duplicate or an invalid task leaves the
// transaction usable. Like the transaction, the pusher is for one goroutine at a time.
func (p *Pusher) InTx(tx Tx) *Pusher {
	if tx == nil {
		tx = noTx{}
	}
	return &Pusher{pusherState: p.pusherState, tx: tx}
}

// InTx returns the queue of [Pusher.InTx].
func (q Queue) InTx(tx Tx) Queue { return q.pusher.InTx(tx).Queue(q.name) }

func (r *route) sendInTx(ctx context.Context, tx Tx, messages []adapters.Message) []error {
	if _, none := tx.(noTx); none {
		return batch.Fail(len(messages), errNoTx)
	}
	if r.InTx == nil {
		return batch.Fail(len(messages), adapters.Unsupported(
			`queue %q is not in the transaction's database; set "outbox" on it to that database's %s:// URL`, r.name, tx.Scheme()))
	}
	return r.InTx(tx).Send(ctx, messages)
}

// Complete marks the task as succeeded inside the job's own transaction, with the result and the children
// that it has so far. Once that commits, the task never runs again, whatever the job returns and whatever
// crashes. If it does not commit, the attempt fails, even if the job returns nil.
//
// After an error, roll back. It is [ErrLeaseLost] if the task is no longer this job's.
func (r *Run) Complete(ctx context.Context, tx Tx) error {
	var err error
	switch {
	case tx == nil:
		err = errNoTx
	case r.run.Completer == nil:
		err = adapters.Unsupported("its record is not in the transaction's database; give queue %q a %s:// URL", r.route.name, tx.Scheme())
	default:
		err = r.run.Complete(ctx, tx)
	}
	if err != nil {
		return fmt.Errorf("complete task %s: %w", r.run.ID, err)
	}
	return nil
}
