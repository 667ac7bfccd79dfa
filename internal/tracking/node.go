package tracking

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// maxInline is the largest payload that is rewritten with its node. A larger
	// one has a record of its own or, if the broker has the task, none.
	maxInline = 1024

	// plainRetention is how long the record of an unfinished plain task outlasts
	// its due time. It must expire, since another program may take the message.
	plainRetention = 30 * 24 * time.Hour

	// whole is the progress of a task that has run. Integers add up without drift.
	whole = 1_000_000
)

// state is where a task itself stands, whatever its descendants do.
type state string

const (
	dormant state = "dormant" // a follow-up that has not been called for
	held    state = "held"    // not sent yet: its parent has not run, or has only just
	queued  state = "queued"  // at the broker, or owed to it
	parked  state = "parked"  // taken out of the broker by a limit
	running state = "running"
	ran     state = "ran"
	failed  state = "failed" // buried, cancelled, or deleted while unfinished
)

// outcome is where a task stands together with its descendants.
type outcome int

const (
	open outcome = iota
	finished
	broken
)

// node is the record of one task.
type node struct {
	number  int
	message adapters.Message // with its latest tally and error
	dirty   bool

	Queue     string
	State     state
	Kept      bool `json:",omitzero"` // the store has the whole message, and can send it
	Apart     int  `json:",omitzero"` // the size of a payload in a record of its own
	Stopped   bool `json:",omitzero"` // the broker's copy is buried or gone
	Unsent    bool `json:",omitzero"` // it failed while the broker had no copy
	Cancelled bool `json:",omitzero"`
	Deleted   bool `json:",omitzero"` // the record stays, to turn away late copies

	Shelf    string  `json:",omitzero"` // where it is parked
	Holder   token   `json:",omitzero"` // who last leased it, or else pushed it
	LeaseEnd instant `json:",omitzero"`

	PushedAt, DueAt, EndedAt instant            `json:",omitzero"`
	Progress                 int64              `json:",omitzero"` // out of whole
	Result                   []byte             `json:",omitzero"`
	Failures                 []adapters.Failure `json:",omitzero"`

	// A follow-up shares its tree's partition, but is the top of a tree of its own.
	Top                  int    `json:",omitzero"`
	Up                   []int  `json:",omitzero"` // the nearest ancestors, parent first
	Depth                int    `json:",omitzero"` // how many levels are above it
	Children             []span `json:",omitzero"`
	OnFinished, OnFailed int    `json:",omitzero"`

	Unfinished int    `json:",omitzero"` // children
	Broken     int    `json:",omitzero"` // children
	Cause      string `json:",omitzero"` // which descendant failed, and why
	Doomed     bool   `json:",omitzero"` // a descendant was deleted, so it can never finish
	Total      share  // itself and its descendants
	Untold     share  `json:",omitzero"` // the part of Total that the parent's lacks

	Ledger ledger `json:",omitzero"` // on the root only
}

// ledger is what a root knows of its whole partition.
type ledger struct {
	Last      int                 `json:",omitzero"` // the highest number in use
	Queues    map[string][]string `json:",omitzero"` // with the profiles used in each
	Turn      turn                `json:",omitzero"`
	Debts     []debt              `json:",omitzero"`
	FollowUps int                 `json:",omitzero"` // called for, and unfinished
	Payloads  bool                `json:",omitzero"` // some are apart
	Awaited   bool                `json:",omitzero"`
	ExpiresAt instant             `json:",omitzero"`
	Expiring  bool                `json:",omitzero"` // its records are going

	Unique    uniqueKey `json:",omitzero"`
	Tentative bool      `json:",omitzero"` // it may not be sent before it has its key
	Withdrawn bool      `json:",omitzero"` // its push failed
}

// share is a number of tasks and the sum of their progress.
type share struct{ Tasks, Progress int64 }

func (s share) plus(other share) share {
	return share{s.Tasks + other.Tasks, s.Progress + other.Progress}
}

// newPlain returns the record of a task that is at the broker already.
func newPlain(queue string, m adapters.Message, now instant) *node {
	if len(m.Payload) > maxInline {
		m.Payload = nil
	}
	return &node{message: m, Queue: queue, State: queued, PushedAt: now, DueAt: now.add(m.Delay), Total: share{Tasks: 1}}
}

func (n *node) isTop() bool { return n.number == n.Top }

// isPlain tells whether the node is all that its partition holds, and the broker
// alone can run it. Such a record expires by itself.
func (n *node) isPlain() bool {
	return n.number == 0 && !n.Kept && n.Ledger.Last == 0 && len(n.Ledger.Debts) == 0 && !n.Ledger.Expiring
}

// isOver tells whether nothing more will happen in a root's partition.
func (n *node) isOver() bool {
	return (n.Deleted || n.outcome() == finished) && n.Ledger.FollowUps == 0 && len(n.Ledger.Debts) == 0
}

func (n *node) outcome() outcome {
	switch {
	case n.State == failed || n.Broken > 0:
		return broken
	case n.State == ran && n.Unfinished == 0:
		return finished
	}
	return open
}

func (n *node) status(now instant) adapters.Status {
	switch n.outcome() {
	case broken:
		return adapters.Failed
	case finished:
		return adapters.Finished
	}
	return n.ownStatus(now)
}

// ownStatus leaves the descendants out of account.
func (n *node) ownStatus(now instant) adapters.Status {
	switch {
	case n.State == failed:
		return adapters.Failed
	case n.State == ran:
		return adapters.Success
	case n.State == running && n.LeaseEnd > now:
		return adapters.Running
	case n.State == held || n.State == dormant || n.DueAt > now:
		return adapters.Pending
	}
	return adapters.Waiting
}

// progress is the mean over the node's tree, and 1 only when that has finished.
func (n *node) progress() float64 {
	if n.outcome() == finished {
		return 1
	}
	return float64(min(n.Total.Progress/max(n.Total.Tasks, 1), whole-1)) / whole
}

func (n *node) addFailure(now instant, text string) {
	if text == "" {
		return
	}
	n.message.Error = text
	n.Failures = append(n.Failures, adapters.Failure{Attempt: n.message.Tally.Attempts, At: now.time(), Error: text})
	n.Failures = n.Failures[max(len(n.Failures)-adapters.MaxFailures, 0):]
}

// write returns the node's record, in the index where it must be found.
func (n *node) write(now instant, keeper string) adapters.Write {
	w := adapters.Write{Name: nodeName(n.number), Value: encodeNode(n)}
	switch r, enrolled := n.roll(now); {
	case n.number == 0 && n.isOver() && !n.isPlain():
		w.Index, w.Due = expiryIndex(keeper), now.until(n.Ledger.ExpiresAt)
	case enrolled:
		w.Index, w.ByKey = r.index(n.Queue), true
	case n.Deleted || n.outcome() == finished || n.DueAt == 0:
	case n.State == parked:
		w.Index = shelfIndex(n.Queue, n.Shelf)
	default:
		w.Index = brokerIndex(n.Queue)
	}
	switch {
	case !n.isPlain():
	case n.State == ran || n.Deleted && n.Stopped:
		w.TTL = max(now.until(n.Ledger.ExpiresAt), time.Millisecond)
	default:
		w.TTL = min(now.until(n.DueAt), forever) + plainRetention
	}
	return w
}
