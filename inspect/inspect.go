// Package inspect shows what is in queues, and mends it. It serves the command
// line and the dashboard alike, and programs of your own.
//
// Every call to a broker has a deadline. What a broker cannot do fails with an
// error that is [errors.ErrUnsupported]; [Queue.Offers] tells beforehand.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// The deadlines of one call to a broker.
const (
	quickCall = 15 * time.Second
	longCall  = 2 * time.Minute // one that may load a large payload or read a whole dead-letter queue
)

// ErrInvalid matches the errors that a bad filter, order, cursor or change causes.
var ErrInvalid = errors.New("invalid request")

type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }

func invalid(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// Inspector looks at the queues of a manager. It is safe for concurrent use.
type Inspector struct {
	manager *queuemanager.Manager
}

// New returns an inspector. The manager stays the caller's to close.
func New(manager *queuemanager.Manager) *Inspector { return &Inspector{manager} }

// Queues returns the names of the configured queues or, if there are none, of those that the broker, the store
// and the spool have. Their outboxes follow. If one of these is down, it returns the names that the others have,
// with the error.
func (in *Inspector) Queues(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	spooled, spoolErr := in.manager.SpooledQueues(ctx)
	names, err := in.manager.Queues(ctx)
	if spoolErr != nil && errors.Is(err, adapters.ErrNotFound) {
		err = nil // or the caller would take it that there are no more queues
	}
	names = append(names, spooled...)
	slices.Sort(names)
	names = slices.Compact(names)
	return append(names, in.manager.Outboxes(names)...), errors.Join(err, spoolErr)
}

// Queue opens a queue. It does not wait for the network.
func (in *Inspector) Queue(name string) (*Queue, error) {
	backend, err := in.manager.Resolve(name)
	if err != nil {
		return nil, err
	}
	can := backend.Driver.Capabilities()
	offers := Offers{Pause: can.Pauses, Priorities: can.Priorities, Profiles: can.Profiles, Delays: can.Delays}
	offers.Workers = backend.Store != nil
	offers.Statuses = slices.DeleteFunc(adapters.Statuses(), func(s adapters.Status) bool { return !slices.Contains(can.Lists, s) })
	offers.Actions = slices.DeleteFunc(slices.Clone(can.Actions), func(a adapters.Action) bool { return a == adapters.Await })
	broker := decrypting{adapters.Inspect(backend.Driver), name, slmq.Keyrings(in.manager)}
	q := &Queue{name: name, broker: broker, store: backend.Store, spool: in.manager.Spool(name), offers: offers, trees: can.Tracking, mayBeFair: can.Limits}
	q.backend = backend
	q.table, q.tableHasAll, err = in.manager.Table(name)
	q.offers.Keys = q.table != nil && !can.Ordered
	return q, err
}

// Queue is one queue under inspection. It is safe for concurrent use.
type Queue struct {
	name      string
	broker    adapters.Inspector
	store     adapters.Store
	spool     adapters.Inspector // or nil
	offers    Offers
	trees     bool
	mayBeFair bool // workers can make fair claims

	backend     *slmq.Backend
	table       adapters.Table // in the store, if there is one
	tableHasAll bool           // no task is in another broker
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.name }

// Offers returns what can be seen and done on the queue.
func (q *Queue) Offers() Offers { return q.offers }

// Offers is what a queue's broker and store can do together.
type Offers struct {
	Statuses []adapters.Status // those that can be listed, in the order of a task's life
	Actions  []adapters.Action

	Pause, Priorities, Profiles, Delays bool

	// Workers means that live workers and throughput are known.
	Workers bool

	// Keys means that [Queue.Keys] works.
	Keys bool
}

// Lists tells whether tasks of a status can be listed. No status stands for all.
func (o Offers) Lists(status adapters.Status) bool {
	if status == "" {
		status = adapters.Waiting // a broker that shows these shows everything
	}
	return slices.Contains(o.Statuses, status)
}

// SearchesPayloads tells whether [Filter.Payloads] works.
func (o Offers) SearchesPayloads() bool { return o.Lists("") }

// Allows tells whether the queue offers an action for tasks of a status. No
// status stands for any.
func (o Offers) Allows(action adapters.Action, status adapters.Status) bool {
	var from []adapters.Status
	switch action {
	case adapters.Retry:
		from = []adapters.Status{adapters.Failed, adapters.Pending}
	case adapters.Cancel:
		from = []adapters.Status{adapters.Pending, adapters.Waiting, adapters.Running}
	case adapters.Skip:
		from = []adapters.Status{adapters.Failed}
	case adapters.Edit:
		from = []adapters.Status{adapters.Pending, adapters.Waiting, adapters.Failed}
	default:
		from = adapters.Statuses()
	}
	return slices.Contains(o.Actions, action) && (status == "" || slices.Contains(from, status))
}

// Pause stops every worker from taking the queue's tasks. Running jobs go on.
func (q *Queue) Pause(ctx context.Context) error { return q.pause(ctx, true) }

// Resume undoes [Queue.Pause].
func (q *Queue) Resume(ctx context.Context) error { return q.pause(ctx, false) }

// PauseKey keeps the workers of a fair queue from starting the tasks with a key for a time. It never shortens a pause.
func (q *Queue) PauseKey(ctx context.Context, key string, length time.Duration) error {
	if length <= 0 {
		return q.named(fmt.Errorf("the length of a pause must be above zero, not %v", length))
	}
	if q.mayBeFair {
		if err := q.checkFair(ctx); err != nil {
			return q.named(err)
		}
	}
	return q.pauseKey(ctx, key, length)
}

// checkFair keeps a pause from being accepted that no worker would obey.
func (q *Queue) checkFair(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	policy, err := q.policy(ctx)
	if err == nil && !policy.Fair {
		err = adapters.Unsupported(`only a fair queue can pause a key, and neither this configuration nor a worker has "fair" for it`)
	}
	return err
}

// ResumeKey ends the pause of a key, whether a person or a job began it.
func (q *Queue) ResumeKey(ctx context.Context, key string) error { return q.pauseKey(ctx, key, 0) }

func (q *Queue) pauseKey(ctx context.Context, key string, length time.Duration) error {
	if !q.mayBeFair {
		return q.named(adapters.Unsupported(`only a fair queue can pause a key, which needs a "store" and is not FIFO`))
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	return q.named(batch.First(q.broker.Change(ctx, adapters.Change{Action: adapters.PauseKey, Delay: &length}, []string{key})))
}

func (q *Queue) pause(ctx context.Context, paused bool) error {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	return q.named(q.broker.Pause(ctx, paused))
}

// named puts the queue's name on an error, if there is one.
func (q *Queue) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue %.200q: %w", q.name, err)
}

// bounded gives a listing or a change its deadline.
func (q *Queue) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if q.offers.Lists("") {
		return context.WithTimeout(ctx, quickCall)
	}
	return context.WithTimeout(ctx, longCall)
}
