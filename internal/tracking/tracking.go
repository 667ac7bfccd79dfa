// Package tracking gives any broker what takes a store: trees, unique tasks and,
// where the broker keeps no records of its own, status by id, results,
// cancelling, pausing and a done log.
//
// The broker and the store share no transaction, so one of them has the last
// word: a task's record does. A message is only a prompt to look at the record,
// and may come twice, late or for a task that is gone. Three rules follow.
//
//   - The record changes first. A delivery takes a lease in it before the job
//     runs (admit.go), and the outcome is in it before the broker hears (settle.go).
//   - What the broker must then be told is committed with the change, as a debt
//     (debt.go). Whoever incurs one pays it and strikes it out (pay.go); if they
//     die, another worker does (chores.go). Paying twice is harmless.
//   - A tree is one partition, and every change to its shape or its counts
//     rewrites its root, whose version thus puts them in order (tree.go).
//
// A plain task on a broker without records is a tree of one. On a broker with
// records it has nothing in the store, unless its job adds children.
package tracking

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/relay"
)

// Config describes a queue with a store.
type Config struct {
	Queue   string // as the application names it
	Store   adapters.Store
	History adapters.History
	Format  adapters.Format // nil for the envelope
	Logger  *zap.Logger

	// Sibling returns the driver of another queue, or an error if that queue
	// does not have the same store. It is called often, and from any goroutine.
	Sibling func(queue string) (*Driver, error)
}

// Driver is a queue's driver with a store behind it. It has no goroutine: its
// chores ride on Exchange.
type Driver struct {
	adapters.Driver
	inspector adapters.Inspector
	broker    adapters.Capabilities // of the inner driver
	relay     *relay.Relay
	config    Config

	leases   leases
	chores   chores
	pause    pause
	warnings rate.Sometimes
}

var _ adapters.Inspector = (*Driver)(nil)

// Wrap adds tracking to a driver that is not [adapters.Capabilities.Inline].
func Wrap(inner adapters.Driver, config Config) *Driver {
	return &Driver{
		Driver:    inner,
		inspector: adapters.Inspect(inner),
		broker:    inner.Capabilities(),
		relay:     relay.New(inner),
		config:    config,
		leases:    leases{held: map[*adapters.Delivery]*lease{}},
		warnings:  rate.Sometimes{Interval: 30 * time.Second},
	}
}

// Capabilities implements [adapters.Driver].
func (d *Driver) Capabilities() adapters.Capabilities {
	c := d.broker
	c.Tracking, c.Records, c.Pauses = true, true, true
	c.Actions = including(c.Actions, adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Await)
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

// driverOf returns the driver of a queue that a tree reaches into.
func (d *Driver) driverOf(queue string) (*Driver, error) {
	if queue == d.config.Queue {
		return d, nil
	}
	sibling, err := d.config.Sibling(queue)
	if err != nil {
		return nil, fmt.Errorf("a tree cannot reach from queue %q into %q: %w", d.config.Queue, queue, err)
	}
	return sibling, nil
}

// warn logs a failure that no caller hears of, sparingly, since it tends to repeat.
func (d *Driver) warn(message string, err error) {
	if err != nil {
		d.warnings.Do(func() { d.config.Logger.Warn(message, zap.Error(err)) })
	}
}
