package adapters

import (
	"context"
	"time"
)

// Adapter is the plugin for one kind of broker.
type Adapter interface {
	// Schemes lists the URL schemes that the adapter serves, in lower case.
	Schemes() []string

	// Connect checks the URL and returns the broker behind it. It does not wait
	// for the network: an application starts even while its broker is down.
	// Its errors never repeat a password.
	Connect(url string, options ConnectOptions) (Broker, error)
}

// ConnectOptions is what slmq tells an adapter besides the URL.
type ConnectOptions struct {
	// MustExist forbids creating a database or a queue, and migrating one. Calls on
	// one that is missing fail with [ErrNotFound].
	MustExist bool

	// Run executes a task in this process, children included, and returns the
	// job's error. It serves drivers that are [Capabilities.Inline].
	Run func(ctx context.Context, queue string, m Message) error

	// StoreQueue, if set, returns the name under which a store has the rows of a queue
	// that the application names. It serves migrations.
	StoreQueue func(queue string) (string, error)

	// Warn, if set, logs something that the adapter has dealt with and that an
	// operator should know of.
	Warn func(message string)
}

// Broker holds the connections that the queues at one URL share. It is safe for
// concurrent use.
type Broker interface {
	// Open returns the driver of one queue, or says why the broker cannot have
	// such a queue. Like Connect, it does not wait for the network.
	Open(spec QueueSpec) (Driver, error)

	// Close ends every connection and goroutine of the broker and its drivers.
	Close() error
}

// QueueSpec describes a queue to its broker.
type QueueSpec struct {
	// Name is the queue's name at the broker.
	Name string

	// Lease is for brokers that fix a message's lease when it is sent.
	Lease time.Duration

	// Format turns messages into bodies; nil means slmq's own envelope. A broker
	// that no other framework shares refuses any other format.
	Format Format

	// History bounds the finished tasks that the broker keeps, if it keeps any.
	History History
}

// History bounds how many finished tasks are kept, and for how long. Only the age
// applies to tasks that are [Message.Awaited].
type History struct {
	Age   time.Duration
	Count int
	Bytes int64 // of payloads, metadata and results together; zero means no limit
}

// AwaitedAge is how long awaited tasks are kept: for an hour at least, so that whoever
// waits for them sees how they ended.
func (h History) AwaitedAge() time.Duration { return max(h.Age, time.Hour) }

// Catalog is a [Broker] that can tell which queues it has.
type Catalog interface {
	Queues(ctx context.Context) ([]string, error)
}
