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

	Completer
}

// Completer completes deliveries inside an application's transaction.
type Completer interface {
	// CompleteInTx has a [Done] settle apply if the transaction commits, whatever settle or crash follows.
	// After [ErrLeaseLost] or [ErrCompleted] the transaction cannot commit.
	CompleteInTx(ctx context.Context, tx Tx, settle Settle) error

	// Completed tells whether such a transaction has committed. If it can never tell, the
	// error is [errors.ErrUnsupported].
	Completed(ctx context.Context, delivery *Delivery) (bool, error)
}

// ErrCompleted refuses to complete a task for a second time.
var ErrCompleted = errors.New("the task is complete already")

// Router is a [Store] to which applications push in its own language, which sees no configuration.
type Router interface {
	Store

	// SetRoute records where such pushes to a queue go. With no route, they go to the table of the queue's name.
	SetRoute(ctx context.Context, route Route) error
}

// RoutedIDPrefix starts the id of each task that is pushed so.
const RoutedIDPrefix = "sql-"

// Route tells which table takes the pushes to a queue.
type Route struct {
	Queue  string // as the application names it
	Table  string
	Outbox bool // the table is the queue's outbox, whose entries have the format of a spool's

	Encrypted bool // such pushes are refused, since they cannot seal their payloads
}

// IsDefault tells whether pushes would do the same with no route.
func (r Route) IsDefault() bool { return r == Route{Queue: r.Queue, Table: r.Queue} }
