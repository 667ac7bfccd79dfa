// Package tasks makes a queue's driver out of a store's table, and holds the policy
// that a table knows nothing of: which links make rows a tree (tree.go, siblings.go), what a
// job's children add to one (grow.go), and what an operator's action means (change.go).
//
// It keeps no copy of a row. docs/store-layer.md explains the design.
package tasks

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/relay"
	"github.com/slmq/go-slmq/internal/support/urgent"
)

// Config describes a queue whose tasks are rows in a store.
type Config struct {
	Store   adapters.Store
	Queue   string // as the application names it
	Table   string // as the store does
	History adapters.History

	// OtherTable, if set, also has rows of this queue.
	OtherTable string

	// Ordered means that the rows are forwarded to a broker that keeps groups in order itself.
	Ordered bool

	// Sibling finds another queue that a tree reaches into, or says why it cannot. If it
	// is nil, every queue has a table of its own name. It is called from any goroutine.
	Sibling func(queue string) (Sibling, error)
}

// Sibling is a queue that has the same store.
type Sibling struct {
	Table        string
	Capabilities adapters.Capabilities

	// Forwarded means that its rows must be forwarded to its broker, which some
	// process does only once it has asked for this queue.
	Forwarded bool
}

// Driver is the [adapters.Driver] and the [adapters.Inspector] of a queue in a store.
type Driver struct {
	config Config
	table  adapters.Table
	relay  *relay.Relay // to the table

	completer adapters.Completer // nil unless the table is an [adapters.TxTable]
}

// New returns the driver of a queue.
func New(config Config) *Driver {
	if config.Sibling == nil {
		config.Sibling = func(queue string) (Sibling, error) { return Sibling{Table: queue, Capabilities: capabilities()}, nil }
	}
	d := &Driver{config: config, table: config.Store.Table(config.Table, config.History)}
	d.relay = relay.New(d.table)
	if table, ok := d.table.(adapters.TxTable); ok {
		d.completer = completer{table, d}
	}
	return d
}

// Open is New for a store's own [adapters.Broker.Open].
func Open(store adapters.Store, spec adapters.QueueSpec) *Driver {
	return New(Config{Store: store, Queue: spec.Name, Table: spec.Name, History: spec.History})
}

// Table returns the queue's table.
func (d *Driver) Table() adapters.Table { return d.table }

// TableName returns the store's name for that table.
func (d *Driver) TableName() string { return d.config.Table }

// tableOf returns a table by the store's name for it.
func (d *Driver) tableOf(name string) adapters.Table {
	if name == d.config.Table {
		return d.table
	}
	return d.config.Store.Table(name, adapters.History{}) // only claims and outcomes trim
}

func capabilities() adapters.Capabilities {
	return adapters.Capabilities{
		Delays: true, Priorities: true, Profiles: true, Limits: true, Records: true, Tracking: true, Pauses: true,
		Lists:   adapters.Statuses(),
		Actions: []adapters.Action{adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Skip, adapters.Await},
	}
}

// Capabilities implements [adapters.Driver].
func (*Driver) Capabilities() adapters.Capabilities { return capabilities() }

// Check implements [adapters.Driver].
func (d *Driver) Check(ctx context.Context) (adapters.Report, error) { return d.table.Check(ctx) }

// Send implements [adapters.Driver], in one call to the table.
func (d *Driver) Send(ctx context.Context, messages []adapters.Message) []error {
	return d.send(ctx, messages, d.table.Insert)
}

func (d *Driver) send(ctx context.Context, messages []adapters.Message, insert func(context.Context, []adapters.Insertion) []error) (errs []error) {
	insertions := make([]adapters.Insertion, 0, len(messages))
	lone := make([]adapters.Row, len(messages)) // one allocation serves all tasks without a tree
	for i := range messages {
		rows, err := d.appendRows(lone[i:i:i+1], &messages[i])
		if err != nil {
			errs = batch.Set(errs, len(messages), i, err)
			continue
		}
		insertions = append(insertions, adapters.Insertion{Rows: rows})
	}
	if len(insertions) == 0 {
		return errs
	}
	return batch.Merge(errs, insert(ctx, insertions))
}

// Exchange implements [adapters.Driver]. Unless a job has added children, it is one call to the table.
func (d *Driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply, err := d.exchange(ctx, settles, claim)
	for _, delivery := range reply.Deliveries {
		d.Announce(delivery.Tree)
		delivery.Completer = d.completer
	}
	return reply, err
}

func (d *Driver) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if !slices.ContainsFunc(settles, addsChildren) {
		return d.relay.Exchange(ctx, settles, nil, claim)
	}
	// The top of a tree may be on a server that is down or slow. That must cost no job its lease.
	reading, cancel := relay.Half(ctx)
	defer cancel()
	reading, cancel = context.WithTimeout(reading, max(claim.Lease/4, time.Second))
	defer cancel()
	grown, failure := d.WithGrowth(urgent.With(reading), settles)
	if failure == nil {
		return d.relay.Exchange(ctx, grown, nil, claim)
	}
	var unread []error
	for i, s := range settles {
		if addsChildren(s) {
			unread = batch.Set(unread, len(settles), i, failure)
		}
	}
	return d.relay.Exchange(ctx, settles, unread, claim)
}

// Announce asks for the forwarded queues of a task's tree, given its [adapters.Message.Tree],
// so that this process forwards the rows that the task's outcome releases there.
func (d *Driver) Announce(tree string) {
	for _, queue := range parsePosition(tree).forwarded {
		_, _ = d.config.Sibling(queue) // if this process cannot, another will
	}
}

// Stats implements [adapters.Inspector].
func (d *Driver) Stats(ctx context.Context) (adapters.Stats, error) { return d.table.Stats(ctx) }

// Pause implements [adapters.Inspector].
func (d *Driver) Pause(ctx context.Context, paused bool) error { return d.table.Pause(ctx, paused) }

// Purge implements [adapters.Inspector].
func (*Driver) Purge(context.Context) error {
	return adapters.Unsupported("this queue is not purged in one step; list its tasks and delete them")
}
