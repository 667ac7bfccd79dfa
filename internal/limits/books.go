package limits

import (
	"bytes"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/txn"
)

// books is the usage of some scopes as of one reading, with this worker's shares
// as they are now.
type books struct {
	party   string
	now     stamp
	usage   map[string]*usage
	changed map[scope]bool // those to write
}

// openBooks takes a time, on this machine's clock, from just before the reading.
func (d *driver) openBooks(tx *txn.Tx, scopes map[scope]bool, asked time.Time) books {
	b := books{d.party(), stampOf(tx.Now), make(map[string]*usage, len(scopes)), map[scope]bool{}}
	for s := range scopes {
		u := load[usage](tx, s.name)
		u.setShare(d.worker, d.ledger.share(s.name, b.now, asked))
		u.expire(b.now)
		b.usage[s.name] = u
	}
	return b
}

// room returns how many tasks all of the scopes allow, and how long a rate allows none.
func (b books) room(scopes []scope) (room int, closed time.Duration) {
	room = unlimited
	for _, s := range scopes {
		r, c := b.usage[s.name].room(s.Limit, b.party, b.now)
		room, closed = min(room, r), max(closed, c)
	}
	return room, closed
}

func (b books) full(scopes []scope) bool {
	room, _ := b.room(scopes)
	return room == 0
}

// askTurn is for scopes with a task behind them. It tells whether the next room
// of those that are full is saved for this party. It asks for none while the
// party fills one of them itself, since that room would go unused.
func (b books) askTurn(scopes []scope) (saved bool) {
	scopes = slices.DeleteFunc(scopes, func(s scope) bool { return !b.full([]scope{s}) })
	if slices.ContainsFunc(scopes, func(s scope) bool { return !b.usage[s.name].contested(b.party) }) {
		return false
	}
	for _, s := range scopes {
		if b.usage[s.name].ask(b.party, b.now) {
			b.changed[s], saved = true, true
		}
	}
	return saved
}

// write stores the changed records that differ from what was read.
func (b books) write(tx *txn.Tx) {
	for s := range b.changed {
		u := b.usage[s.name]
		switch value, ttl := encode(u), u.lifetime(b.now); {
		case ttl == 0 && len(tx.Get(s.name)) > 0:
			tx.Put(adapters.Write{Name: s.name, Delete: true})
		case ttl > 0 && !bytes.Equal(value, tx.Get(s.name)):
			tx.Put(adapters.Write{Name: s.name, Value: value, TTL: ttl})
		}
	}
}

func names(scopes map[scope]bool) []string {
	all := make([]string, 0, len(scopes))
	for s := range scopes {
		all = append(all, s.name)
	}
	return all
}

func include(set map[scope]bool, scopes []scope) {
	for _, s := range scopes {
		set[s] = true
	}
}
