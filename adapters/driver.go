package adapters

import (
	"context"
	"time"
)

// Driver moves the messages of one queue. It is safe for concurrent use, obeys
// the deadline of every context, and reconnects by itself on the next call. It
// leaves waiting and trying again after a failure to its caller.
type Driver interface {
	// Capabilities is quick, and always gives the same answer.
	Capabilities() Capabilities

	// Check runs before a worker takes its first task. An error that is not
	// [ErrUnreachable] stops the worker, and says how to mend the broker.
	Check(ctx context.Context) (Report, error)

	// Send stores the messages, in order. It returns nil if it stored all, else
	// one error for each message. A broker that can find a task by its ID
	// accepts a repeat of one that it still has, and changes nothing.
	Send(ctx context.Context, messages []Message) []error

	// Exchange settles deliveries and then claims more, in as few round trips as
	// the broker allows. No delivery is in two calls at once. After an error the
	// caller repeats the settles, so a repeat must do no harm.
	Exchange(ctx context.Context, settles []Settle, claim Claim) (Reply, error)
}

// Capabilities says what a queue can honour. slmq refuses the rest before a
// driver sees it.
type Capabilities struct {
	Delays     bool // [Message.Delay]; every driver honours [Settle.Delay]
	Priorities bool
	Profiles   bool
	Ordered    bool // [Message.Group] and [Message.Dedup]
	Limits     bool // [Claim.Limits] and [Claim.Fair]

	// Deprecated: slmq does not read it. A store keeps limits for any driver.
	Lanes bool

	// Records means that the driver keeps each task's status, progress and
	// result, and that a renewal tells of a cancellation. Workers then renew
	// every second.
	Records bool

	// Tracking means that the driver carries out a [Plan] and [Settle.Children], and
	// keeps the order of each [Message.Group].
	Tracking bool

	// Inline means that Send runs the tasks, and nothing is ever delivered.
	Inline bool

	// MaxPayload replaces the constant [MaxPayload] if it is not zero. The
	// broker's own limit may be lower: Send reports that.
	MaxPayload int

	// LongPoll is the length of a wait that cannot be interrupted without
	// stranding a task. It is zero if [Claim.Interrupt] is obeyed.
	LongPoll time.Duration

	// PurgeDelay is how long the broker may go on deleting, new tasks included, after [Inspector.Purge] has returned.
	PurgeDelay time.Duration

	// Batch is how many tasks one request carries, where each request is billed.
	// A worker with slots to spare then claims and settles whole batches.
	Batch int

	// Lists and Actions are what the driver's [Inspector] offers.
	Lists   []Status
	Actions []Action
	Pauses  bool
}

// Report is what a worker logs about its queue when it starts.
type Report struct {
	Location string   // such as a file's absolute path; never holds a password
	Warnings []string // each names a risk and its remedy

	// Volatile means that the broker is known to lose its tasks when it restarts.
	Volatile bool

	// NoLimits, if set, stops a worker that has limits, and says why.
	NoLimits error
}

// Claim asks for tasks: the highest priority first, the oldest among equals.
type Claim struct {
	Max      int           // zero claims nothing
	Profiles []string      // none means all
	Lease    time.Duration // also the new length of a renewed lease

	// Limits holds back the tasks that have no room. It is the same in every call
	// of one worker, and nil if the worker has none.
	Limits *Limits

	// Fair has the keys take turns, among the tasks of one priority. Tasks without a key count
	// as one key, and a key's tasks of different profiles, or of jobs with limits, may count apart.
	// A claim without it may go on taking turns until the tasks that a fair one has seen are gone.
	Fair bool

	// Leaves, if set, tells whether the worker would [Leave] a task of this job. No limit
	// may take such a task away from the broker, where the other framework looks for it.
	Leaves func(job string) bool

	// Deprecated: it is always empty. A store keeps limits for any driver.
	Quota map[string]int

	// Wait is how long to block while there is nothing to claim. The call may
	// return empty sooner, and does when Interrupt closes. A claim that waits
	// comes without settles.
	Wait      time.Duration
	Interrupt <-chan struct{}
}

// Delivery is a message under a lease.
type Delivery struct {
	Message

	// Err says why the body could not be decoded. The payload then holds the
	// body, which burial keeps byte for byte, and the ID is the broker's own.
	Err error

	// Recovered means that the previous holder lost its lease, which the tally
	// already counts.
	Recovered bool

	Lease  time.Duration // as granted, which may differ from what was claimed
	Waited time.Duration // since the task fell due; zero if unknown

	// Load, if set, fetches the payload. An error that is [ErrNotFound] buries
	// the task; any other puts it back and uses no attempt.
	Load func(ctx context.Context) ([]byte, error)

	// Completer is set if the task's record is in a database that has the application's transactions.
	Completer Completer

	// Receipt is the driver's own record of the lease.
	Receipt any
}

// Verb is what a [Settle] does to a delivery.
type Verb uint8

// Every verb but Renew ends the delivery.
const (
	Renew   Verb = iota // extend the lease
	Done                // the job succeeded
	Release             // deliver again after the delay; with none, in its old place
	Bury                // keep, undelivered, until a person acts
	Leave               // put back at once and unchanged, for another framework
	Forget              // the lease is presumed lost: free local state, send nothing
)

// Settle reports on one delivery.
type Settle struct {
	Delivery *Delivery // the pointer that Exchange returned
	Verb     Verb

	Tally    Tally         // replaces the task's, on Done, Release and Bury
	Delay    time.Duration // Release
	Error    string        // Release and Bury; if empty, the last error stays
	Progress float64       // Renew
	Result   []byte        // Done
	Children []Node        // Done: those that the job added while it ran
	Growth   *Growth       // Done: the children as a [Table] gets them

	// With Done, Unrun means that the message is removed although no job ran, and Moved
	// that the task lives on elsewhere. A driver need not heed them.
	Unrun, Moved bool

	// With Release, Postponed means that something which the task needs is missing or down, and may stay so for
	// hours. A driver that counts every delivery against a task should lengthen the Delay as the count grows.
	Postponed bool
}

// Reply is the outcome of an exchange.
type Reply struct {
	// Errors is nil, or has an entry for each settle. [ErrLeaseLost] is final;
	// a settle that failed otherwise is repeated.
	Errors []error

	Deliveries []*Delivery

	// A [Table] also tells whether its queue is paused, and whether a limit on
	// the whole queue cut the claim short.
	Paused, AtLimit bool

	// SettleApart asks for the next outcomes in a call of their own, at the same time as the next claim. It is
	// for a broker that works on both at once, while the claim does not need the tasks that the outcomes release.
	SettleApart bool
}
