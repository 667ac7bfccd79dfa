// Package postgres keeps queues in a schema of a PostgreSQL database, version 15 or later. Its
// broker is also a store, and [Tx] lets tasks commit with the application's own transactions.
//
//	postgres://[USER[:PASSWORD]@]HOST[:PORT][,HOST...]/DATABASE[?schema=slmq]
//
// What a table does is written in PL/pgSQL, in the directory sql, so that it takes one round trip,
// and so that no lock is held while the server waits for a worker to decide.
package postgres

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/tabledriver"
)

const scheme = "postgres"

// Adapter serves the schemes postgres and postgresql.
type Adapter struct {
	// Pool, if set, serves the URL "postgres:", which may have a schema, as in "postgres:?schema=jobs".
	// Pushes use its connections. All else uses a few more with the same settings, so that jobs which
	// take up the whole pool cost no task its lease. The application closes it.
	Pool *pgxpool.Pool
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{scheme, "postgresql"} }

// Connect implements [adapters.Adapter]. The broker is also an [adapters.Store], an [adapters.Catalog],
// an [adapters.Migrator], an [adapters.SchemaPrinter] and an [adapters.Router].
func (a Adapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	c, err := parseURL(url, a.Pool)
	if err != nil {
		return nil, err
	}
	pool, err := newPool(c.pool)
	if err != nil {
		return nil, err
	}
	b := &broker{
		pool: pool, others: newAllButOne(pool), schema: c.schema, location: c.location(), mustExist: options.MustExist,
		setup: make(chan struct{}, 1),
	}
	if c.borrows {
		b.borrowed = a.Pool
	}
	b.life, b.stop = context.WithCancel(context.Background())
	b.notifier, b.sweeper = newNotifier(b), &sweeper{broker: b}
	return b, nil
}

type broker struct {
	pool     *pgxpool.Pool // for exchanges
	others   lender        // the same connections, for all else
	borrowed lender        // the application's pool, for pushes; may be nil

	schema    string
	location  string
	mustExist bool

	setup    chan struct{} // held while the schema is looked at
	identity identity
	notifier *notifier
	sweeper  *sweeper

	life       context.Context // of the goroutines in background
	stop       context.CancelFunc
	starting   sync.Mutex
	background sync.WaitGroup
}

// Open implements [adapters.Broker].
func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	if err := checkText("queue name", spec.Name); err != nil {
		return nil, err
	}
	return tabledriver.Open(b, spec)
}

// Table implements [adapters.Store].
func (b *broker) Table(queue string, history adapters.History) adapters.Table {
	return &table{broker: b, name: queue, history: history}
}

// Queues implements [adapters.Catalog].
func (b *broker) Queues(ctx context.Context) (names []string, err error) {
	err = b.transact(ctx, func(s *session) {
		collect(s, "api_queues", nil, &names)
	})
	return names, err
}

// reconnect replaces the broker's own connections, which may lead to a server that is no longer the primary.
func (b *broker) reconnect() {
	b.pool.Reset()
	b.notifier.hangUp()
}

// start runs a goroutine that Close waits for, unless the broker is closed.
func (b *broker) start(run func()) {
	b.starting.Lock()
	defer b.starting.Unlock()
	if b.life.Err() == nil {
		b.background.Go(run)
	}
}

// Close implements [adapters.Broker].
func (b *broker) Close() error {
	b.starting.Lock()
	b.stop()
	b.starting.Unlock()
	b.background.Wait()
	closePool(b.pool)
	return nil
}
