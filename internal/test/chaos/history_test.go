//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"unique"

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
	duplicate  event = "duplicate"   // it was refused, with the id of the task that holds its key
	ticked     event = "ticked"      // no entry says so: it is the answer of a tick, which is known by its task

	offloading event = "offloading" // a large payload is about to be pushed
	spooled    event = "spooled"    // a task is about to go to the spool

	acting event = "acting" // an action of the operator begins
	acted  event = "acted"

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
	Lost    int     `json:",omitzero"` // leases, before this delivery

	MayNotRun bool `json:",omitzero"` // the root has no job, or a later step may drop it for its key

	Change *adapters.Change `json:",omitzero"`
	Answer event            `json:",omitzero"` // to an action: accepted, refused or doubted
}

// push is the push of one root.
type push struct {
	began, answered instant
	answer          event

	inTx      bool
	requested bool // the row that its transaction wrote exists
	awaited   bool // the campaign expects its first delivery
}

// arrived tells whether the root must run, given whether anyone has seen its tree. A push with no clear answer
// may go either way, unless it was made in a transaction: then it goes with that.
func (p *push) arrived(seen bool) bool {
	switch {
	case p.answer == duplicate:
		return false
	case p.inTx:
		return p.answer == accepted || p.requested
	}
	return p.answer == accepted || p.answer != refused && seen
}

// hold is one delivery of a task, with the run that came of it, if one did.
type hold struct {
	process, task string

	// The queue granted the lease between these two.
	asked, got   instant
	lostTooOften bool // the task had lost enough leases to be buried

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
	actions  map[string]actions // by id; or by queue or [keyTarget], for pauses
	faults   []*fault

	doubled   map[string]bool   // the tasks that were delivered under two ids
	holders   map[string]string // by root: the id that its refusal as a duplicate named
	large     map[string]string // by id: the roots whose payloads may have been offloaded
	spooled   map[string]bool   // by id
	successes []instant         // when each was confirmed

	keepsDuplicates bool // the broker takes a repeated send for another message

	atRest
	records map[string]*adapters.Task // the listed tasks, by name

	// What the application's tables held at the end.
	bookings map[string]int // by task
	balances [accounts]int64

	// These steer the campaign.
	open      map[string]*hold // by the recorder's key, until an outcome is confirmed
	busy      map[string]int   // the pushes, holds or actions that each process has under way
	lastRoot  int
	lastTicks map[string]instant // by schedule
	unclaimed int                // accepted roots that have not been delivered
}

func newHistory(w workload) *history {
	return &history{
		workload: w,
		pushes:   map[string]*push{}, holds: map[string][]*hold{}, ids: map[string]string{}, actions: map[string]actions{},
		holders: map[string]string{}, large: map[string]string{}, spooled: map[string]bool{}, doubled: map[string]bool{},
		records: map[string]*adapters.Task{}, bookings: map[string]int{},
		open: map[string]*hold{}, busy: map[string]int{}, lastTicks: map[string]instant{},
	}
}

// intern saves a million holds their own copies of the same few words.
func intern[T ~string](text T) T { return unique.Make(text).Value() }

func (h *history) add(e entry) {
	switch held := h.open[e.Hold]; e.Event {
	case offered:
		h.pushes[e.Task] = &push{began: e.At, answer: offered, inTx: e.InTx, awaited: !e.MayNotRun}
		h.lastRoot = max(h.lastRoot, rootOf(e.Task))
		h.busy[e.Process]++
	case accepted, refused, doubted, rolledBack, duplicate:
		h.answer(e)
		h.busy[e.Process]--
	case offloading:
		h.large[e.ID] = e.Task
	case spooled:
		h.spooled[e.ID] = true
	case acting:
		h.see(e.Task, e.ID)
		h.actions[e.ID] = append(h.actions[e.ID], newAction(e))
		h.busy[e.Process]++
	case acted:
		h.actions[e.ID].end(e)
		h.busy[e.Process]--
	case delivered:
		h.deliver(e)
		h.busy[e.Process]++
	case confirmed, dropped:
		h.release(e, held)
		h.busy[e.Process]--
	case started:
		held.start, held.attempt, held.sum = e.At, e.Attempt, e.Sum
	default:
		held.end, held.ending = e.At, intern(e.Event)
	}
}

func (h *history) answer(e entry) {
	p := h.pushes[e.Task]
	p.answer, p.answered = intern(e.Event), e.At
	if e.Event == accepted && p.awaited {
		h.unclaimed++
	}
	if e.Event == duplicate {
		h.holders[e.Task] = e.ID
	} else if h.ids[e.Task] == "" {
		h.ids[e.Task] = e.ID
	}
}

// see notes that a worker, the operator or the survey has come across a task.
func (h *history) see(name, id string) {
	if name == "" {
		return
	}
	if h.holds[name] == nil {
		h.ids[name] = id
	}
	if schedule, at := tickOf(rootName(name)); schedule != "" && h.pushes[rootName(name)] == nil {
		h.pushes[rootName(name)] = &push{began: at, answer: ticked}
		h.lastTicks[schedule] = max(h.lastTicks[schedule], at)
	}
	if p := h.pushes[name]; p != nil && p.awaited {
		if p.awaited = false; p.answer == accepted {
			h.unclaimed--
		}
	}
}

func (h *history) deliver(e entry) {
	h.see(e.Task, e.ID)
	if h.ids[e.Task] != e.ID {
		h.doubled[e.Task] = true
	}
	held := &hold{process: intern(e.Process), task: e.Task, asked: e.Asked, got: e.At, lostTooOften: e.Lost >= lostToBury}
	h.open[e.Hold], h.holds[e.Task] = held, append(h.holds[e.Task], held)
}

func (h *history) release(e entry, held *hold) {
	held.released, held.confirmed = e.At, e.Event == confirmed
	if held.confirmed && held.ending == succeeded {
		h.successes = append(h.successes, e.At)
		delete(h.open, e.Hold)
	}
}

// book notes a transfer. Its run has succeeded, even if the job never learned so.
func (h *history) book(b booking) {
	h.bookings[b.Task]++
	held := h.open[b.Hold]
	if held == nil { // its success was confirmed
		holds := h.holds[b.Task]
		held = holds[slices.IndexFunc(holds, func(held *hold) bool { return held.confirmed && held.ending == succeeded })]
	}
	held.ending, held.booked = succeeded, b.At
}

// runs returns the holds of a task in which its job started.
func (h *history) runs(name string) []*hold {
	return slices.DeleteFunc(slices.Clone(h.holds[name]), func(held *hold) bool { return held.start == 0 })
}

// ownStatus returns the status that a task had at rest, but for its descendants' failures; or none if it was gone.
func (h *history) ownStatus(name string) adapters.Status {
	if record := h.records[name]; record != nil {
		return cmp.Or(record.OwnStatus, record.Status)
	}
	return ""
}

// firstDelivery returns when a task was first delivered, or never.
func (h *history) firstDelivery(name string) instant {
	if holds := h.holds[name]; holds != nil {
		return holds[0].got
	}
	return never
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

// describeTree gives each task of a tree, with its status at rest and what the operator did to it.
func (h *history) describeTree(root string) (lines []string) {
	for _, t := range h.workload.tree(root).family() {
		id := h.ids[t.name]
		lines = append(lines, fmt.Sprintf("%v; id %s, spooled %t, %d deliveries, at rest %q", t, id, h.spooled[id], len(h.holds[t.name]), h.ownStatus(t.name)))
		for _, a := range h.actions[id] {
			lines = append(lines, "\t"+a.String())
		}
	}
	return lines
}
