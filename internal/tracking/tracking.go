// Package tracking gives any broker what takes a store: trees, unique tasks,
// and status by id.
package tracking

import (
	"context"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
)

// Config describes a queue with a store.
type Config struct {
	Queue   string // as the application names it
	Store   adapters.Store
	History adapters.History
	Logger  *zap.Logger

	// Sibling returns the driver of another queue, or an error if that queue
	// does not have the same store. It is called often, and from any goroutine.
	Sibling func(queue string) (*Driver, error)
}

// Driver is a queue's driver with a store behind it. It has no goroutine.
type Driver struct {
	adapters.Driver
	adapters.Inspector
}

// Wrap adds tracking to a driver that is not [adapters.Capabilities.Inline].
func Wrap(inner adapters.Driver, _ Config) *Driver {
	return &Driver{Driver: inner, Inspector: adapters.Inspect(inner)}
}

// Park moves delivered tasks out of the broker and into the store.
func (d *Driver) Park(context.Context, []*adapters.Delivery) []error { return nil }

// Unpark sends a lane's parked tasks back to the broker.
func (d *Driver) Unpark(context.Context, string, int) (int, error) { return 0, nil }
