//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// event is a kind of entry in the journal.
type event string

const (
	offered    event = "offered"     // a push begins; it stays so if its producer dies
	accepted   event = "accepted"    // it returned nil
	refused    event = "refused"     // it failed, and says that nothing was sent
	doubted    event = "doubted"     // it failed, and may have arrived
	rolledBack event = "rolled back" // it returned nil in a transaction, which its producer rolled back

	delivered event = "delivered"
	confirmed event = "confirmed" // the queue has taken the outcome
	dropped   event = "dropped"   // the lease was lost, or the task handed back

	started     event = "started"
	succeeded   event = "succeeded"
	failed      event = "failed"      // and asked for a retry
	gaveUp      event = "gave up"     // and asked for burial
	interrupted event = "interrupted" // by its context
)

// entry is one line of the journal.
type entry struct {
	Event   event
	At      instant
	Process string

	Task    string  `json:",omitzero"`
	ID      string  `json:",omitzero"`
	Hold    string  `json:",omitzero"`
	Asked   instant `json:",omitzero"`
	Attempt int     `json:",omitzero"`
	Sum     uint32  `json:",omitzero"` // of the payload
	InTx    bool    `json:",omitzero"`
}

// push is the push of one root.
type push struct {
	began  instant
	answer event

	inTx      bool
	requested bool // the row that its transaction wrote exists
}

// arrived tells whether the root must run. A push with no clear answer may go
// either way, unless it was made in a transaction: then it goes with that.
func (p *push) arrived(delivered bool) bool {
	if p.inTx {
		return p.answer == accepted || p.requested
	}
	return p.answer == accepted || p.answer != refused && delivered
}

// hold is one delivery of a task, with the run that came of it, if one did.
type hold struct {
	process, task string

	// The queue granted the lease between these two.
	asked, got instant

	start, end instant
	attempt    int
	sum        uint32
	ending     event
	booked     instant // if it has committed a transfer

	released  instant
	confirmed bool
}

func (h *hold) String() string {
	return fmt.Sprintf("%s asked %v, got %v; attempt %d from %v to %v %s; released %v, confirmed %t",
		h.process, h.asked, h.got, h.attempt, h.start, h.end, h.ending, h.released, h.confirmed)
}

// history is all that is known of a campaign.
type history struct {
	workload workload
	pushes   map[string]*push   // by root
	holds    map[string][]*hold // by task, in the order of delivery
	ids      map[string]string  // by task
	faults   []*fault

	keepsRepeats bool // the broker takes a repeated send for another message

	// What the queues said at the end: of the tasks that were asked for, and of themselves.
	records map[string]adapters.Task
	counts  adapters.Counts

	// What the application's tables held at the end.
	bookings map[string]int // by task
	balances [accounts]int64

	// These steer the campaign.
	open      map[string]*hold // by the witness's key
	busy      map[string]int   // the pushes or holds that each process has under way
	lastRoot  int
	unclaimed int // accepted roots that have not been delivered
}

func newHistory(w workload) *history {
	return &history{
		workload: w,
		pushes:   map[string]*push{}, holds: map[string][]*hold{}, ids: map[string]string{},
		records: map[string]adapters.Task{}, open: map[string]*hold{}, busy: map[string]int{}, bookings: map[string]int{},
	}
}

func (h *history) add(e entry) {
	switch held := h.open[e.Hold]; e.Event {
	case offered:
		h.pushes[e.Task] = &push{began: e.At, answer: offered, inTx: e.InTx}
		h.lastRoot = max(h.lastRoot, rootOf(e.Task))
		h.busy[e.Process]++
	case accepted, refused, doubted, rolledBack:
		h.pushes[e.Task].answer = e.Event
		h.busy[e.Process]--
		if e.Event == accepted && h.holds[e.Task] == nil {
			h.unclaimed++
		}
	case delivered:
		if p := h.pushes[e.Task]; p != nil && p.answer == accepted && h.holds[e.Task] == nil {
			h.unclaimed--
		}
		h.open[e.Hold] = &hold{process: e.Process, task: e.Task, asked: e.Asked, got: e.At}
		h.holds[e.Task], h.ids[e.Task] = append(h.holds[e.Task], h.open[e.Hold]), e.ID
		h.busy[e.Process]++
	case confirmed, dropped:
		held.released, held.confirmed = e.At, e.Event == confirmed
		h.busy[e.Process]--
	case started:
		held.start, held.attempt, held.sum = e.At, e.Attempt, e.Sum
	default:
		held.end, held.ending = e.At, e.Event
	}
}

// book notes a transfer. Its run has succeeded, even if the job never learned so.
func (h *history) book(b booking) {
	h.bookings[b.Task]++
	held := h.open[b.Hold]
	held.ending, held.booked = succeeded, b.At
}

// runs returns the holds of a task in which its job started.
func (h *history) runs(name string) []*hold {
	return slices.DeleteFunc(slices.Clone(h.holds[name]), func(held *hold) bool { return held.start == 0 })
}

// buried tells whether a task has failed itself, rather than through a descendant.
func (h *history) buried(name string) bool {
	record := h.records[name]
	return record.Status == adapters.Failed && !strings.HasPrefix(record.Error, "descendant ")
}

// stranded counts the tasks that wait for a buried ancestor, and so stay pending.
func (h *history) stranded() (n int64) {
	for name := range h.records {
		if h.buried(name) {
			n += h.workload.find(name).stored()
		}
	}
	return n
}

// atRest tells whether the queues hold nothing that is yet to run.
func (h *history) atRest() bool {
	return h.counts[adapters.Waiting]+h.counts[adapters.Running] == 0 && h.counts[adapters.Pending] == h.stranded()
}

// firstEnd returns when the first of the runs that match ended, or booked its transfer.
func firstEnd(runs []*hold, matches func(*hold) bool) (first instant) {
	for _, run := range runs {
		end := cmp.Or(run.booked, run.end)
		if matches(run) && (first == 0 || end < first) {
			first = end
		}
	}
	return first
}

// cause returns the latest fault that reached a process between two times.
func (h *history) cause(process string, from, to instant) *fault {
	for _, f := range slices.Backward(h.faults) {
		if f.kind != deploy && (f.victim == process || f.victim == everyone) && f.began <= to && f.ended >= from {
			return f
		}
	}
	return nil
}
