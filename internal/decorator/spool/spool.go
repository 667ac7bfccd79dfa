// Package spool keeps tasks in a local queue while their broker cannot be
// reached, and forwards them when it can. An outbox is forwarded in the same way.
package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/allowance"
	"github.com/slmq/go-slmq/internal/support/nowait"
)

const (
	// pushTimeout is how long a push waits for a broker that does not answer.
	pushTimeout = 2 * time.Second

	// skipBrokerFor is how long pushes skip a broker after a failure. The forwarder's own
	// tries renew it, or end it early.
	skipBrokerFor = 20 * time.Second
)

// Driver is a driver whose sends survive an outage.
type Driver struct {
	adapters.Driver
	adapters.Inspector
	spool adapters.Driver
	name  string // what the log calls it
	log   *zap.Logger

	refusals refusals // of an outbox; a spool has no debounced tasks

	failures atomic.Int64 // in a row
	failedAt atomic.Pointer[time.Time]
}

// Wrap returns inner with a spool behind it. See [Driver.Forward].
func Wrap(inner, spool adapters.Driver, log *zap.Logger) *Driver {
	return &Driver{Driver: inner, Inspector: adapters.Inspect(inner), spool: spool, name: "spool", log: log}
}

// Send implements [adapters.Driver].
func (d *Driver) Send(ctx context.Context, messages []adapters.Message) []error {
	pushed := time.Now()
	errs := batch.Fail(len(messages), adapters.ErrNotSent)
	if failed := d.failedAt.Load(); failed == nil || time.Since(*failed) > skipBrokerFor || slices.ContainsFunc(messages, cannotWait) {
		errs = d.try(ctx, messages, pushTimeout)
	}

	var (
		entries []int
		packed  []adapters.Message
	)
	for i, err := range errs {
		if errors.Is(err, adapters.ErrUnreachable) && !cannotWait(messages[i]) {
			entries, packed = append(entries, i), append(packed, pack(messages[i], pushed))
		}
	}
	if len(packed) == 0 {
		return errs
	}
	spooled := d.spool.Send(ctx, packed)
	for n, i := range entries {
		if err := batch.At(spooled, n); err != nil {
			errs[i] = bothFailed(errs[i], err)
		} else {
			errs[i] = nil
		}
	}
	return batch.Part(errs, 0, len(errs))
}

// bothFailed joins the errors of the broker and of the spool. The result is [adapters.ErrNotSent] only if neither
// can have the task.
func bothFailed(broker, spool error) error {
	mayHaveIt := func(err error) bool {
		return errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent)
	}
	if mayHaveIt(broker) && errors.Is(spool, adapters.ErrNotSent) {
		spool = errors.New(spool.Error())
	}
	if mayHaveIt(spool) && errors.Is(broker, adapters.ErrNotSent) {
		broker = errors.New(broker.Error())
	}
	return fmt.Errorf("%w; and the spool: %w", broker, spool)
}

// cannotWait tells whether a message is never spooled. Only the store can tell whether a key is
// taken, and a later push could overtake a task of a group or a debounced one.
func cannotWait(m adapters.Message) bool {
	return hasOrder(m) || m.Plan != nil && m.Plan.Unique != ""
}

func hasOrder(m adapters.Message) bool {
	return m.Group != "" || isDebounced(m)
}

func isDebounced(m adapters.Message) bool { return m.Plan != nil && m.Plan.Debounce != "" }

// try sends to the broker, and notes whether it is there.
func (d *Driver) try(ctx context.Context, messages []adapters.Message, timeout time.Duration) []error {
	for i := range messages {
		timeout += allowance.For(&messages[i])
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		timeout = min(timeout, left-min(left/2, pushTimeout)) // the spool needs its share
	}
	brief, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := d.Driver.Send(brief, messages)
	if ctx.Err() != nil {
		return errs
	}

	var outage error
	for i, err := range errs {
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, adapters.ErrUnreachable) {
			errs[i] = fmt.Errorf("%w: %w", adapters.ErrUnreachable, err)
		}
		if errors.Is(errs[i], adapters.ErrUnreachable) && !errors.Is(errs[i], nowait.ErrWouldWait) {
			outage = errs[i]
		}
	}
	if outage != nil {
		d.failedAt.Store(new(time.Now()))
		if d.failures.Add(1) == 1 {
			d.log.Warn("the broker cannot be reached; tasks go to the "+d.name, zap.Error(outage))
		}
	} else if d.failures.Load() > 0 && d.failures.Swap(0) > 0 {
		d.failedAt.Store(nil)
		d.log.Info("the broker is back; forwarding the " + d.name)
	}
	return errs
}

// Find also knows the tasks that are in the spool.
func (d *Driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	// A task moves from the spool to the broker, so looking in that order misses none.
	spooled, absent := adapters.Inspect(d.spool).Find(ctx, id)
	task, err := d.Inspector.Find(ctx, id)
	if err == nil || absent != nil || spooled.Status == adapters.Finished {
		return task, err
	}
	m, err := unpack(spooled.Message)
	m.Error, m.Delay, m.Plan = spooled.Error, 0, nil
	task = adapters.Task{Message: m, Status: adapters.Pending, PushedAt: spooled.PushedAt}
	if spooled.Status == adapters.Failed {
		task.Status = adapters.Failed
	}
	return task, err
}
