//go:build unix

package chaos

import (
	"cmp"
	"context"
	"errors"
	"log"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

// On Postgres the application is a bank, with tables of its own beside the queues. No constraint
// keeps a transfer from being booked twice.
const bankSchema = `
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
CREATE TABLE bookings (task text NOT NULL, hold text NOT NULL, at bigint NOT NULL);
CREATE TABLE requests (task text NOT NULL);`

// txTimeout ends a transaction whose connection has stopped answering.
const txTimeout = 30 * time.Second

// booking is the record that a run of a task has moved its money.
type booking struct {
	Task, Hold string
	At         instant // shortly before the commit
}

func createBank(t *testing.T, url string) {
	conn, err := pgx.Connect(t.Context(), url)
	expect.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), bankSchema)
	expect.NoError(t, err)
	_, err = conn.Exec(t.Context(), "INSERT INTO accounts SELECT generate_series(0, $1::int - 1), 0", accounts)
	expect.NoError(t, err)
}

// pushInTx pushes roots in a transaction that also records a request for each.
func (a *app) pushInTx(roots []*task, plan pushPlan) {
	a.offer(roots, true)
	ids := map[string]string{} // by name, of the roots that have no answer yet
	for _, root := range roots {
		ids[root.name] = ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), txTimeout)
	defer cancel()

	answer := refused
	err := pgx.BeginFunc(ctx, a.bank, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO requests SELECT unnest($1::text[])", slices.Collect(maps.Keys(ids))); err != nil {
			return err
		}
		inside, outside := a.splitByBug(roots)
		if err := a.pushPart(ctx, a.pusher.InTx(postgres.Tx(tx)), inside, ids); err != nil {
			return err
		}
		if err := a.pushPart(ctx, a.pusher, outside, ids); err != nil {
			return err
		}
		time.Sleep(plan.staysOpen) // so that later pushes commit first
		if plan.rollsBack {
			answer = rolledBack
			return errPlanned
		}
		answer = doubted
		return nil
	})
	if err == nil {
		answer = accepted
	}
	if !isDeadlock(err) {
		exitUnlessExcused(err)
	}
	for name, id := range ids {
		a.write(entry{Event: answer, Task: name, ID: id})
	}
}

// pushPart fills in the ids. It answers for the duplicates at once, since they do not go with the transaction.
func (a *app) pushPart(ctx context.Context, pusher *slmq.Pusher, roots []*task, ids map[string]string) (failure error) {
	pushed, errs := pushAll(ctx, pusher, roots)
	for i, root := range roots {
		if errors.Is(errs[i], slmq.ErrDuplicate) {
			a.write(entry{Event: duplicate, Task: root.name, ID: pushed[i]})
			delete(ids, root.name)
		} else {
			ids[root.name], failure = pushed[i], cmp.Or(failure, errs[i])
		}
	}
	return failure
}

// isDeadlock tells of two transactions that took keys or groups in opposite orders.
func isDeadlock(err error) bool {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	return answered && answer.Code == "40P01"
}

// performTransfer runs a task that moves money in the transaction that completes it.
// An attempt that is to fail does all the same work, and rolls back.
func (a *app) performTransfer(ctx context.Context, run *slmq.Run, t *task) (event, error) {
	ending, outcome := t.outcome(run.Attempt())
	txCtx, cancel := context.WithTimeout(ctx, txTimeout)
	defer cancel()

	err := t.spawn(txCtx, run)
	if err == nil {
		err = pgx.BeginFunc(txCtx, a.bank, func(tx pgx.Tx) error {
			if err := a.completeAndBook(txCtx, tx, run, t); err != nil {
				return err
			}
			return outcome
		})
	}
	exitUnlessExcused(err)
	switch {
	case err == nil && t.transfer.failsLate && run.Attempt() == t.failures+1:
		return succeeded, slmq.RetryAfter(retryDelay, errPlanned)
	case err == nil || errors.Is(err, errPlanned):
		return ending, outcome
	case ctx.Err() != nil:
		return interrupted, ctx.Err()
	}
	return failed, slmq.RetryAfter(retryDelay, err) // the bookings tell if it did commit
}

// completeAndBook takes the task's time partly before Complete and partly after, so that faults strike in both.
func (a *app) completeAndBook(ctx context.Context, tx pgx.Tx, run *slmq.Run, t *task) error {
	if receipt := t.receipt; receipt != nil {
		if _, err := a.pusher.InTx(postgres.Tx(tx)).Queue(receipt.queue).PushTask(ctx, receipt.compose()); err != nil {
			return err
		}
	}
	if !backoff.Sleep(ctx, t.duration/4) {
		return ctx.Err()
	}
	if !a.has(skipsComplete, t.name) {
		if err := run.Complete(ctx, postgres.Tx(tx)); err != nil {
			return err
		}
	}
	if !backoff.Sleep(ctx, t.duration*3/4) {
		return ctx.Err()
	}

	const add = "UPDATE accounts SET balance = balance + $2 WHERE id = $1"
	var statements pgx.Batch
	statements.Queue(add, t.transfer.from, -t.transfer.amount)
	statements.Queue(add, t.transfer.to, t.transfer.amount)
	statements.Queue("INSERT INTO bookings VALUES ($1, $2, $3)", t.name, run.Metadata()[holdKey], int64(now()))
	return tx.SendBatch(ctx, &statements).Close()
}

// exitUnlessExcused ends the process, and so the campaign, at an error that no fault explains.
func exitUnlessExcused(err error) {
	const operatorIntervention = "57" // the class of a server that stops or starts
	answer, answered := errors.AsType[*pgconn.PgError](err)
	if answered && !strings.HasPrefix(answer.Code, operatorIntervention) ||
		errors.Is(err, errors.ErrUnsupported) || errors.Is(err, slmq.ErrCompleted) {
		log.Fatal(err)
	}
}

// readBank adds to the history what the application's tables hold.
func (c *campaign) readBank(url string) {
	conn, err := pgx.Connect(c.Context(), url)
	expect.NoError(c.T, err)
	defer conn.Close(c.Context())

	for _, name := range selectAll(c, conn, "SELECT task FROM requests", pgx.RowTo[string]) {
		c.history.pushes[name].requested = true
	}
	for _, b := range selectAll(c, conn, "SELECT task, hold, at FROM bookings", pgx.RowToStructByPos[booking]) {
		c.history.book(b)
	}
	copy(c.history.balances[:], selectAll(c, conn, "SELECT balance FROM accounts ORDER BY id", pgx.RowTo[int64]))
}

func selectAll[T any](c *campaign, conn *pgx.Conn, query string, scan pgx.RowToFunc[T]) []T {
	rows, _ := conn.Query(c.Context(), query) // the rows have the error too
	all, err := pgx.CollectRows(rows, scan)
	expect.NoError(c.T, err)
	return all
}
