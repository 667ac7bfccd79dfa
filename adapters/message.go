package adapters

import (
	"strings"
	"time"
)

// DefaultProfile is the profile of a task that was given none.
const DefaultProfile = "default"

// MaxPayload is the largest payload that travels through any broker.
const MaxPayload = 32 << 20

// Message is a task as it travels. Nobody changes the payload or the metadata
// of a message in place once it has been sent or delivered.
type Message struct {
	ID       string
	Job      string
	Payload  []byte
	Metadata map[string]string

	// Delay counts from the moment the broker takes the message, on the broker's
	// clock. A broker rounds it up, never down. It is zero on a delivery.
	Delay    time.Duration
	Priority int32  // higher first
	Profile  string // never empty
	Key      string // what a limit counts by, such as a tenant
	Group    string // tasks of one group run one by one, in order
	Dedup    string // on an ordered queue, the broker drops a repeat of this

	// Zero leaves each of these to the worker.
	MaxAttempts int
	Timeout     time.Duration
	Backoff     time.Duration // the first wait
	RetryFor    time.Duration // in place of MaxAttempts

	Awaited bool   // someone reads the outcome, so a full history keeps it
	Tracked bool   // a row in the store is this task's record, and the message only a copy
	Tree    string // where the task stands in its tree; only slmq reads it
	Name    string // of a child, among its siblings
	Follows string // for a follow-up, the task whose tree has ended
	Blob    string // the reference of an offloaded payload, which is then empty
	Sealed  bool   // the payload is encrypted

	Tally Tally
	Error string // of the last failed attempt

	// Extra holds the header fields that this version does not know, as a URL
	// query. Every copy of the message keeps them, for a worker that does.
	Extra string

	// Plan is carried out above the driver, which sees one only if it is
	// [Capabilities.Tracking].
	Plan *Plan
}

// Lane returns the job's name, followed by a line feed and the key if there is one.
func (m *Message) Lane() string {
	if m.Key == "" {
		return m.Job
	}
	return m.Job + "\n" + m.Key // names hold no control characters
}

// OtherLanes returns the job's name in a lane, followed by a line feed.
//
// Deprecated: it named an entry of [Claim.Quota].
func OtherLanes(lane string) string {
	job, _, _ := strings.Cut(lane, "\n")
	return job + "\n"
}

// Tally counts what has happened to a task. A person's retry resets it.
type Tally struct {
	Attempts int           // runs that came to an end, hand-backs aside
	Lost     int           // leases that ran out or were cut
	Unknown  time.Duration // spent waiting for a worker that can run the task
	Retrying time.Duration // spent since the first attempt began, if the task retries for a time
}

// Plan is what a task asks for that takes a [Store].
type Plan struct {
	Children   []Node // queued when the task succeeds
	OnFinished *Node  // queued once, when the task and its descendants have run
	OnFailed   *Node  // queued once, when one of them fails for good
	OnEnded    *Node  // queued once, when none of them can run any more

	// Unique refuses other tasks with this key on the same queue: for UniqueFor
	// after the push, or, if that is zero, until this task ends. Only the root of
	// a tree has one.
	Unique    string
	UniqueFor time.Duration

	// Debounce replaces the task with this key that has not started, and puts it off by
	// [Message.Delay] again: until at most MaxDelay after its first push, unless that is zero.
	// Such a plan has nothing else.
	Debounce string
	MaxDelay time.Duration
}

// FollowUps returns OnFinished, OnFailed and OnEnded, each of which may be nil.
func (p *Plan) FollowUps() [3]*Node { return [...]*Node{p.OnFinished, p.OnFailed, p.OnEnded} }

// IsTree tells whether the plan names other tasks.
func (p *Plan) IsTree() bool { return len(p.Children) > 0 || p.FollowUps() != [3]*Node{} }

// Node is a task inside a tree. It gets its ID when it joins the tree.
type Node struct {
	Queue string // as the application names it; never empty
	Message

	// NotBefore, if set, takes the place of the delay: the task is due then, or when it
	// is queued if that is later.
	NotBefore time.Time

	// After has the names of the siblings that must finish first.
	After []string
}

// The limits of a tree, follow-ups included.
const (
	MaxTreeSize  = 100_000
	MaxTreeDepth = 1_000

	// MaxDependencies bounds the names in all [Node.After] of one push, or of the children that one job adds.
	MaxDependencies = 1_000_000

	// MaxChain bounds, in the same, a chain of tasks that wait for each other: if a [Plan.OnEnded]
	// depends on them, or if they have neither jobs nor children.
	MaxChain = 2_000
)

// GraphJob stands in for the job of a task that has none, and only groups its children.
const GraphJob = "(graph)"

// RootID returns the id of the task that was pushed, with which the ids of its descendants and follow-ups start.
func (m Message) RootID() string {
	root, _, _ := strings.Cut(m.ID, ".")
	return root
}
