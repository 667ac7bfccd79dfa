package beanstalk

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/xid"
)

// maxHolders bounds the connections of one queue's worker.
const maxHolders = 8

// holder is a connection that reserves jobs. Only it can settle them, and they
// are freed when it closes, so a job number never outlives the server that gave it.
type holder struct {
	*conn
	bell string // the tube that ends its wait

	// These belong to the call whose turn it is.
	turn         chan struct{}
	tubes        []string // all of the queue's, when last listed
	listed       time.Time
	guess        int // how many reserves are likely to find a job
	redeliveries redeliveryDetector

	// These are guarded by the mutex of holders.
	users   int // jobs held and claims under way
	waiting bool
	retired bool // it may hold a job that was forgotten
}

// holders are the connections of one queue's worker. A backlog is drained over
// one. A wait blocks its connection, so it needs one that holds no job.
type holders struct {
	pool *pool

	mu  sync.Mutex
	all []*holder
}

// take returns a connection to claim on, with one user added. For a wait it is
// nil if every connection holds jobs and there are enough of them.
func (hs *holders) take(ctx context.Context, wait bool) (*holder, error) {
	if h, full := hs.reuse(wait); h != nil || wait && full {
		return h, nil
	}
	c, err := hs.pool.dial(ctx)
	if err != nil {
		return nil, err
	}
	h := &holder{conn: c, bell: bellPrefix + xid.New().String(), turn: make(chan struct{}, 1), guess: firstGuess, users: 1, waiting: wait}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.all = append(hs.all, h)
	return h, nil
}

func (hs *holders) reuse(wait bool) (h *holder, full bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, h := range hs.all {
		if !h.waiting && !h.retired && (!wait || h.users == 0) {
			h.users++
			h.waiting = wait
			return h, false
		}
	}
	return nil, len(hs.all) >= maxHolders
}

// leave ends a call that changed the number of a connection's users.
func (hs *holders) leave(h *holder, change int) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.users += change
	h.waiting = false
	// What broke one connection has likely broken those that have not been tried.
	broken := h.closed() && slices.Contains(hs.all, h)
	hs.all = slices.DeleteFunc(hs.all, func(other *holder) bool {
		if other.users == 0 && (broken || other.retired) {
			other.close()
		}
		return other.closed()
	})
}

// retire closes a connection once its other jobs are settled, which frees a
// forgotten one even if the server misses the end of its time to run.
func (hs *holders) retire(h *holder) {
	hs.mu.Lock()
	h.retired = true
	hs.mu.Unlock()
	hs.leave(h, -1)
}
