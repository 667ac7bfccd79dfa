package adapters

import (
	"slices"
	"strconv"
	"time"
)

// Row is the one record of a task in a [Table].
type Row struct {
	Queue string // as the store names it

	// Message.Delay counts from the insertion or, if the row waits for others, from
	// its release.
	Message

	State State

	// Waits is how many [Unblock] signals the row needs before it may run.
	Waits int

	Counters
	Links []Link

	// Member means that the row never retires: it stays until a signal removes it.
	Member bool

	// Unique is a key that the row holds while it is neither finished nor failed, and
	// takes again, if it is free, when the row reopens. With UniqueFor, the key is
	// instead held for that long from the insertion, and the row does not keep it.
	Unique    string
	UniqueFor time.Duration

	// NoJob means that the row takes [StateRan] when it would become ready. It has no delay and no group.
	NoJob bool

	// GroupKey puts rows of one table in order. A row joins the back of its group whenever it
	// is queued: by its insertion, its release or a retry. Only the first may run, and the others
	// have [StateInGroup]. A row leaves when it has run, is buried or is deleted.
	//
	// The next is then due at once, or when its own delay ends, which began as it joined. But a leased
	// row that is deleted, or buried by an [Update], pauses its group, since its job may still be
	// running: no row is due there before that lease would have ended, even one that joins later or is
	// replaced. An Update that gives the group's first row a Delay ends the pause.
	//
	// A row that is read may lack its key.
	GroupKey string

	// Debounce is for the only row of an insertion, and comes with a GroupKey. If the last row
	// that was inserted with this text has never been claimed, and has not left its group, no row
	// is added, and the insertion gets a [ReplacedError]. That row takes the new one's message,
	// but keeps its id, its push time and its place in its group, and is Awaited if either was. It is due after the new
	// delay, or MaxDelay after its push if that is sooner and not zero.
	Debounce string
	MaxDelay time.Duration

	// Superseded is set on a buried row that is read, if a later one was inserted with its Debounce text.
	// An [Update] that would queue it fails with [ErrWrongStatus].
	Superseded bool

	// Cause is the failure that the last [AddFailed] signal told of, until a
	// [SubtractFailed] comes.
	Cause Cause

	Progress float64
	Result   []byte
	Failures []Failure

	// The table sets those that an inserted row lacks. A row is never due before the
	// DueAt that it was inserted with.
	PushedAt, DueAt, EndedAt time.Time
}

// State is where a task itself stands, whatever the rows that it is linked to do.
type State uint8

// A row that is given [StateReady] takes [StateBlocked], [StateInGroup] or [StateDelayed]
// instead if that is what it is. A delay that has run out reads as ready. So may a lease, and it
// does after the next claim.
const (
	StateDormant   State = iota + 1 // blocked, and not counted or listed, since it may never run
	StateBlocked                    // it waits for other rows
	StateDelayed                    // it waits for its due time
	StateReady                      // it waits for a worker, or for room under a limit
	StateLeased                     // a worker holds it
	StateForwarded                  // its message is at another broker, which counts it
	StateRan                        // its job succeeded
	StateBuried                     // its job failed for good, or it was cancelled
	StateInGroup                    // it waits for an earlier row of its group
)

// Counters are a row's sums over other rows.
type Counters struct {
	Open   int // rows that must finish before this one has
	Failed int // while this is above zero, the row counts as failed
	Holds  int // rows that must retire before this one does

	StuckOpen  int // those of the open rows that are stuck; see [Row.IsStuck]
	StuckWaits int // those of the rows that it waits for that are stuck

	Size  int   // rows that report their runs to this one
	Runs  int   // those of them that have run
	Bytes int64 // of those that have run; they count against the history with this row

	LastNumber int // see [Table.Reserve]
}

// Add adds other counters to these.
func (c *Counters) Add(other Counters) {
	c.Open += other.Open
	c.Failed += other.Failed
	c.Holds += other.Holds
	c.StuckOpen += other.StuckOpen
	c.StuckWaits += other.StuckWaits
	c.Size += other.Size
	c.Runs += other.Runs
	c.Bytes += other.Bytes
	c.LastNumber += other.LastNumber
}

// Cause names a row that was buried, with the first [MaxCause] bytes of its error,
// or a row that was abandoned, with none. A row that fails through another passes
// that one's cause on.
type Cause struct{ ID, Error string }

// MaxCause bounds [Cause.Error].
const MaxCause = 200

// Status returns the status that people see.
func (r *Row) Status() Status {
	if r.Failed > 0 {
		return Failed
	}
	return r.OwnStatus()
}

// OwnStatus is the status, but for the failures of other rows.
func (r *Row) OwnStatus() Status {
	switch r.State {
	case StateReady, StateForwarded:
		return Waiting
	case StateLeased:
		return Running
	case StateBuried:
		return Failed
	case StateRan:
		if r.Open > 0 {
			return Success
		}
		return Finished
	default:
		return Pending
	}
}

// HasEnded tells whether the row has finished or failed.
func (r *Row) HasEnded() bool {
	status := r.Status()
	return status == Finished || status == Failed
}

// IsStuck tells whether the row cannot finish, and nothing below it can run, until a person acts.
func (r *Row) IsStuck() bool {
	if r.State == StateRan {
		return r.Open > 0 && r.StuckOpen >= r.Open
	}
	return r.State == StateBuried || r.StuckWaits > 0
}

// KeepsKey tells whether the row has a unique key with no period.
func (r *Row) KeepsKey() bool { return r.Unique != "" && r.UniqueFor == 0 }

// SharesState tells whether two rows differ in nothing but their ids, lanes, unique, group and debounce keys,
// payloads and what envelope.AppendHeader writes, so that a table can add them in one step.
func (r *Row) SharesState(o *Row) bool {
	return r.Queue == o.Queue && r.Profile == o.Profile && r.Priority == o.Priority &&
		r.Delay == o.Delay && r.Awaited == o.Awaited && r.Tally == o.Tally && r.Error == o.Error &&
		r.State == o.State && r.Waits == o.Waits && r.Member == o.Member && r.Counters == o.Counters && r.Cause == o.Cause &&
		r.NoJob == o.NoJob && (r.GroupKey == "") == (o.GroupKey == "") && (r.Debounce == "") == (o.Debounce == "") &&
		r.KeepsKey() == o.KeepsKey() && r.Progress == o.Progress && slices.Equal(r.Links, o.Links) &&
		r.PushedAt.Equal(o.PushedAt) && r.DueAt.Equal(o.DueAt) && r.EndedAt.Equal(o.EndedAt) &&
		len(r.Result)+len(o.Result)+len(r.Failures)+len(o.Failures) == 0
}

// Link says what happens to other rows when something happens to this one. A signal
// for a row that is missing is dropped.
type Link struct {
	// The rows are Prefix.First to Prefix.Last in the queue. Number zero stands
	// for the id Prefix itself.
	Queue, Prefix string
	First, Last   int

	On [EventCount]Signal // by [Event]
}

// ID returns the id of the row with this number.
func (l *Link) ID(number int) string {
	if number == 0 {
		return l.Prefix
	}
	return l.Prefix + "." + strconv.Itoa(number)
}

// Event is something that happens to a row. Several may come at once, in this order.
type Event uint8

// The events.
const (
	OnRan       Event = iota // it took [StateRan]
	OnFinished               // its status became [Finished]
	OnFailed                 // its status became [Failed]
	OnReopened               // its status ceased to be [Failed], other than by its deletion
	OnAbandoned              // it was deleted while neither finished nor failed
	OnDeleted                // it was deleted, or trimmed from the history

	// OnRetired is for a row that has finished and has no holds, which then joins the
	// history; or that is deleted before that.
	OnRetired

	OnStuck   // it became stuck; see [Row.IsStuck]
	OnUnstuck // it ceased to be stuck, other than by its deletion
	OnDropped // it was deleted while neither finished nor stuck

	EventCount
)

// Signal is what a link does to each of its rows.
type Signal uint8

// The signals. Zero does nothing.
const (
	Unblock        Signal = iota + 1 // one less in Waits; at zero a blocked or dormant row is released
	SubtractOpen                     // one less in Open
	AddFailed                        // one more in Failed, and the sender's cause
	SubtractFailed                   // one less in Failed
	SubtractHold                     // one less in Holds
	AddRun                           // one more in Runs, and the sender's size in Bytes
	Remove                           // delete the row
	RemoveDormant                    // delete the row if it is dormant

	AddStuckOpen      // one more in StuckOpen
	SubtractStuckOpen // one less in StuckOpen
	AddStuckWait      // one more in StuckWaits
	SubtractStuckWait // one less in StuckWaits
)
