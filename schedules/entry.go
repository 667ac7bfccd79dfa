package schedules

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// forever is further off than any tick.
const forever = longestInterval / 2 * 3

// entry is a schedule with its record. Its methods change the record in memory only.
type entry struct {
	plan
	record

	key     adapters.Key
	version int64           // zero until the schedule has a record of its own
	shared  adapters.Record // what a configured schedule's record was read from in that case, if anything

	unreadable error // why the record is not known; no worker writes it
}

func (e *entry) isStored() bool { return e.key.Part == storedPart }

// tickAfter returns the first tick after a time.
func (e *entry) tickAfter(t time.Time) time.Time {
	if tick := e.next(t); !tick.IsZero() {
		return tick
	}
	return t.Add(forever)
}

// upcoming returns the latest tick that is due and not claimed, or else the first to come.
func (e *entry) upcoming(now time.Time) time.Time {
	tick := e.tickAfter(e.After)
	if tick.After(now) {
		return tick
	}
	return e.next.latest(tick, now)
}

// catchUp turns the latest tick that is due into the claim, in place of an earlier one.
func (e *entry) catchUp(now time.Time) {
	if tick := e.upcoming(now); !tick.After(now) {
		e.After, e.Claim = tick, claim{Tick: tick}
	}
}

// startFrom gives up the ticks until now. It never goes back, so that no tick comes twice.
func (e *entry) startFrom(now time.Time) {
	if now.After(e.After) {
		e.After = now
	}
}

// reschedule works out when a worker next has something to do.
func (e *entry) reschedule() {
	e.Due = cmp.Or(e.Claim.Until, e.Claim.Tick)
	if e.next == nil {
		return
	}
	if tick := e.tickAfter(e.After); e.Due.IsZero() || tick.Before(e.Due) {
		e.Due = tick
	}
}

// recordPush ends the claim, whose tick has pushed that task.
func (e *entry) recordPush(task taskRef) {
	e.startFrom(e.Claim.Tick)
	e.Last, e.taskRef, e.RunUntil, e.Claim, e.Error = e.Claim.Tick, task, time.Time{}, claim{}, ""
	e.reschedule()
}

// maxError bounds the error in a record, in characters.
const maxError = 500

// recordFailure has workers try again after a wait, or at the next tick if that is sooner.
func (e *entry) recordFailure(err error, now time.Time, wait time.Duration) {
	if e.next != nil {
		wait = min(wait, e.tickAfter(now).Sub(now))
	}
	e.Error, e.Due, e.Claim.Until = fmt.Sprintf("%.*s", maxError, err.Error()), now.Add(wait), time.Time{}
}
