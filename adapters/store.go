package adapters

import (
	"context"
	"time"
)

// Store is a [Broker] that is a database. It keeps each queue's tasks as rows, which
// trees, unique keys and limits need, and versioned records, for schedules, live
// workers and the status of tasks that another broker holds. Like a driver, it obeys
// deadlines and marks passing failures with [ErrUnreachable].
type Store interface {
	// Table returns the rows of one queue. It is quick, and does not wait for the network.
	Table(queue string, history History) Table

	// Locate returns, for each id, a queue that has a row with that id, or "".
	Locate(ctx context.Context, ids []string) ([]string, error)

	// Get returns a record for each key, in order, and the time on the store's
	// clock. Keys of one partition are read at one instant, up to 1,000 of them.
	Get(ctx context.Context, keys []Key) ([]Record, time.Time, error)

	// Commit applies each transaction wholly or not at all, in order. It returns
	// nil if it applied all, else one error for each. After [ErrConflict] nothing
	// of that transaction was written; after any other error it may have been.
	Commit(ctx context.Context, txns []Txn) []error

	// Due returns up to max records of an index that are due within the given
	// time from now, the earliest first.
	Due(ctx context.Context, index string, within time.Duration, max int) ([]Record, error)
}

// Key names a record. Both parts are any text without NUL.
type Key struct {
	Part string // the partition: the unit of atomicity
	Name string
}

// QueuePart starts the name of the partition that a store keeps beside a queue's
// rows; the queue's name follows. Its records are in no index.
const QueuePart = "queue/"

// Record is a stored value.
type Record struct {
	Key
	Value []byte

	// Version is zero if the record is absent or expired. Otherwise it is
	// positive, and a key never has the same one twice, even after a deletion.
	Version int64
}

// Txn is a set of writes to different records of one partition.
type Txn struct {
	Part   string
	Writes []Write
}

// AnyVersion makes a [Write] unconditional.
const AnyVersion = -1

// Write replaces a record whole, with its expiry and its place in an index.
type Write struct {
	Name   string
	Expect int64 // the version that the record must have; zero for absent
	Value  []byte
	Delete bool

	// Version, if not zero, becomes the record's version, so that its writer can
	// write again without a read. It is a random number below 2^52.
	Version int64

	TTL time.Duration // zero keeps it for good; the store frees what expires

	Index string        // if set, [Store.Due] finds the record there
	Due   time.Duration // from now, on the store's clock
}

// Migrator is a [Broker] whose stored format has changed since an earlier release.
// It migrates by itself at its first call, unless [ConnectOptions.MustExist] is set:
// then its calls fail with [ErrOutdated].
type Migrator interface {
	// Migrate brings what is stored up to date, and tells whether there was anything to do.
	Migrate(ctx context.Context) (migrated bool, err error)
}

// SchemaPrinter is a [Migrator] whose work a team can do with its own tool.
type SchemaPrinter interface {
	// Schema returns the SQL that brings the database up to date. It does not use the network.
	Schema() string
}

// DoneLog remembers which tasks have succeeded, so that a second delivery of one
// is acknowledged without running.
type DoneLog interface {
	// Logged tells, for each task of the queue, whether it is in the log.
	Logged(ctx context.Context, queue string, ids []string) ([]bool, error)

	// Log adds tasks to the log. Entries may expire, but should outlast any
	// outage that the queue is to survive.
	Log(ctx context.Context, queue string, ids []string) error
}
