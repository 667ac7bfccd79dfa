package limits

import (
	"bytes"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/txn"
)

// books is the usage of some scopes as of one reading, with this worker's shares
// as they are now.
type books struct {
	now   stamp
	asked time.Time // just before the reading, on this machine's clock
	usage map[string]*usage
}

func (d *driver) openBooks(tx *txn.Tx, scopes map[scope]bool, asked time.Time) books {
	b := books{stampOf(tx.Now), asked, make(map[string]*usage, len(scopes))}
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
		r, c := b.usage[s.name].room(s.Limit, b.now)
		room, closed = min(room, r), max(closed, c)
	}
	return room, closed
}

func (b books) full(scopes []scope) bool {
	room, _ := b.room(scopes)
	return room == 0
}

// write stores the records of the scopes that differ from what was read.
func (b books) write(tx *txn.Tx, scopes map[scope]bool) {
	for s := range scopes {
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
