// Package mirror serves a queue whose broker is not its store, such as beanstalkd or
// SQS with a SQLite, Postgres or Redis store.
//
// A task that needs the store is a row there, as on any queue, and the worker claims
// from both places (claim.go, wait.go). That goes for trees, groups, unique and debounced tasks; and for
// tasks under a limit or on a fair queue, which are moved over when they are delivered.
//
// A plain task stays in the broker. The store mirrors its status in a record
// (record.go), which is also the done log: a delivery takes a lease in it before the
// job runs (admit.go), and the outcome is in it before the broker hears (settle.go).
//
// Where the broker has to see every task, for its order or for another framework, the
// rows are an outbox, and are forwarded when they are ready (forward.go).
package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/donelog"
	"github.com/slmq/go-slmq/internal/decorator/relay"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// Config describes a queue with a store elsewhere.
type Config struct {
	Broker  adapters.Driver
	Format  adapters.Format // nil for the envelope
	Store   adapters.Store
	Queue   string // as the application names it
	History adapters.History
	Sibling func(queue string) (tasks.Sibling, error)
	Logger  *zap.Logger

	// Offload, if set, is wrapped around the broker and around the store's tables,
	// since a task keeps its blob when it moves from one to the other.
	Offload func(adapters.Driver) adapters.Driver

	DoneLog adapters.DoneLog // the application's own; may be nil
}

// OutboxPrefix starts the name of a table whose rows are forwarded; the queue's name follows.
const OutboxPrefix = "outbox/"

// TableOf returns the name of the table that has a queue's trees and unique tasks.
func TableOf(queue string, broker adapters.Capabilities, format adapters.Format) (table string, forwarded bool) {
	if broker.Ordered || format != nil {
		return OutboxPrefix + queue, true
	}
	return queue, false
}

// Driver is the [adapters.Driver] and the [adapters.Inspector] of such a queue.
type Driver struct {
	config Config

	// A worker claims from these two.
	broker, local *source

	rows      *tasks.Driver      // the table of the tasks that are pushed as rows: the local one, or the outbox
	sender    adapters.Driver    // the same, with offloading
	inspector adapters.Inspector // of that
	tables    []*tasks.Driver    // the local one, and then any outbox
	outbox    string             // the name of that table

	leases   leases
	claims   claims
	pushes   chan struct{} // has an entry for each write of pushed tasks' records that is under way
	warnings rate.Sometimes

	life       context.Context // of the calls that outlast their callers
	stop       context.CancelFunc
	background sync.WaitGroup
	forwarder  *forwarder
}

// source is a place that a worker takes tasks from.
type source struct {
	adapters.Driver
	inspector adapters.Inspector
	bare      adapters.Inspector // it deletes no blobs
	relay     *relay.Relay
	can       adapters.Capabilities
	isLocal   bool
}

func newSource(bare, wrapped adapters.Driver) *source {
	return &source{
		Driver: wrapped, inspector: adapters.Inspect(wrapped), bare: adapters.Inspect(bare),
		relay: relay.New(wrapped), can: wrapped.Capabilities(),
	}
}

// New returns the driver of a queue whose broker is not [adapters.Capabilities.Inline].
func New(config Config) *Driver {
	if config.Offload == nil {
		config.Offload = func(d adapters.Driver) adapters.Driver { return d }
	}
	broker := config.Offload(config.Broker)
	if config.DoneLog != nil {
		broker = donelog.Wrap(broker, config.DoneLog, config.Queue)
	}
	d := &Driver{
		config: config, broker: newSource(config.Broker, broker),
		leases: leases{held: map[*adapters.Delivery]*lease{}},
		pushes: make(chan struct{}, maxRecordWrites), warnings: rate.Sometimes{Interval: 30 * time.Second},
	}
	d.life, d.stop = context.WithCancel(context.Background())

	if table, forwarded := TableOf(config.Queue, d.broker.can, config.Format); forwarded {
		d.outbox = table
	}
	d.addTable(config.Queue, d.outbox)
	d.local = newSource(d.rows, config.Offload(d.rows))
	d.local.isLocal = true
	if d.outbox != "" {
		d.addTable(d.outbox, config.Queue)
	}
	d.sender = config.Offload(d.rows)
	d.inspector = adapters.Inspect(d.sender)
	return d
}

func (d *Driver) addTable(name, other string) {
	c := d.config
	d.rows = tasks.New(tasks.Config{
		Store: c.Store, Queue: c.Queue, Table: name, OtherTable: other, History: c.History, Sibling: c.Sibling,
		Ordered: d.broker.can.Ordered,
	})
	d.tables = append(d.tables, d.rows)
}

// Capabilities implements [adapters.Driver].
func (d *Driver) Capabilities() adapters.Capabilities {
	c := d.broker.can
	c.Tracking, c.Records, c.Pauses, c.Limits = true, true, true, !c.Ordered
	c.Actions = including(c.Actions, adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Skip, adapters.Await)
	if slices.Contains(c.Lists, adapters.Finished) {
		c.Lists = including(c.Lists, adapters.Success)
	}
	return c
}

// including returns the list with the values that it lacks added to a copy.
func including[T comparable](list []T, values ...T) []T {
	for _, v := range values {
		if !slices.Contains(list, v) {
			list = append(slices.Clip(list), v)
		}
	}
	return list
}

// Check implements [adapters.Driver]. The store gets the same checks as a queue.
func (d *Driver) Check(ctx context.Context) (adapters.Report, error) {
	report, err := d.broker.Check(ctx)
	if err != nil {
		return report, err
	}
	store, err := d.local.Check(ctx)
	if err != nil {
		return report, fmt.Errorf("store: %w", err)
	}
	for _, warning := range store.Warnings {
		report.Warnings = append(report.Warnings, "store: "+warning)
	}
	if store.Volatile && !report.Volatile {
		report.NoLimits = errors.New(`a limit or "fair" moves tasks from the broker into the store, which keeps nothing on disk and ` +
			`would lose them in a restart: give the store persistence (on Redis, "appendonly yes"), or remove that setting`)
	}
	return report, nil
}

// Close forwards what is ready, and waits for the calls that are still under way.
func (d *Driver) Close() error {
	if d.forwarder != nil {
		d.forwarder.close()
	}
	d.endPoll()
	d.stop()
	d.background.Wait()
	return nil
}

// warn logs a failure that no caller hears of, sparingly, since it tends to repeat.
func (d *Driver) warn(message string, err error) {
	if err != nil && d.life.Err() == nil {
		d.warnings.Do(func() { d.config.Logger.Warn(message, zap.Error(err)) })
	}
}
