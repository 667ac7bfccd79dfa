package sqlite

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/migrate"
	"github.com/slmq/go-slmq/internal/support/combiner"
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
	clock    func() time.Time
	space    func(path string) diskSpace
	warn     func(message string) // may be nil
	notifier *notifier
	writes   *combiner.Combiner[*call]

	// Each pool holds the slots that are not in use.
	writer, readers chan *slot
	slots           [1 + maxReaders]slot

	// inUse is held for reading by whoever touches a slot's connection, and for
	// writing to close them all.
	inUse sync.RWMutex
	files atomic.Pointer[fileIDs] // those that the connections have open; nil if there is no connection

	migrations migrate.Runner
	options    adapters.ConnectOptions // for those
	guard      string                  // if set, a statement that starts every transaction

	closed chan struct{}
	close  func() error
}

// slot is a place in a pool. Its connection is nil until it is needed.
type slot struct{ conn *conn }

func newDatabase(f file, clock func() time.Time) *database {
	db := &database{file: f, clock: clock, space: spaceOf, notifier: newNotifier(f.path), closed: make(chan struct{})}
	db.writer, db.readers = newPool(db.slots[:1]), newPool(db.slots[1:])
	db.writes = combiner.New(maxShared, db.writeAll)
	db.close = sync.OnceValue(func() error {
		db.migrations.Close()
		close(db.closed)
		db.inUse.Lock()
		defer db.inUse.Unlock()
		return errors.Join(db.disconnect(), db.notifier.close())
	})
	return db
}

func newPool(slots []slot) chan *slot {
	pool := make(chan *slot, len(slots))
	for i := range slots {
		pool <- &slots[i]
	}
	return pool
}

// isOpen tells whether the file has proved to be slmq's.
func (db *database) isOpen() bool { return db.files.Load() != nil }

// disconnect closes every connection. The caller holds inUse for writing.
func (db *database) disconnect() error {
	var errs []error
	for i := range db.slots {
		if c := db.slots[i].conn; c != nil {
			errs = append(errs, c.close())
		}
	}
	clear(db.slots[:])
	db.files.Store(nil)
	return errors.Join(errs...)
}

// read runs work on one snapshot. Work may run more than once.
func (db *database) read(ctx context.Context, work func(*txn)) error {
	return db.upToDate(ctx, func() error {
		return db.explain(db.persist(ctx, db.readers, ctx.Err, func(c *conn) error {
			c.exec(`BEGIN`)
			work(db.newTxn(c))
			return c.end()
		}))
	})
}

// call is one caller's part of a write.
type call struct {
	ctx  context.Context
	work func(*txn)
	push bool // it brings new tasks

	// taken is set by the writer as it starts on the call, or by the caller as it
	// gives up. So a call that times out has no effect, and strands no lease.
	taken atomic.Bool
	done  chan error
}

// write runs work in a durable transaction. Work may run more than once.
func (db *database) write(ctx context.Context, work func(*txn)) error {
	return db.upToDate(ctx, func() error { return db.submit(&call{ctx: ctx, work: work}) })
}

// push is write for new tasks, which must leave room on the disk to run and delete them.
func (db *database) push(ctx context.Context, work func(*txn)) error {
	return db.upToDate(ctx, func() error { return db.submit(&call{ctx: ctx, work: work, push: true}) })
}

func (db *database) submit(c *call) error {
	c.done = make(chan error, 1)
	err := batch.First(db.writes.Do(c.ctx, []*call{c}))
	if !c.taken.CompareAndSwap(false, true) {
		err = <-c.done
	}
	return db.explain(err)
}

// writeAll returns errors only for calls that it has not started on.
func (db *database) writeAll(_ context.Context, calls []*call) []error {
	var started []*call
	wanted := func() error {
		if slices.ContainsFunc(calls, func(c *call) bool { return c.ctx.Err() == nil }) {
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
		alone := &call{ctx: c.ctx, work: c.work, push: c.push, done: make(chan error, 1)}
		c.done <- batch.First(db.writeAll(c.ctx, []*call{alone}))
	}
	return batch.Fail(len(calls), err)
}

func (db *database) commit(c *conn, calls []*call) error {
	tx := db.newTxn(c)
	pagesBefore, push := c.number(`PRAGMA page_count`), false
	for _, call := range calls {
		call.work(tx)
		push = push || call.push
	}
	tx.flush()
	db.checkSpace(c, pagesBefore, push)
	if err := c.end(); err != nil {
		return err
	}
	db.notifier.notify(tx.news)
	return nil
}

// persist tries something on a connection of the pool for as long as the database
// is locked and the attempt is wanted. SQLite's own busy handler backs off so far
// that, among busy processes, one can wait for seconds.
func (db *database) persist(ctx context.Context, pool chan *slot, wanted func() error, try func(*conn) error) error {
	var s *slot
	select {
	case s = <-pool:
		defer func() { pool <- s }()
	case <-db.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	for tries := 1; ; tries++ {
		if err := wanted(); err != nil {
			return err
		}
		db.followReplacement()
		err := db.attempt(s, pool == db.writer, try)
		if !isLocked(err) {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(min(tries, 10)) * 200 * time.Microsecond)):
		case <-db.closed:
			return errClosed
		}
	}
}

// attempt calls try with the slot's connection, which it opens if need be.
func (db *database) attempt(s *slot, writer bool, try func(*conn) error) error {
	db.inUse.RLock()
	defer db.inUse.RUnlock()
	select {
	case <-db.closed:
		return errClosed
	default:
	}
	if s.conn == nil {
		c, files, err := db.connect(writer)
		if err != nil {
			return err
		}
		s.conn = c
		db.noteFiles(files)
	}
	return try(s.conn)
}
