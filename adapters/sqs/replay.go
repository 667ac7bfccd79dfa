package sqs

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

// replayWindow is how long SQS answers a repeated FIFO receive with the same messages.
const replayWindow = 5 * time.Minute

// attempt identifies a FIFO receive across its repeats, as ReceiveRequestAttemptId.
type attempt struct {
	id       string
	queueURL string
	size     int

	// After the lease, the messages may be another worker's.
	expires time.Time
}

// lostReceives holds the FIFO receives whose replies did not arrive. Repeating one
// gets its messages, which would otherwise use an attempt and block their groups for a lease.
type lostReceives struct {
	mu       sync.Mutex
	attempts []attempt
}

// next returns a lost receive of this kind to repeat, or else a new one.
func (l *lostReceives) next(queueURL string, size int, lease time.Duration) attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.attempts = slices.DeleteFunc(l.attempts, func(a attempt) bool { return !now.Before(a.expires) })
	for i, a := range l.attempts {
		if a.queueURL == queueURL && a.size == size {
			l.attempts = slices.Delete(l.attempts, i, i+1)
			return a
		}
	}
	return attempt{id: rand.Text(), queueURL: queueURL, size: size, expires: now.Add(min(lease, replayWindow))}
}

func (l *lostReceives) add(a attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts = append(l.attempts, a)
}
