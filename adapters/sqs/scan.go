package sqs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// maxScan is how many messages one listing reads.
	maxScan = 10_000

	// maxHeld stays below the 120,000 messages that SQS lets a queue have in flight.
	maxHeld = 100_000

	scanLease = time.Minute
	scanWidth = 16

	// Only a long poll asks all of SQS's servers, so only its silence ends a scan.
	scanWait = time.Second

	restoreTimeout = 10 * time.Second
)

var (
	errScanTooLong = incomplete("SQS shows buried tasks only by receiving them, and one look covers %d: "+
		"retry --all and purge work through any number", maxScan)
	errHeldTooMuch = incomplete("SQS shows buried tasks only by receiving them, and too many that are to stay " +
		"came first: retry or purge some of those, then repeat this")
	errGroupsHide = incomplete("a FIFO dead-letter queue may keep more tasks behind others of their group, until those " +
		"are retried or deleted: retry --all and purge, with no filter, work through a group")
)

// scan is a look at a queue's messages. SQS cannot peek, so a scan receives them,
// which hides them until it closes.
type scan struct {
	d    *driver
	from *queue // nil if the queue does not exist

	held  map[string]*hold // by message ID
	seen  int64            // messages held now or earlier
	width int              // how many receives the next round makes
	began time.Time        // on SQS's clock; zero before the first message
	ended bool             // the last round found the end of the queue
}

// hold is what a scan needs in order to delete a message, or to show it again.
type hold struct {
	handle  *string
	expires time.Time

	// On a FIFO queue, a held message hides the rest of its group.
	grouped bool // its group may have other messages
	crowded bool // its group filled a receive, so it probably has
}

// openScan starts a scan, once the driver's other scans have closed.
func (d *driver) openScan(ctx context.Context, from *queue) (*scan, error) {
	select {
	case d.scanning <- struct{}{}:
		return &scan{d: d, from: from, held: map[string]*hold{}, width: 1, ended: from == nil}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// scanDead opens a scan of the dead-letter queue, or of nothing if there is none.
func (d *driver) scanDead(ctx context.Context) (*scan, error) {
	main, err := d.mainQueue(ctx)
	if err != nil {
		return nil, err
	}
	dead, err := d.lookUpDead(ctx, main) // for its present count
	if err != nil && !errors.Is(err, adapters.ErrNotFound) {
		return nil, err
	}
	return d.openScan(ctx, dead)
}

// next makes one round of receives, and returns the messages that are new to the scan.
func (s *scan) next(ctx context.Context) ([]*receipt, error) {
	if len(s.held) >= maxHeld {
		return nil, errHeldTooMuch
	}
	s.renew(ctx)
	batches, err := s.d.receive(ctx, s.from, slices.Repeat([]int{maxBatch}, s.width), scanLease, scanWait)
	if err != nil {
		return nil, err
	}
	var fresh []*receipt
	for _, received := range batches {
		fresh = append(fresh, s.hold(received)...)
	}

	// A trickle of new messages must not keep a scan going for ever.
	onlyLate := !slices.ContainsFunc(fresh, func(r *receipt) bool { return !s.isLate(r) })
	s.ended = onlyLate && len(fresh) < maxBatch
	if len(fresh) == s.width*maxBatch {
		s.width = min(2*s.width, scanWidth)
	} else {
		s.width = 1 // the end is near
	}
	return fresh, nil
}

// hold takes the messages of one receive, and returns those that are new.
func (s *scan) hold(received []*receipt) (fresh []*receipt) {
	crowded := len(received) == maxBatch &&
		!slices.ContainsFunc(received, func(r *receipt) bool { return r.group() != received[0].group() })
	for _, r := range received {
		if s.began.IsZero() {
			s.began = r.now.Add(time.Second) // SQS gives its time in whole seconds
		}
		if s.held[r.id()] == nil {
			fresh = append(fresh, r)
			s.seen++
		}
		grouped := s.d.fifo && !r.note().Has("group") // a task that slmq buries gets a group of its own
		s.held[r.id()] = &hold{handle: r.ReceiptHandle, expires: r.expires, grouped: grouped, crowded: grouped && crowded}
	}
	return fresh
}

// isLate tells whether a message was sent after the scan began.
func (s *scan) isLate(r *receipt) bool { return r.sent().After(s.began) }

// renew extends the leases that are half over. A message whose lease it fails to
// extend is received again, at worst.
func (s *scan) renew(ctx context.Context) {
	var jobs []job[visibilityEntry]
	now := time.Now()
	for _, h := range s.held {
		if h.expires.Sub(now) < scanLease/2 {
			h.expires = now.Add(scanLease)
			jobs = append(jobs, hiding(h.handle, scanLease, new(error)))
		}
	}
	s.d.hideAll(ctx, s.from, jobs)
}

// checkComplete returns an error if a scan that has ended may have missed messages.
func (s *scan) checkComplete() error {
	for _, h := range s.held {
		if h.crowded || h.grouped && s.from.visible+s.from.hidden > s.seen {
			return errGroupsHide
		}
	}
	return nil
}

// remove deletes the messages, save those whose error is set already.
func (s *scan) remove(ctx context.Context, messages []*receipt, errs []error) {
	var jobs []job[deleteEntry]
	for i, r := range messages {
		if errs[i] == nil {
			jobs = append(jobs, deleting(s.held[r.id()].handle, &errs[i]))
		}
	}
	s.d.deleteAll(ctx, s.from, jobs)
	for i, r := range messages {
		if errs[i] == nil {
			delete(s.held, r.id())
		}
	}
}

// close shows the messages again, even if the context has ended. One that it
// cannot show reappears when its lease runs out.
func (s *scan) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	jobs := make([]job[visibilityEntry], 0, len(s.held))
	for _, h := range s.held {
		jobs = append(jobs, hiding(h.handle, 0, new(error)))
	}
	s.d.hideAll(ctx, s.from, jobs)
	<-s.d.scanning
}

func incomplete(format string, args ...any) error {
	return fmt.Errorf("%w: %s", adapters.ErrIncomplete, fmt.Sprintf(format, args...))
}
