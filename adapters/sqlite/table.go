package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// table is the [adapters.Table] of one queue.
type table struct {
	db      *database
	poll    time.Duration
	name    string
	history adapters.History
}

// Check enters the queue in the catalog, so that its worker shows before any push.
func (q *table) Check(ctx context.Context) (adapters.Report, error) {
	return adapters.Report{Location: q.db.path}, q.db.write(ctx, func(tx *txn) {
		tx.exec(`INSERT OR IGNORE INTO queues (name) VALUES (?)`, q.name)
	})
}

func (q *table) Pause(ctx context.Context, paused bool) error {
	return q.db.write(ctx, func(tx *txn) {
		tx.exec(`INSERT OR FAIL INTO queues (name, paused) VALUES (?, ?) ON CONFLICT DO UPDATE SET paused = excluded.paused`, q.name, paused)
		tx.news[q.name] = true
	})
}

func (q *table) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if claim.Max > 0 && claim.Wait > 0 && len(settles) == 0 {
		return q.wait(ctx, claim)
	}
	reply, next, err := q.exchange(ctx, settles, claim)
	// Tasks fall due and are held back a chunk at a time, and those that the claim wants may be further on.
	for err == nil && claim.Max > 0 && len(settles)+len(reply.Deliveries) == 0 && next == 0 {
		reply, next, err = q.exchange(ctx, nil, claim)
	}
	return reply, err
}

// exchange also returns how long it is until a claim may find more.
func (q *table) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, time.Duration, error) {
	var reply adapters.Reply
	var next time.Duration
	err := q.db.write(ctx, func(tx *txn) {
		reply = adapters.Reply{Errors: q.settleAll(tx, settles, claim)}
		s := q.survey(tx)
		q.trim(tx, s, len(settles))
		reply.Paused = s.paused
		again := never
		if claim.Max > 0 {
			again = q.runTimers(tx, s)
		}
		if claim.Max > 0 && !s.paused {
			again = min(again, q.claim(tx, s, claim, &reply))
		}
		next = min(again, tx.now.add(time.Hour)).since(tx.now)
	})
	if err != nil {
		return adapters.Reply{}, 0, err
	}
	return reply, next, nil
}

// wait claims again whenever there is a reason to, until it gets something.
func (q *table) wait(caller context.Context, claim adapters.Claim) (last adapters.Reply, err error) {
	ctx, cancel := context.WithTimeout(caller, claim.Wait)
	defer cancel()
	go func() {
		select {
		case <-claim.Interrupt:
			cancel()
		case <-ctx.Done():
		}
	}()
	for {
		var woken <-chan struct{}
		if q.db.isOpen() {
			woken = q.db.notifier.listen(q.name)
		}
		reply, next, err := q.exchange(ctx, nil, claim)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) && caller.Err() == nil {
			return last, nil // the wait is over
		}
		if err != nil || len(reply.Deliveries) > 0 {
			return reply, err
		}
		last = reply
		if woken == nil {
			continue // the notifier's file is not touched before the database has proved to be slmq's
		}
		select {
		case <-woken:
		case <-time.After(min(next, q.poll)):
		case <-ctx.Done():
		case <-q.db.closed:
		}
	}
}
