package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

const (
	maxReaders = 4
	maxShared  = 256 // calls in one transaction
)

var errClosed = errors.New("the broker is closed")

// database runs transactions: reads side by side, and writes one at a time, with
// all the calls that arrived meanwhile sharing the next.
type database struct {
	file
	clock  func() time.Time
	bell   *bell
	writes *batch.Combiner[*call]

	// Each pool holds its idle connections, and nil for each one not yet opened.
	writer, readers chan *conn

	opened atomic.Bool
	closed chan struct{}
	close  func() error
}

func newDatabase(f file, clock func() time.Time) *database {
	db := &database{
		file: f, clock: clock, bell: newBell(f.path),
		writer: newPool(1), readers: newPool(maxReaders), closed: make(chan struct{}),
	}
	db.writes = batch.New(maxShared, db.writeAll)
	db.close = sync.OnceValue(func() error {
		close(db.closed)
		return errors.Join(closePool(db.readers), closePool(db.writer), db.bell.close())
	})
	return db
}

func newPool(size int) chan *conn {
	pool := make(chan *conn, size)
	for range size {
		pool <- nil
	}
	return pool
}

func closePool(pool chan *conn) error {
	var errs []error
	for range cap(pool) {
		if c := <-pool; c != nil {
			errs = append(errs, c.close())
		}
	}
	return errors.Join(errs...)
}

// read runs work on one snapshot. Work may run more than once.
func (db *database) read(ctx context.Context, work func(*txn)) error {
	return db.explain(db.persist(ctx, db.readers, ctx.Err, func(c *conn) error {
		c.exec(`BEGIN`)
		work(db.newTxn(c))
		return c.end()
	}))
}

// call is one caller's part of a write.
type call struct {
	ctx  context.Context
	work func(*txn)

	// taken is set by the writer as it starts on the call, or by the caller as it
	// gives up. So a call that times out has no effect, and strands no lease.
	taken atomic.Bool
	done  chan error
}

// write runs work in a durable transaction. Work may run more than once.
func (db *database) write(ctx context.Context, work func(*txn)) error {
	c := &call{ctx: ctx, work: work, done: make(chan error, 1)}
	err := batch.First(db.writes.Do(ctx, []*call{c}))
	if !c.taken.CompareAndSwap(false, true) {
		err = <-c.done
	}
	return db.explain(err)
}

// writeAll returns errors only for calls that it has not started on.
func (db *database) writeAll(_ context.Context, calls []*call) []error {
	var started []*call
	wanted := func() error {
		if len(started) > 0 || slices.ContainsFunc(calls, func(c *call) bool { return c.ctx.Err() == nil }) {
			return nil
		}
		return calls[0].ctx.Err()
	}
	err := db.persist(context.Background(), db.writer, wanted, func(c *conn) error {
		if c.exec(`BEGIN IMMEDIATE`); c.err != nil {
			return c.takeError()
		}
		for _, call := range calls {
			if call.taken.CompareAndSwap(false, true) {
				started = append(started, call)
			}
		}
		return db.commit(c, started)
	})
	for _, c := range started {
		if err == nil || len(started) == 1 {
			c.done <- err
			continue
		}
		// A push that does not fit on the disk must not fail its neighbours.
		alone := &call{ctx: c.ctx, work: c.work, done: make(chan error, 1)}
		c.done <- batch.First(db.writeAll(c.ctx, []*call{alone}))
	}
	return batch.Fail(len(calls), err)
}

func (db *database) commit(c *conn, calls []*call) error {
	tx := db.newTxn(c)
	for _, call := range calls {
		call.work(tx)
	}
	tx.flush()
	if err := c.end(); err != nil {
		return err
	}
	db.bell.ring(tx.news)
	return nil
}

// persist tries something on a connection of the pool for as long as the database
// is locked and the attempt is wanted. SQLite's own busy handler backs off so far
// that, among busy processes, one can wait for seconds.
func (db *database) persist(ctx context.Context, pool chan *conn, wanted func() error, try func(*conn) error) error {
	var c *conn
	select {
	case c = <-pool:
		defer func() { pool <- c }()
	case <-db.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	for tries := 1; ; tries++ {
		err := wanted()
		if err == nil && c == nil {
			c, err = db.connect()
		}
		if err == nil {
			db.opened.Store(true)
			err = try(c)
		}
		if code := codeOf(err); code != codes.SQLITE_BUSY && code != codes.SQLITE_PROTOCOL {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(min(tries, 10)) * 200 * time.Microsecond)):
		case <-db.closed:
			return errClosed
		}
	}
}

// explain names the file in an error, and the remedy where there is one.
func (db *database) explain(err error) error {
	switch code := codeOf(err); {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		err = fmt.Errorf("%w: waiting for the database: %w", adapters.ErrNotSent, err)
	case code == codes.SQLITE_FULL, code == codes.SQLITE_IOERR:
		err = fmt.Errorf("%w; check that the disk has free space", err)
	case code == codes.SQLITE_NOTADB:
		err = fmt.Errorf("%w; give slmq a file of its own", err)
	case code == codes.SQLITE_CANTOPEN, code == codes.SQLITE_READONLY:
		err = fmt.Errorf("%w; this user must be able to write to the file and its directory", err)
	}
	return fmt.Errorf("sqlite:%s: %w", db.path, err)
}

// codeOf returns SQLite's primary result code for an error, or zero.
func codeOf(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
