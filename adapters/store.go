package adapters

import (
	"cmp"
	"context"
	"time"
)

// Store is a [Broker] that also keeps versioned records, which is all that
// trees, unique keys, limits and schedules need. Like a driver, it obeys
// deadlines and marks passing failures with [ErrUnreachable].
type Store interface {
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

	// Keys returns up to max keys of an index that is [Write.ByKey], in order:
	// those that follow a key, or from the start if that is zero.
	Keys(ctx context.Context, index string, after Key, descending bool, max int) ([]Key, error)

	// Count returns the size of each such index, without reading its records.
	Count(ctx context.Context, indexes []string) ([]int64, error)
}

// Key names a record. Both parts are any UTF-8 text without NUL.
type Key struct {
	Part string // the partition: the unit of atomicity
	Name string
}

// Compare orders keys by partition and then by name, byte for byte.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Part, other.Part), cmp.Compare(k.Name, other.Name))
}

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

	TTL time.Duration // zero keeps it for good; the store frees what expires

	Index string        // if set, [Store.Due] finds the record there
	Due   time.Duration // from now, on the store's clock

	// ByKey means that the index is for [Store.Keys] and [Store.Count] instead.
	// All of its records say so, and none has a TTL.
	ByKey bool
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
