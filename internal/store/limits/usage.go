package limits

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	unlimited = math.MaxInt32

	// steps is how finely starts are told apart within a period. It bounds the
	// size of a record, and costs at most that fraction of the rate.
	steps = 100

	// turnTime is how long room is saved for a party once it could have come for it,
	// and the least time from one turn to the next.
	turnTime = time.Second
)

// Usage is what a store keeps of a scope. Times are Unix microseconds on its clock.
type Usage struct {
	Starts []Starts `json:"starts,omitempty"` // the first to lapse come first
	Period int64    `json:"period,omitempty"` // for how long each of them counts

	// A worker takes up at once the room that it makes, so of the parties that share
	// a limit, the busy one would keep it. Another may therefore ask for a turn,
	// which saves room for one of its tasks.
	Last      string `json:"last,omitempty"` // the party that started the last task
	Turn      string `json:"turn,omitempty"`
	TurnUntil int64  `json:"turn_until,omitempty"`
	NextTurn  int64  `json:"next_turn,omitempty"`

	running int
	changed bool
}

// Starts is a number of starts that count until a time.
type Starts struct {
	Count int   `json:"count"`
	Until int64 `json:"until"`
}

// Expiry returns when nothing in the record counts any more.
func (u *Usage) Expiry() int64 {
	expiry := max(u.TurnUntil, u.NextTurn)
	if n := len(u.Starts); n > 0 {
		expiry = max(expiry, u.Starts[n-1].Until)
	}
	return expiry
}

// expire drops what no longer counts under a limit, whose period may have changed.
func (u *Usage) expire(l adapters.Limit, now int64) {
	if period := l.Period.Microseconds(); period > 0 && period != u.Period {
		for i := range u.Starts {
			u.Starts[i].Until += period - cmp.Or(u.Period, period)
		}
		u.Period, u.changed = period, len(u.Starts) > 0
	}
	u.Starts = slices.DeleteFunc(u.Starts, func(s Starts) bool { return s.Until <= now })
	if u.TurnUntil <= now {
		u.Turn = ""
	}
}

// room returns how many more tasks of a party may start. If the rate allows none,
// it also returns until when.
func (u *Usage) room(l adapters.Limit, party string) (room int, opens int64) {
	room = unlimited
	if l.Starts > 0 {
		room = l.Starts
		for _, s := range slices.Backward(u.Starts) {
			room -= s.Count
			if room <= 0 {
				return 0, s.Until
			}
		}
	}
	if l.Running > 0 {
		room = min(room, l.Running-u.running)
	}
	if u.Turn != "" && u.Turn != party {
		room--
	}
	return max(room, 0), 0
}

// offersTurn tells whether a party that has no room would get a turn, or keep its own.
func (u *Usage) offersTurn(party string, now int64) bool {
	return u.Turn == party || u.Last != "" && u.Last != party && u.Turn == "" && u.NextTurn <= now
}

// askTurn is for a party that was refused, and looks again at a time.
func (u *Usage) askTurn(party string, now, again int64) {
	if u.offersTurn(party, now) {
		u.Turn, u.TurnUntil, u.changed = party, again+turnTime.Microseconds(), true
	}
}

// start counts one more task.
func (u *Usage) start(l adapters.Limit, party string, now int64) {
	u.running++
	u.Last = party
	if u.Turn == party {
		u.Turn, u.TurnUntil, u.NextTurn, u.changed = "", 0, now+turnTime.Microseconds(), true
	}
	if l.Starts == 0 {
		return
	}
	u.changed = true
	period := l.Period.Microseconds()
	until, step, last := now+period, max(period/steps, 1), len(u.Starts)-1
	if last >= 0 && u.Starts[last].Until/step >= until/step {
		u.Starts[last] = Starts{u.Starts[last].Count + 1, max(u.Starts[last].Until, until)}
	} else {
		u.Starts = append(u.Starts, Starts{1, until})
	}
}
