// Package load is what a measured process does: it pushes or works a load on one
// system, in the same way and over the same span whichever the system is.
// bullmq/load.js does the same in Node.
package load

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"time"
)

// Spec is the order that a measured process is given.
type Spec struct {
	System  string
	Work    bool   // or else push
	Address string // host:port, or a file
	Broker  string
	Store   string // a URL
	Profile string // where to write a CPU profile of the timed span

	Database string // host:port of the application's Postgres
	API      string // host:port of "slmq serve"
	Blobs    string // the directory for offloaded payloads
	Spool    string // the file that takes the pushes while the broker is down

	Tasks       int
	WarmUp      int // tasks that Node handles first, untimed, so that its code is compiled
	Bytes       int // of a payload as JSON
	Concurrency int // jobs or pushes at once
	Batch       int // tasks in a bulk call; 0 for single pushes
	Prefetch    int
	Processes   int           // that work the queue together
	Paced       bool          // each push finds the worker idle, and carries the time
	Sleep       bool          // a job takes 1 to 20 ms
	InTx        bool          // each push is in a transaction that also adds a row of the application
	FromSQL     bool          // each push is a statement
	Tick        time.Time     // when a schedule for each task ticks
	Keep        bool          // the broker keeps every finished task
	Idle        time.Duration // how long to work an empty queue

	IdempotencyKeys bool // each request to the API has one

	Features
}

// Features are the parts of a load beyond plain tasks.
type Features struct {
	Backlog  int  // this many more tasks wait, and as many are delayed
	Failing  bool // a tenth of the tasks fail once
	Tree     int  // the tasks form trees of this size, each a root with children
	Layer    int  // a tree's children form layers of this many, and each waits for two of the layer before
	Groups   int  // the tasks are spread over this many groups
	FairKeys int  // the queue is fair, and this many keys push their tasks one after another
	Debounce int  // the pushes are debounced, this many to a key
	Unique   bool // each task has a key of its own
	HeldKeys int  // a rate holds back a task of another job for each of this many keys
	Running  int  // a limit on running tasks
	Keys     int  // the limit is for each of this many keys
	Queues   int
	Snapshot bool   // a transaction keeps a snapshot of the database open during the drain
	StoredIn string // the broker that is beanstalkd's store

	BatchJob   int // the job takes this many tasks in a call
	Priorities int // the tasks are scattered over this many

	Encrypted bool
	Delayed   bool // each task has its [Letter.Delay], and the drain starts when all are due
	Offloaded bool // the broker takes no payload over 64 KiB
	Complete  bool // each job adds a row of the application, and completes its task in that transaction
	Outbox    bool // each push is in a transaction of another database than the broker
	Spooled   bool // the broker is down during the pushes
	Served    bool // the pushes go through the HTTP API
	Warm      bool // the job runs in other processes, which stay alive
}

// Priority returns a letter's, from 1.
func (s Spec) Priority(letter Letter) int { return 1 + letter.ID*7919%10007%s.Priorities }

// DebounceKeys returns how many tasks the debounced pushes leave.
func (s Spec) DebounceKeys() int { return max(s.Tasks/s.Debounce, 1) }

// Report is what a measured process answers.
type Report struct {
	Start, End int64   // of the timed span, in microseconds
	CPU        int64   // microseconds within the span
	Peak       int64   // resident bytes
	EarlyPeak  int64   // the same after a fifth of the tasks
	Ran        Set     // the tasks that succeeded
	Waits      []int64 // microseconds from each paced push to its start
}

// Letter is the payload.
type Letter struct {
	ID      int    `json:"id"`
	Sent    int64  `json:"sent"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Body    string `json:"body"`
}

// LongestDelay bounds [Letter.Delay].
const LongestDelay = time.Second

// Delay returns the letter's in a load of delayed tasks.
func (l Letter) Delay() time.Duration { return LongestDelay - time.Duration(l.ID%500)*time.Millisecond }

// Letters returns a function that makes the payload of each task.
func (s Spec) Letters() func(id int) Letter {
	const frame = len(`{"id":10000,"sent":0,"to":"ann@example.com","subject":"Your order","body":""}`)
	body := noise(s.Bytes - frame)
	return func(id int) Letter {
		letter := Letter{ID: id, To: "ann@example.com", Subject: "Your order", Body: body}
		if s.Paced {
			letter.Sent = time.Now().UnixMicro()
		}
		return letter
	}
}

// noise returns text that a broker cannot compress.
func noise(length int) string {
	random := make([]byte, length)
	_, _ = rand.Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)[:length]
}

// System is a job queue under measurement.
type System interface {
	// Producer returns what one goroutine pushes with. It is given one letter
	// at a time unless the spec has a Batch.
	Producer() (Push, error)

	// Start sets a worker going. Stop lets its jobs end and acknowledges them.
	Start(ctx context.Context, job func(Letter) error) (stop func() error, err error)

	// Count asks the broker.
	Count(ctx context.Context) (Counts, error)
}

// Keeper is a system that can keep finished tasks.
type Keeper interface {
	CountFinished(ctx context.Context) (int, error)
}

// Lagger is a system whose worker does nothing for a fixed time after its start. That is not timed.
type Lagger interface {
	Lag() time.Duration
}

// Push returns when the broker has the letters.
type Push func(ctx context.Context, letters []Letter) error

// Counts are the tasks that a broker has not seen succeed.
type Counts struct{ Queued, Running int }

// Left is their sum.
func (c Counts) Left() int { return c.Queued + c.Running }
