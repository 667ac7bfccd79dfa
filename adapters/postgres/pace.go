package postgres

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Dead rows pile up at the front of each index until a vacuum, which an old snapshot puts off for
// as long as it lasts. To search past them takes ever longer. So a busy table searches only so often,
// for the front of the line, for timers and for the history, and in between claims from a cursor.
const (
	// A search is followed by a rest of searchShare times its length. Beyond maxRest that
	// shrinks to leastShare times, since a task that lies before the cursor waits for that long.
	searchShare = 20
	leastShare  = 4
	maxRest     = time.Second

	// fewTasks cannot leave enough dead rows to matter, so until then every call searches.
	fewTasks = 1000

	// After so many claims in a row have got all that they asked for, the line is taken to be long.
	fullClaims = 32

	// While it is, searches and trims are at least so far apart, since each also has a cost that does not show in its length.
	longLineRest = 10 * time.Millisecond

	// chunk is the most tasks that one step moves, besides those that have been settled since the last.
	chunk = 1000
)

// pace is what a table's earlier calls tell the next.
type pace struct {
	mu sync.Mutex

	cursor   cursor
	profiles []string
	used     bool // the last claim started from the cursor
	full     int  // how many claims in a row got all that they asked for
	largest  int  // the size of the largest task of the last claim that got any

	nextSearch, nextTrim time.Time

	settled, sinceUpkeep, sinceTrim int // tasks
}

func (p *pace) isLong() bool { return p.full >= fullClaims && p.settled >= fewTasks }

func (p *pace) restAfter(search time.Duration) time.Time {
	rest := max(min(searchShare*search, maxRest), leastShare*search)
	if p.isLong() {
		rest = max(rest, longLineRest)
	}
	return time.Now().Add(rest)
}

// count notes that so many tasks are about to be settled.
func (p *pace) count(settles int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled += settles
	p.sinceUpkeep += settles
	p.sinceTrim += settles
}

// claimPlan is how a claim is to go about its work.
type claimPlan struct {
	long bool // the line has been long
	few  bool // it has one profile, and its tasks are likely to fit into an early answer

	// It starts from a cursor, and the next search is so far off; or else it searches, after
	// an upkeep that moves up to so many tasks.
	from cursor
	rest time.Duration
	most int

	trims bool // the upkeep includes the history, which is otherwise trimmed in the background
}

// beginClaim plans a claim. An idle worker's does not trim, so that its task starts sooner.
func (p *pace) beginClaim(claim adapters.Claim, idle bool) claimPlan {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy := p.cursor.isSet() && p.settled >= fewTasks && claim.Limits == nil && slices.Equal(claim.Profiles, p.profiles)
	rest := time.Until(p.nextSearch)
	p.used = busy && rest > 0
	if p.used {
		few := len(p.cursor.places) == 3 && !claim.Fair && p.largest <= largestOfFew(claim, p.cursor)
		return claimPlan{long: p.isLong(), few: few, from: p.cursor, rest: rest}
	}
	plan := claimPlan{long: p.isLong(), most: takeBudget(&p.sinceUpkeep), trims: !p.isLong() && !idle}
	if plan.trims {
		plan.most = max(plan.most, takeBudget(&p.sinceTrim))
	}
	return plan
}

// takeBudget returns how many tasks a step may move, given how many have been settled since the last.
func takeBudget(settled *int) int {
	most := chunk + 2*(*settled)
	*settled = 0
	return most
}

// claimed takes the tasks that a claim got, the cursor that it left, and the upkeep that went with it if it searched.
// It tells whether the line is long.
func (p *pace) claimed(claim adapters.Claim, got *lease, next cursor, u *upkeep, plan claimPlan) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cursor, p.profiles = next, claim.Profiles
	p.full++
	if len(got.deliveries) < claim.Max {
		p.full = 0
	}
	p.largest = cmp.Or(got.largest, p.largest)
	if u != nil {
		p.nextSearch = p.restAfter(duration(u.search))
	}
	if plan.trims {
		p.nextTrim = p.nextSearch
	}
	return p.isLong()
}

// rewind has the next claim search, and tells whether the last one did not.
func (p *pace) rewind() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.used {
		p.cursor = cursor{}
	}
	return p.used
}

// beginTrim is for a trim that goes with no claim. It returns how many tasks to trim at most, if any.
// While the line is long, only a trim in the background is due.
func (p *pace) beginTrim(inBackground bool) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settled >= fewTasks && time.Now().Before(p.nextTrim) || p.isLong() && !inBackground {
		return 0
	}
	return takeBudget(&p.sinceTrim)
}

// trimmed takes the length of a trim's search, or nil if there was no trim.
func (p *pace) trimmed(search *int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if search != nil {
		p.nextTrim = p.restAfter(duration(*search))
	}
}

// trimFailed has the next claim search and trim, so that an error which lasts reaches the worker.
func (p *pace) trimFailed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.full, p.nextSearch = 0, time.Time{}
}
