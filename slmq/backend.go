package slmq

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
)

// Resolver finds queues by name. The usual one is a queuemanager.Manager.
type Resolver interface {
	// Resolve returns the same backend each time it is given a name.
	Resolve(queue string) (*Backend, error)
}

// Backend is an open queue with its settings. Only Driver is required.
type Backend struct {
	Driver adapters.Driver
	Store  adapters.Store
	Format adapters.Format

	// Keyring, if set, seals the queue's payloads and results.
	Keyring *encryption.Keyring

	// Offline runs a task at once when Driver surely sent nothing, unless the
	// push comes from a job.
	Offline adapters.Driver

	// InTx, if set, returns the driver that sends the queue's tasks inside a transaction.
	InTx func(Tx) adapters.Driver

	// Incoming count the tasks that are on their way to Driver, as from an outbox.
	Incoming []func(context.Context) (int64, error)

	// Options are the defaults of the queue's tasks, and the queue's [Limit].
	Options []Option

	// Jobs holds options by job name, which win over those of the definitions.
	Jobs map[string][]Option

	// Strategies hear only this queue's events.
	Strategies []events.Strategy

	Concurrency int           // jobs at once; DefaultConcurrency by default
	Prefetch    int           // tasks held beyond the free slots
	Lease       time.Duration // DefaultLease by default
	Profiles    []string      // those that a worker takes; all by default
	Fair        bool          // the keys take turns
}

// Keyrings returns a function that gives a queue's [Backend.Keyring]. That is nil, and so opens nothing, also
// for a queue that cannot be resolved, which a stored tree may name.
func Keyrings(queues Resolver) func(queue string) *encryption.Keyring {
	return func(queue string) *encryption.Keyring {
		backend, err := queues.Resolve(queue)
		if err != nil {
			return nil
		}
		return backend.Keyring
	}
}

// The defaults of a worker.
const (
	DefaultConcurrency = 10
	DefaultLease       = 30 * time.Second
	DefaultGrace       = 25 * time.Second

	defaultAttempts = 10
)
