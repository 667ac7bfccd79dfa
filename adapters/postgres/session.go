package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/urgent"
)

// lockBackoff is the wait before a call that met a lock is made again.
var lockBackoff = backoff.Curve{First: 2 * time.Millisecond, Max: 250 * time.Millisecond, Factor: 2}

// args are the arguments of a call, each of the Go type that pgx maps to the parameter's own.
type args []any

// session is a transaction. It gathers calls of the schema's functions, and sends them in one
// round trip when it ends or is flushed. Through a pooler it leaves nothing behind, not even
// a prepared statement. After an error it does nothing more.
type session struct {
	ctx    context.Context
	broker *broker
	conn   *pgx.Conn
	direct bool // the connection is the broker's own, and goes straight to the server

	// impatient means that it is not run again if a lock was not available.
	impatient bool

	batch   pgconn.Batch
	readers []func(*pgconn.ResultReader) error // one for each statement of the batch

	commitSent, committed bool
	err                   error
}

// transact runs a transaction that renews no lease. Unless it is urgent, it leaves a connection for those that do.
// See [broker.transactOn].
func (b *broker) transact(ctx context.Context, run func(*session)) error {
	if urgent.Is(ctx) {
		return b.transactOn(ctx, b.pool, run)
	}
	return b.transactOn(ctx, b.others, run)
}

// transactOn runs a transaction, and runs it again if it gave way to another one.
func (b *broker) transactOn(ctx context.Context, from lender, run func(*session)) error {
	if _, err := b.ready(ctx); err != nil {
		return err
	}
	for tries := 1; ; tries++ {
		s := &session{ctx: ctx, broker: b}
		s.err = from.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { // it closes a connection that is left in a transaction
			s.runOn(conn.Conn(), from != b.borrowed, run)
			return s.err
		})
		again := gaveWay(s.err) && (!s.impatient || sqlState(s.err) != lockNotAvailable)
		if s.committed || !again || !backoff.Sleep(ctx, lockBackoff.Delay(tries)) {
			return b.explain(s.err, s.committed || s.commitSent && !rolledBack(s.err))
		}
	}
}

func (s *session) runOn(conn *pgx.Conn, own bool, run func(*session)) {
	s.conn = conn
	if own {
		s.direct, s.err = isDirect(s.ctx, s.conn)
	}

	s.statement("BEGIN ISOLATION LEVEL READ COMMITTED", nil, nil)
	run(s)
	s.commit("COMMIT")
	s.flush()

	switch {
	case s.err == nil:
	case s.conn.IsClosed() || sqlState(s.err) == readOnlyTransaction:
		// The server has restarted, or is no longer the primary, and the other connections are no better.
		_ = s.conn.Close(s.ctx)
		if s.ctx.Err() == nil && own {
			s.broker.reconnect()
		}
	default:
		_ = s.conn.PgConn().Exec(s.ctx, "ROLLBACK").Close()
	}
}

const keepAlive = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3"

// isDirect knows a pooler by the process id that it makes up for its client.
func isDirect(ctx context.Context, conn *pgx.Conn) (bool, error) {
	const key = "slmq direct"
	known := conn.PgConn().CustomData()
	direct, ok := known[key].(bool)
	if ok {
		return direct, nil
	}
	var pid uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return false, err
	}
	direct = pid == conn.PgConn().PID()
	if direct { // the server then notices a client that has vanished in the middle of a call, and frees its locks
		if _, err := conn.Exec(ctx, keepAlive); err != nil {
			return false, err
		}
	}
	known[key] = direct
	return direct, nil
}

// commitAndContinue commits the calls so far. Those that follow only read.
func (s *session) commitAndContinue() { s.commit("COMMIT AND CHAIN") }

func (s *session) commit(sql string) {
	s.commitSent = s.commitSent || s.err == nil
	s.statement(sql, nil, nil)
	s.readers[len(s.readers)-1] = func(result *pgconn.ResultReader) error {
		_, err := result.Close()
		s.committed = s.committed || err == nil
		return err
	}
}

// do calls a function whose result is not needed.
func (s *session) do(function string, arguments args) { s.query(function, arguments, nil) }

// scan calls a function that returns one row.
func (s *session) scan(function string, arguments args, into ...any) {
	s.each(function, arguments, into, func() {})
}

// each calls a function, and visit once each row of the result is in the variables.
func (s *session) each(function string, arguments args, into []any, visit func()) {
	s.query(function, arguments, func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, into, func() error {
			visit()
			return nil
		})
		return err
	})
}

// collect calls a function that returns one column.
func collect[T any](s *session, function string, arguments args, into *[]T) {
	s.query(function, arguments, func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowTo[T])
		return err
	})
}

func (s *session) query(function string, arguments args, read func(pgx.Rows) error) {
	s.statement("SELECT * FROM "+s.broker.callOf(function, len(arguments)), arguments, read)
}

// callOf returns the SQL that calls a function with the first n parameters.
func (b *broker) callOf(function string, n int) string {
	parameters := make([]string, n)
	for i := range parameters {
		parameters[i] = "$" + strconv.Itoa(i+1)
	}
	return b.qualified(function) + "(" + strings.Join(parameters, ", ") + ")"
}

var binaryFormat = []int16{pgtype.BinaryFormatCode}

func (s *session) statement(sql string, arguments args, read func(pgx.Rows) error) {
	types := s.conn.TypeMap()
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		var err error
		values[i], err = encode(types, pgtype.BinaryFormatCode, argument)
		s.err = errors.Join(s.err, err)
	}
	var prepared *pgconn.StatementDescription
	if s.direct && s.err == nil {
		prepared, s.err = s.conn.Prepare(s.ctx, sql, sql) // only the first time is a round trip
	}
	if prepared != nil {
		s.batch.ExecStatement(prepared, values, binaryFormat, binaryFormat)
	} else {
		s.batch.ExecParams(sql, values, nil, binaryFormat, binaryFormat)
	}
	s.readers = append(s.readers, func(result *pgconn.ResultReader) error {
		if read != nil {
			return read(pgx.RowsFromResultReader(types, result))
		}
		_, err := result.Close()
		return err
	})
}

// encode returns nil for NULL.
func encode(types *pgtype.Map, format int16, argument any) ([]byte, error) {
	t, ok := types.TypeForValue(argument)
	if !ok {
		return nil, fmt.Errorf("pgx has no type for %T", argument)
	}
	size := 0
	switch list := argument.(type) {
	case []int64:
		size = (4 + 8) * len(list)
	case []string:
		size = encodedSize(list)
	case [][]byte:
		size = encodedSize(list)
		argument = pgtype.FlatArray[[]byte](list) // spares pgx the reflection
	}
	return types.Encode(t.OID, format, argument, make([]byte, 0, 32+size))
}

func encodedSize[T string | []byte](list []T) (size int) {
	for _, item := range list {
		size += 4 + len(item)
	}
	return size
}

// flush sends the calls that have been gathered, and reads their results.
func (s *session) flush() {
	batch, readers := s.batch, s.readers
	s.batch, s.readers = pgconn.Batch{}, nil
	if s.err != nil {
		return
	}
	results := s.conn.PgConn().ExecBatch(s.ctx, &batch)
	for i := 0; i < len(readers) && s.err == nil && results.NextResult(); i++ {
		s.err = readers[i](results.ResultReader())
	}
	if err := results.Close(); s.err == nil {
		s.err = err
	}
}
