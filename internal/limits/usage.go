package limits

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	unlimited = math.MaxInt

	// steps is how finely starts are told apart within a period. It bounds the
	// size of a record, and costs at most that fraction of the rate.
	steps = 100

	// turnTime is how long room is saved for a party that has stopped asking for it.
	turnTime = 5 * time.Second
)

// usage is the record of a scope. Its times are on the store's clock.
type usage struct {
	// Shares is by worker. Each writes its whole count, never a difference, so a
	// write whose outcome is unknown is mended by the next.
	Shares map[string]amount `json:"shares,omitempty"`

	Starts []amount `json:"starts,omitempty"` // the first to lapse comes first

	// A worker takes up at once the room that it makes, so of the parties that share
	// a limit, the busy one would keep it. Another may therefore ask for a turn.
	Last string `json:"last,omitempty"` // the party that started the last task
	Turn turn   `json:"turn,omitzero"`
}

// turn saves room for one task of a party.
type turn struct {
	Party string `json:"party"`
	Until stamp  `json:"until"`
}

// amount is a number of tasks that count until a time.
type amount struct {
	N     int   `json:"n"`
	Until stamp `json:"until"`
}

// expire drops what no longer counts.
func (u *usage) expire(now stamp) {
	maps.DeleteFunc(u.Shares, func(_ string, a amount) bool { return a.Until <= now })
	u.Starts = slices.DeleteFunc(u.Starts, func(a amount) bool { return a.Until <= now })
	if u.Turn.Until <= now {
		u.Turn = turn{}
	}
}

// contested tells whether another party has had the last of the room.
func (u *usage) contested(party string) bool { return u.Last != "" && u.Last != party }

// ask tells whether the next turn is now the party's.
func (u *usage) ask(party string, now stamp) bool {
	if u.contested(party) && (u.Turn == turn{} || u.Turn.Party == party) {
		u.Turn = turn{party, now.add(turnTime)}
	}
	return u.Turn.Party == party
}

// room returns how many more tasks of a party may start. If the rate allows none, it also
// returns how long that lasts.
func (u *usage) room(l Limit, party string, now stamp) (room int, closed time.Duration) {
	u.expire(now)
	room = unlimited
	if l.Starts > 0 {
		room = l.Starts
		for _, a := range slices.Backward(u.Starts) {
			if room -= a.N; room <= 0 {
				return 0, a.Until.since(now)
			}
		}
	}
	if l.Running > 0 {
		free := l.Running
		for _, a := range u.Shares {
			free -= a.N
		}
		room = min(room, free)
	}
	if u.Turn != (turn{}) && u.Turn.Party != party {
		room--
	}
	return max(room, 0), 0
}

func (u *usage) setShare(worker string, share amount) {
	if share.N == 0 {
		delete(u.Shares, worker)
		return
	}
	if u.Shares == nil {
		u.Shares = map[string]amount{}
	}
	u.Shares[worker] = share
}

// start counts one more task, which the worker holds for a lease.
func (u *usage) start(l Limit, party, worker string, now stamp, lease time.Duration) {
	if u.Last = party; u.Turn.Party == party {
		u.Turn = turn{}
	}
	if l.Running > 0 {
		share := u.Shares[worker]
		u.setShare(worker, amount{share.N + 1, max(share.Until, now.add(lease))})
	}
	if l.Starts == 0 {
		return
	}
	until, step := now.add(l.Period), max(stamp(0).add(l.Period/steps), 1)
	if last := len(u.Starts) - 1; last >= 0 && u.Starts[last].Until/step >= until/step {
		u.Starts[last] = amount{u.Starts[last].N + 1, max(u.Starts[last].Until, until)}
	} else {
		u.Starts = append(u.Starts, amount{1, until})
	}
}

// lifetime is how long anything in the record counts.
func (u *usage) lifetime(now stamp) time.Duration {
	end := max(now, u.Turn.Until)
	for _, a := range slices.AppendSeq(slices.Clone(u.Starts), maps.Values(u.Shares)) {
		end = max(end, a.Until)
	}
	return end.since(now)
}
