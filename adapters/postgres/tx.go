package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// Tx wraps an open transaction, so that tasks can be pushed and completed in it. It takes a
// [pgx.Tx], or a [*sql.Tx] of pgx or lib/pq. A type that embeds either will do, as sqlx's does.
// With anything else, those calls fail.
func Tx(tx any) adapters.Tx {
	if value := reflect.ValueOf(tx); value.Kind() == reflect.Pointer && value.IsNil() {
		tx = nil
	}
	switch tx := tx.(type) {
	case pgx.Tx:
		return &appTx{query: func(ctx context.Context, query string, arguments args, result *[]byte) error {
			return tx.QueryRow(ctx, query, arguments...).Scan(result)
		}}
	case sqlTx:
		return &appTx{query: func(ctx context.Context, query string, arguments args, result *[]byte) error {
			texts, err := asTexts(arguments)
			if err != nil {
				return err
			}
			return tx.QueryRowContext(ctx, query, texts...).Scan(result)
		}}
	default:
		return &appTx{query: func(context.Context, string, args, *[]byte) error {
			return adapters.Unsupported("postgres.Tx takes a pgx.Tx or a *sql.Tx (with GORM, tx.Statement.ConnPool), not %T", tx)
		}}
	}
}

// sqlTx is what a *sql.Tx has, and a *sql.DB has not.
type sqlTx interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	Rollback() error
}

// asTexts returns arguments in PostgreSQL's text format, which every driver passes on.
func asTexts(arguments args) (args, error) {
	types, texts := pgtype.NewMap(), make(args, len(arguments))
	for i, argument := range arguments {
		text, err := encode(types, pgtype.TextFormatCode, argument)
		if err != nil {
			return nil, err
		}
		if text != nil {
			texts[i] = string(text)
		}
	}
	return texts, nil
}

// appTx is a transaction of the application.
type appTx struct {
	query   func(ctx context.Context, query string, arguments args, result *[]byte) error
	failure atomic.Pointer[error] // the server's error that has aborted it
}

func (*appTx) Scheme() string { return scheme }

// scan runs a query. One push can take several, and all that follow the one that aborted the
// transaction get its error, by which the application decides whether to try again.
func (a *appTx) scan(ctx context.Context, query string, arguments args, result *[]byte) error {
	err := a.query(ctx, query, arguments, result)
	switch sqlState(err) {
	case "":
		a.failure.Store(nil)
	case inFailedTransaction:
		if cause := a.failure.Load(); cause != nil {
			return *cause
		}
	default:
		a.failure.Store(new(err))
	}
	return err
}

// callInTx calls a function in the application's transaction, if that is on the broker's database.
func (b *broker) callInTx(ctx context.Context, tx adapters.Tx, function string, arguments args) (result []byte, err error) {
	app, ok := tx.(*appTx)
	if !ok {
		return nil, adapters.Unsupported("%s: the transaction is not from postgres.Tx", b.location)
	}
	query := fmt.Sprintf("SELECT CASE WHEN %s = $%d THEN %s::text END", identitySQL, len(arguments)+1, b.callOf(function, len(arguments)))
	for tried := ""; ; {
		id, err := b.ready(ctx)
		if err != nil {
			return nil, err
		}
		if id == tried {
			return nil, adapters.Unsupported("%s: the transaction is on another database", b.location)
		}
		err = app.scan(ctx, query, append(arguments[:len(arguments):len(arguments)], id), &result)
		switch {
		case isSchemaGone(err):
			b.identity.Store(nil)
			return nil, adapters.Unsupported("%s: the transaction is on a database that lacks this schema: %v", b.location, err)
		case err != nil || result != nil:
			return result, err
		}
		tried = id
		b.identity.Store(nil) // the server may have restarted, or another may be the primary now
		b.reconnect()
	}
}

// InsertInTx implements [adapters.TxTable]. An error of the transaction is the driver's own,
// so that the application can tell a serialization failure as it does elsewhere.
func (t *table) InsertInTx(ctx context.Context, tx adapters.Tx, insertions []adapters.Insertion) []error {
	errs := make([]error, len(insertions))
	var err error
	for _, c := range t.planInsert(insertions, allEntries(len(insertions)), errs) {
		var result []byte
		if err == nil {
			function, arguments := c.function(t.name, true)
			result, err = t.broker.callInTx(ctx, tx, function, arguments)
		}
		if err == nil {
			err = c.readRefusals(result, insertions, errs)
		}
		for _, entry := range c.entries {
			errs[entry] = cmp.Or(err, errs[entry])
		}
	}
	t.broker.sweeper.arm()
	return batch.Part(errs, 0, len(errs))
}

// SetRoute implements [adapters.Router].
func (b *broker) SetRoute(ctx context.Context, r adapters.Route) error {
	return b.transact(ctx, func(s *session) { s.do("api_route", args{r.Queue, r.Table, r.Outbox, r.Encrypted}) })
}

// completionErrors are by the codes that api_complete raises.
var completionErrors = map[string]error{"SQ001": adapters.ErrCompleted, "SQ002": adapters.ErrCancelled, "SQ003": adapters.ErrLeaseLost}

// CompleteInTx implements [adapters.TxTable].
func (t *table) CompleteInTx(ctx context.Context, tx adapters.Tx, s adapters.Settle) error {
	done := settle{Settle: &s, receipt: receiptOf(s.Delivery)}
	if err := done.checkGrowth(); err != nil {
		return err
	}
	done.completing.Store(true)
	_, err := t.broker.callInTx(ctx, tx, "api_complete", args{done.seq, done.token, toJSON(done.record())})
	return cmp.Or(completionErrors[sqlState(err)], err)
}

// Completed implements [adapters.TxTable].
func (t *table) Completed(ctx context.Context, d *adapters.Delivery) (bool, error) {
	r := receiptOf(d)
	if !r.completing.Load() || r.completed.Load() {
		return r.completed.Load(), nil
	}
	var ran bool
	err := t.broker.transact(ctx, func(s *session) { s.scan("api_has_run", args{r.seq, r.token}, &ran) })
	if err == nil && ran {
		r.completed.Store(true)
	}
	return r.completed.Load(), err
}
