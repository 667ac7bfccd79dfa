package adapters

import (
	"context"
	"time"
)

// Inspector is a [Driver] that lets people see and mend its queue. Whatever the
// broker cannot do fails with [errors.ErrUnsupported]; embed [Uninspectable] to
// implement a part.
type Inspector interface {
	// Stats is quick however long the queue is.
	Stats(ctx context.Context) (Stats, error)

	// Find returns one task with its payload, or [ErrNotFound].
	Find(ctx context.Context, id string) (Task, error)

	// List returns a page of tasks, without payloads unless they could not be
	// decoded. It does a bounded amount of work, so under a narrow filter a page
	// may be short or empty and still have a next. If the broker cannot show every
	// task, the page after the last one that it can show is [ErrIncomplete].
	List(ctx context.Context, query Query) (Page, error)

	// Change acts on at most [MaxPage] tasks. It returns nil, or one error for
	// each: [ErrNotFound], [ErrWrongStatus] or a failure.
	Change(ctx context.Context, change Change, ids []string) []error

	// Purge deletes every task of the queue. Only a broker that cannot list and
	// delete them all offers it.
	Purge(ctx context.Context) error

	// Pause stops or resumes claims by every worker.
	Pause(ctx context.Context, paused bool) error
}

// DeletionReporter is an [Inspector] that can tell which messages it deletes, so
// that their offloaded payloads go with them. It suits a broker that offers Purge,
// or on which Find is slow. Both methods call deleted from one goroutine at a time,
// with messages that are surely gone, and may leave out those that they cannot see.
type DeletionReporter interface {
	// DeleteAndReport is [Inspector.Change] with [Delete].
	DeleteAndReport(ctx context.Context, ids []string, deleted func(Message)) []error

	// PurgeAndReport is [Inspector.Purge].
	PurgeAndReport(ctx context.Context, deleted func(Message)) error
}

// Status is where a task stands.
type Status string

// The statuses, in the order of a task's life.
const (
	Pending  Status = "pending"  // delayed, backing off, or waiting for other tasks
	Waiting  Status = "waiting"  // due, whether or not a worker has looked since
	Running  Status = "running"  // under a lease
	Success  Status = "success"  // ran; descendants are outstanding
	Finished Status = "finished" // it and all its descendants ran
	Failed   Status = "failed"   // buried or cancelled
)

// Statuses lists every status, in the order of a task's life.
func Statuses() []Status {
	return []Status{Pending, Waiting, Running, Success, Finished, Failed}
}

// Counts has no entry for a status that the broker cannot count.
type Counts map[Status]int64

// Stats describes a queue.
type Stats struct {
	Counts   Counts
	Profiles map[string]Counts // at least waiting and running; nil without profiles
	Oldest   time.Duration     // how long the longest-waiting task has been due
	Paused   bool

	// Of the pending tasks, those that wait for their parents or siblings, and those that
	// wait for their groups. The others are delayed.
	Blocked, InGroup int64

	// Lapsed is the tasks that count as running although their leases have run out.
	Lapsed int64

	// Estimated means that the pending and the waiting tasks were told apart by a sample. Their sum is exact.
	// That takes very many delayed tasks that have fallen due with no worker to notice, among very many that have not.
	Estimated bool
}

// NewStats returns the stats of an empty queue whose broker can count every status.
func NewStats() Stats { return Stats{Counts: noCounts(), Profiles: map[string]Counts{}} }

// Add counts tasks of a profile, in stats that come from [NewStats].
func (s *Stats) Add(profile string, status Status, n int64) {
	if s.Profiles[profile] == nil {
		s.Profiles[profile] = noCounts()
	}
	s.Counts[status] += n
	s.Profiles[profile][status] += n
}

func noCounts() Counts {
	counts := Counts{}
	for _, status := range Statuses() {
		counts[status] = 0
	}
	return counts
}

// MaxFailures is how many of a task's failures are kept: the latest.
const MaxFailures = 25

// Task is a message with what is known of its life. Unknown times are zero.
type Task struct {
	Message
	Queue    string // set for a task in a tree, which may span queues
	Status   Status
	Progress float64 // from 0 to 1; for a tree, the mean over its tasks
	Result   []byte
	Failures []Failure // oldest first; a list may leave them out

	PushedAt, DueAt, EndedAt time.Time

	Parent   string
	Children int // how many; [Query.Parent] lists them

	// OwnStatus is set if the task counts as failed only because a descendant has.
	// It is the status that the task would have otherwise.
	OwnStatus Status

	// FailedDescendant is then the id of the failed descendant that the error names, if it names one.
	FailedDescendant string

	// DeletedDescendant is set in its place if no descendant is failed any more, but this one was deleted unfinished.
	DeletedDescendant string

	// Unique is the unique key that the task needs in order to be retried. That of a tree is on its root.
	Unique string

	Dependencies int  // how many siblings it was to wait for; [DependenciesOf] lists them
	Waits        int  // how many of those it still waits for; without any, 1 until its parent has run
	InGroup      bool // it waits for an earlier task of its group, or with its debounce key
	Dormant      bool // it is a follow-up, or below one, and may never be queued
	Skipped      bool // it failed, and a person has counted it as done
	Superseded   bool // it failed, and a later task has its debounce key, so it cannot be retried

	FollowUps []FollowUp // those that it was pushed with; some may be gone
	Held      bool       // it has no parent, and a follow-up in its tree has yet to finish

	// Only a listing by [Query.IDs] has these. Some of the tasks may be gone.
	ChildIDs, DependencyIDs []IDRange
}

// IDRange is the ids Prefix.First to Prefix.Last.
type IDRange struct {
	Prefix      string
	First, Last int
}

// FollowUp names a follow-up of a task.
type FollowUp struct {
	Kind string // "on-finished", "on-failed" or "on-ended"
	ID   string
}

// Failure is one failed attempt.
type Failure struct {
	Attempt int
	At      time.Time
	Error   string
}

// MaxPage is the most tasks that one call lists or changes.
const MaxPage = 1000

// Query selects tasks. Empty fields select all.
type Query struct {
	Status  Status
	Job     string
	Profile string

	// A broker may ignore these two, and the caller then sifts its pages.
	Key, Group string

	// With one of these, the filters above and the order do not apply, and the
	// tasks come with their results.
	Parent string // the children of this task
	Tree   string // this task and all its descendants
	Of     string // the tasks that have the Relation to this one; the progress of their trees is left out

	// IDs selects at most Limit tasks that have rows in the store, and leaves out those that are gone.
	// Nothing below them is read, so a task with open children has only its own progress.
	IDs   []string
	Whole bool // with IDs: the tasks come with their payloads, results and failures

	Relation  Relation
	FollowUps bool // with Tree: also the follow-ups of each task that is listed, before its children

	Order  Order
	Limit  int    // from 1 to MaxPage
	Cursor string // a page's Next; it stays valid when tasks change or go
}

// IsOfTree tells whether the query selects tasks by their places in a tree.
func (q Query) IsOfTree() bool {
	return q.Parent != "" || q.Tree != "" || q.Of != "" || len(q.IDs) > 0
}

// Relation is what some tasks are to another of their tree.
type Relation string

// The relations.
const (
	ParentOf       Relation = "parent"
	RootOf         Relation = "root"         // the task that was pushed, also for a follow-up
	DependenciesOf Relation = "dependencies" // the siblings that it waits for, or has waited for

	// KeyHolderOf is the other task that holds the unique key of this one or of its tree, so that this
	// one can be neither retried nor skipped. It comes with its id alone, since it may be gone.
	KeyHolderOf Relation = "key holder"
)

// Order is the order of a listing.
type Order string

// The orders. A broker that has only an order of its own uses it for Oldest.
const (
	Oldest Order = ""       // as pushed
	Newest Order = "newest" // the reverse
)

// Page is part of a listing.
type Page struct {
	Tasks []Task
	Next  string // empty after the last page
}

// Action is something that is done to a task from outside a worker.
type Action string

// The actions, with the statuses that they apply to.
const (
	Retry  Action = "retry"  // failed: waits again, with a new tally. Pending: falls due now
	Cancel Action = "cancel" // pending, waiting or running: fails, with the error "cancelled"
	Delete Action = "delete" // any; a holder loses its lease
	Edit   Action = "edit"   // pending, waiting or failed
	Skip   Action = "skip"   // failed: counts as if its job had succeeded, with no result
	Await  Action = "await"  // any: sets [Message.Awaited]

	// PauseKey takes keys in place of ids, and does [Table.PauseKey] for [Change.Delay].
	PauseKey Action = "pause-key"
)

// Change is an action with its arguments.
type Change struct {
	Action Action

	// Status, if set, spares a task that has another by now: it gets [ErrWrongStatus].
	Status Status

	// Alone makes a retry or a skip leave the task's descendants as they are.
	Alone bool

	// For Edit; nil leaves a value as it is. A delay does not apply to a failed task.
	Priority *int32
	Profile  *string
	Delay    *time.Duration
}
