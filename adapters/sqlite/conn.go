package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"iter"
	"time"
)

// maxPrepared bounds the statements that a connection keeps, since some are put together from [columns].
const maxPrepared = 500

// conn is one connection, used by one goroutine at a time. It bypasses
// database/sql, whose locking and conversions cost as much as these statements.
//
// The first error sticks: later statements do nothing, and end reports it.
//
// SQLite compiles a statement again whenever a parameter that might change its
// plan is bound. So the SQL here says "LIMIT ? + 0", and "state = +?".
type conn struct {
	raw      driver.Conn
	prepared map[string]statement
	args     []driver.NamedValue
	err      error
}

type statement interface {
	io.Closer
	driver.StmtExecContext
	driver.StmtQueryContext
}

// exec runs a statement and returns how many rows it changed.
func (c *conn) exec(sql string, args ...any) int64 {
	changed, _ := c.insert(sql, args...)
	return changed
}

// insert is exec that also returns the key of the last row inserted.
func (c *conn) insert(sql string, args ...any) (changed, last int64) {
	stmt := c.prepare(sql)
	if c.err != nil {
		return 0, 0
	}
	var result driver.Result
	if result, c.err = stmt.ExecContext(context.Background(), c.bind(args)); c.err != nil {
		return 0, 0
	}
	changed, _ = result.RowsAffected() // neither can fail
	last, _ = result.LastInsertId()
	return changed, last
}

// query yields rows as SQLite finds them, so leaving the loop is as good as a LIMIT.
func (c *conn) query(sql string, args ...any) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		stmt := c.prepare(sql)
		if c.err != nil {
			return
		}
		var rows driver.Rows
		if rows, c.err = stmt.QueryContext(context.Background(), c.bind(args)); c.err != nil {
			return
		}
		defer rows.Close()
		values, r := make([]driver.Value, len(rows.Columns())), new(row)
		for c.err == nil {
			if err := rows.Next(values); err != nil {
				if !errors.Is(err, io.EOF) {
					c.err = err
				}
				return
			}
			if *r = values; !yield(r) {
				return
			}
		}
	}
}

// first returns the first row of a query, and whether there is one.
func (c *conn) first(sql string, args ...any) (*row, bool) {
	for r := range c.query(sql, args...) {
		return r, true
	}
	return new(row), false
}

// number returns the first value of a query, or zero.
func (c *conn) number(sql string, args ...any) int64 {
	r, _ := c.first(sql, args...)
	return r.int()
}

// end commits, or rolls back after an error. It returns that error and forgets it.
func (c *conn) end() error {
	c.exec(`COMMIT`)
	err := c.takeError()
	if err != nil {
		c.exec(`ROLLBACK`)
		c.err = nil // SQLite may have rolled back already
	}
	if len(c.prepared) > maxPrepared {
		_ = c.closeStatements() // that can only repeat the errors of their last runs
	}
	return err
}

func (c *conn) takeError() (err error) {
	err, c.err = c.err, nil
	return err
}

func (c *conn) prepare(sql string) statement {
	stmt, ok := c.prepared[sql]
	if !ok && c.err == nil {
		var raw driver.Stmt
		if raw, c.err = c.raw.Prepare(sql); c.err == nil {
			stmt = raw.(statement)
			c.prepared[sql] = stmt
		}
	}
	return stmt
}

// nullable is bound as NULL if it is empty, which keeps a row out of an index.
type nullable string

func (c *conn) bind(args []any) []driver.NamedValue {
	clear(c.args)
	c.args = c.args[:0]
	for i, arg := range args {
		switch v := arg.(type) {
		case int:
			arg = int64(v)
		case int32:
			arg = int64(v)
		case time.Duration:
			arg = int64(v)
		case instant:
			arg = int64(v)
		case state:
			arg = string(v)
		case nullable:
			arg = nil
			if v != "" {
				arg = string(v)
			}
		}
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	return c.args
}

func (c *conn) closeStatements() error {
	var errs []error
	for _, stmt := range c.prepared {
		errs = append(errs, stmt.Close())
	}
	clear(c.prepared)
	return errors.Join(errs...)
}

func (c *conn) close() error { return errors.Join(c.closeStatements(), c.raw.Close()) }

// row is read from left to right. NULL, and a column past the last, read as zero.
type row []driver.Value

func (r *row) next() (value driver.Value) {
	if len(*r) > 0 {
		value, *r = (*r)[0], (*r)[1:]
	}
	return value
}

func (r *row) int() int64 {
	n, _ := r.next().(int64)
	return n
}

func (r *row) float() float64 {
	f, _ := r.next().(float64)
	return f
}

func (r *row) text() string {
	value := r.next()
	if b, ok := value.([]byte); ok {
		return string(b)
	}
	s, _ := value.(string)
	return s
}

func (r *row) bytes() []byte {
	value := r.next()
	if s, ok := value.(string); ok {
		return []byte(s)
	}
	b, _ := value.([]byte)
	return b
}

func (r *row) bool() bool       { return r.int() != 0 }
func (r *row) instant() instant { return instant(r.int()) }

// instant is a time as the database keeps it: microseconds since the Unix epoch.
type instant int64

// instantOr returns the instant of a time, or another if that is zero.
func instantOr(t time.Time, other instant) instant {
	if t.IsZero() {
		return other
	}
	return instant(t.UnixMicro())
}

// add rounds up, so that nothing happens early.
func (t instant) add(d time.Duration) instant {
	if d%time.Microsecond > 0 {
		t++
	}
	return t + instant(d.Microseconds())
}

func (t instant) since(earlier instant) time.Duration {
	return max(t.time().Sub(earlier.time()), 0)
}

func (t instant) time() time.Time { return time.UnixMicro(int64(t)) }
