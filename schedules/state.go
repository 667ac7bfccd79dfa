package schedules

import (
	"cmp"
	"errors"
	"time"
)

// overdueAfter is how late a tick may be while all is well. It allows for one worker taking it over from another.
const overdueAfter = 2 * stepTimeout

// State is where a schedule stands. Of a stored one that cannot be read, only the name and the error are known.
//
// The task of a stored schedule can be put again as it is, on the same queue.
type State struct {
	Schedule
	Stored bool // it was put, and does not come from a configuration
	Paused bool

	// Published is when a worker last said that its configuration has the schedule. It is zero for one that is stored,
	// or in this process's configuration. Abandoned means that no worker has said so for three minutes.
	Published time.Time
	Abandoned bool

	Last      time.Time // zero before the first tick
	TaskID    string    // of the last tick
	TaskQueue string    // of that task
	Next      time.Time // in the past if a tick is to be made up, and zero if none will come as things are
	Skipped   time.Time // the last tick that [OverlapSkip] dropped
	Overdue   time.Time // the first tick that no worker has pushed, if that is over a minute ago

	Error string // why it does not tick, if it does not

	// Unknown means that its store could not be read, so that only its definition is known.
	Unknown bool

	entry *entry // that it was read from; nil if its store could not be read
}

// Scope returns what tells the schedule from others of its name.
func (s State) Scope() Scope { return Scope{Queue: s.Queue, Stored: s.Stored} }

func (s *Scheduler) state(e *entry, now time.Time) State {
	if !e.isStored() && e.Spec != e.String() { // no worker has started on these times
		e.After, e.Claim = now, claim{}
	}
	state := State{
		Schedule: e.Schedule, Stored: e.isStored(), Paused: e.Paused, Abandoned: e.isAbandoned(now), entry: e,
		Last: e.Last, TaskID: e.TaskID, TaskQueue: cmp.Or(e.TaskQueue, e.Queue), Skipped: e.Skipped, Error: e.Error,
	}
	if e.published != nil {
		state.Published = e.published.Renewed
	}
	switch err := cmp.Or(e.unreadable, s.obstacle(e)); {
	case err != nil:
		state.Error = err.Error()
	case !e.Paused:
		if first := cmp.Or(e.Claim.Tick, e.tickAfter(e.After)); now.Sub(first) > overdueAfter {
			state.Overdue = first
		}
		e.catchUp(now)
		state.Next = cmp.Or(e.Claim.Tick, e.upcoming(now))
	}
	return state
}

// stateWithoutStore is for a configured schedule whose database has yet to be made, which this process does not do.
func (s *Scheduler) stateWithoutStore(p *plan) State {
	state := s.state(configuredEntry(p), time.Now())
	state.entry = nil
	return state
}

// Offers is what this process can do to a schedule. Pause stands for Resume too.
type Offers struct {
	Pause, Run, Remove bool
}

// Offers returns what can be done to a schedule that Get or List has returned. It does not wait for the network.
func (s *Scheduler) Offers(state State) Offers {
	e := state.entry
	if e == nil {
		return Offers{}
	}
	return Offers{
		Pause:  e.unreadable == nil,
		Run:    e.unreadable == nil && s.checkRunnable(e) == nil,
		Remove: state.Abandoned || state.Stored && !errors.Is(e.unreadable, errNewer),
	}
}
