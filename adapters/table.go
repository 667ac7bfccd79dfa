package adapters

import (
	"context"
	"time"
)

// Table is the rows of one queue in a [Store]. It is safe for concurrent use.
//
// Whenever a row changes, the table sends the signals of the row's links, and
// applies them in the same transaction. Only if it cannot reach a row there, or if
// there are very many, it commits them to an outbox instead, and applies each once
// and in order as soon as it can.
type Table interface {
	// Check is [Driver.Check].
	Check(ctx context.Context) (Report, error)

	// Insert adds rows, in order. It returns nil, or an error for each insertion,
	// such as a [DuplicateError] or a [ReplacedError]. It sends no signal.
	Insert(ctx context.Context, insertions []Insertion) []error

	// Exchange is [Driver.Exchange]. It also commits each [Settle.Growth], keeps
	// [Claim.Limits] and [Claim.Fair], and trims the history.
	Exchange(ctx context.Context, settles []Settle, claim Claim) (Reply, error)

	// Read returns a row for each of at most [MaxPage] ids; a missing one has no state.
	// Only whole rows have their payloads and failures.
	Read(ctx context.Context, ids []string, whole bool) ([]Row, error)

	// Update changes at most [MaxPage] rows. It returns nil, or an error for each:
	// [ErrNotFound], [ErrWrongStatus], a [DuplicateError] or a failure.
	Update(ctx context.Context, updates []Update) []error

	// Reserve raises [Counters.LastNumber] of each row by a count. It returns the new
	// values, and zero for a row that is missing.
	Reserve(ctx context.Context, ids []string, counts []int) ([]int, error)

	// List is [Inspector.List], and leaves out dormant rows, and under a status also forwarded
	// ones. It knows no trees: [Query.Tree] selects, all at once, the leased rows that have reported
	// progress and whose ids start with that text.
	List(ctx context.Context, query Query) (rows []Row, next string, err error)

	// Stats is [Inspector.Stats], and leaves out dormant and forwarded rows.
	Stats(ctx context.Context) (Stats, error)

	// Census counts rows by their jobs, keys and groups. It changes nothing.
	Census(ctx context.Context, query CensusQuery) (Census, error)

	// Room returns, by the name of each scope that counts tasks of some lanes ([Message.Lane]), how many
	// more may start there now. It changes nothing, and counts no slot whose lease has run out.
	Room(ctx context.Context, limits *Limits, lanes []string) (map[string]int, error)

	// PausedKeys returns how much longer each of the paused keys is paused.
	PausedKeys(ctx context.Context) (map[string]time.Duration, error)

	// KeyHolder returns the id of the task that holds a unique key, or "" if the key is free.
	KeyHolder(ctx context.Context, key string) (string, error)

	// Pause is [Inspector.Pause].
	Pause(ctx context.Context, paused bool) error

	// PauseKey has fair claims pass over the rows with a [Message.Key] for a time, those that
	// are yet to come too. It never shortens a pause, but a length of zero ends one.
	PauseKey(ctx context.Context, key string, length time.Duration) error
}

// Insertion is rows that are added together, or not at all.
type Insertion struct {
	// Rows starts with one of the table's own queue. If the table has that id
	// already, no row is added, and that is no error.
	Rows []Row

	// Record, if set, is written in the same transaction, to the queue's partition.
	// If it is not at the expected version, the insertion fails with [ErrConflict].
	Record *Write

	// Outcome means that the first row is of a task that has run elsewhere. A full
	// store takes it all the same, and the history is trimmed after it.
	Outcome bool
}

// Update is a conditional change to one row. What is zero or nil stays as it is.
type Update struct {
	ID string

	// The row must be in this state, and have this status.
	From   State
	Status Status

	// NeedsKey must be free or held by its own task, or the update fails with a
	// [DuplicateError].
	NeedsKey *UniqueKey

	Delete bool

	// FreeKey is a unique key of the deleted row that is freed even if it has a period.
	FreeKey string

	// To is [StateReady], [StateForwarded], [StateRan] or [StateBuried]. A leased row loses
	// its lease, and if it is buried its holder is told [ErrCancelled].
	To State

	// Delay makes the row due that long from now or, if it is blocked, from its release.
	Delay *time.Duration

	Priority *int32
	Profile  *string
	Await    bool
	Tally    *Tally
	Error    string
	Failures []Failure // if there are any, they replace the row's
	Result   []byte
	Growth   *Growth
}

// UniqueKey is a task's claim to a key on a queue.
type UniqueKey struct{ Queue, Key, ID string }

// Growth is what a task that succeeds adds to its tree. It is committed with the
// success, before the row sends any signal.
type Growth struct {
	Rows []Row
	Own  Addition // to the row itself
	Top  Addition // to the top of its tree, if that is another row
}

// Addition adds to the links of a row, and to its Open, Holds, Size and LastNumber.
type Addition struct {
	Queue, ID string
	Counters
	Links []Link
}
