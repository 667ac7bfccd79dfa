package adapters

import (
	"context"
	"errors"
)

// Tx is an open transaction of the application, as the adapter of its database wraps it.
type Tx interface {
	// Scheme is the first of [Adapter.Schemes] of the adapter that can write in it.
	Scheme() string
}

// TxTable is a [Table] that can write inside an application's transaction. Its methods refuse a
// transaction on another database with [errors.ErrUnsupported]. What they lock there holds up no
// claim, no settle of another task, and no insertion but one with the same unique key.
type TxTable interface {
	// InsertInTx is [Table.Insert], for rows that exist only if the transaction commits. A
	// [DuplicateError] leaves the transaction usable.
	InsertInTx(ctx context.Context, tx Tx, insertions []Insertion) []error

	// CompleteInTx has a [Done] settle apply if the transaction commits, whatever settle or crash follows.
	// After [ErrLeaseLost] or [ErrCompleted] the transaction cannot commit.
	CompleteInTx(ctx context.Context, tx Tx, settle Settle) error

	// Completed tells whether such a transaction has committed.
	Completed(ctx context.Context, delivery *Delivery) (bool, error)
}

// Completer completes a [Delivery] inside an application's transaction. See [TxTable].
type Completer interface {
	CompleteInTx(ctx context.Context, tx Tx, settle Settle) error
	Completed(ctx context.Context, delivery *Delivery) (bool, error)
}

// ErrCompleted refuses to complete a task for a second time.
var ErrCompleted = errors.New("the task is complete already")
