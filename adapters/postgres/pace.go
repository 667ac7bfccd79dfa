package postgres

import (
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

	nextSearch, nextTrim time.Time
	settled, untrimmed   int
}

func restAfter(search time.Duration) time.Time {
	return time.Now().Add(max(min(searchShare*search, maxRest), leastShare*search))
}

// count notes that so many tasks are about to be settled.
func (p *pace) count(settles int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled, p.untrimmed = p.settled+settles, p.untrimmed+settles
}

// claimPlan is how a claim is to go about its work.
type claimPlan struct {
	busy bool // the table has settled many tasks, and has a cursor for this claim
	long bool // the claim is likely to find enough tasks without those that its settles put in line

	// It starts from a cursor, and the next search is so far off; or else it searches, after
	// an upkeep that moves up to so many tasks.
	from cursor
	rest time.Duration
	most int
}

func (p *pace) beginClaim(claim adapters.Claim) claimPlan {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy := p.cursor.isSet() && p.settled >= fewTasks && claim.Limits == nil && slices.Equal(claim.Profiles, p.profiles)
	rest := time.Until(p.nextSearch)
	p.used = busy && rest > 0
	long := p.full >= fullClaims
	if p.used {
		return claimPlan{busy: true, long: long, from: p.cursor, rest: rest}
	}
	return claimPlan{busy: busy, long: long, most: p.takeBudget()}
}

func (p *pace) takeBudget() int {
	most := chunk + 2*p.untrimmed
	p.untrimmed = 0
	return most
}

// claimed takes how many tasks a claim got, the cursor that it left, and the upkeep that went with it if it searched.
func (p *pace) claimed(claim adapters.Claim, got int, next cursor, u *upkeep) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cursor, p.profiles = next, claim.Profiles
	p.full++
	if got < claim.Max {
		p.full = 0
	}
	if u != nil {
		p.nextSearch = restAfter(duration(u.search))
		p.nextTrim = p.nextSearch
	}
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

// beginTrim is for a call that claims nothing. It returns how many tasks to trim at most, if any.
func (p *pace) beginTrim() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settled >= fewTasks && time.Now().Before(p.nextTrim) {
		return 0
	}
	return p.takeBudget()
}

func (p *pace) trimmed(u *upkeep) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u != nil {
		p.nextTrim = restAfter(duration(u.search))
	}
}
