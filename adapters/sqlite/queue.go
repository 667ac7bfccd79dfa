package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// queue is the driver and the inspector of one queue.
type queue struct {
	db      *database
	poll    time.Duration
	name    string
	history adapters.History
}

func (*queue) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{
		Delays: true, Priorities: true, Profiles: true, Lanes: true, Records: true, Pauses: true,
		Lists:   statuses(),
		Actions: []adapters.Action{adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Await},
	}
}

// statuses leaves out success, which only a task in a tree has.
func statuses() []adapters.Status {
	return []adapters.Status{adapters.Pending, adapters.Waiting, adapters.Running, adapters.Finished, adapters.Failed}
}

// Check enters the queue in the catalog, so that its worker shows before any push.
func (q *queue) Check(ctx context.Context) (adapters.Report, error) {
	return adapters.Report{Location: q.db.path}, q.db.write(ctx, func(tx *txn) {
		tx.exec(`INSERT OR IGNORE INTO counts VALUES (?, ?, ?, 0)`, q.name, waiting, adapters.DefaultProfile)
	})
}

func (q *queue) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if claim.Max > 0 && claim.Wait > 0 && len(settles) == 0 {
		return q.wait(ctx, claim)
	}
	reply, next, err := q.exchange(ctx, settles, claim)
	// Due tasks move a chunk at a time, and those that the claim wants may be further on.
	for err == nil && claim.Max > 0 && len(settles)+len(reply.Deliveries) == 0 && next == 0 {
		reply, next, err = q.exchange(ctx, nil, claim)
	}
	return reply, err
}

// exchange also returns how long it is until a delay or a lease runs out.
func (q *queue) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, time.Duration, error) {
	var reply adapters.Reply
	var next time.Duration
	err := q.db.write(ctx, func(tx *txn) {
		reply = adapters.Reply{Errors: settleAll(tx, q.name, settles, claim.Lease)}
		var paused bool
		if paused, next = q.upkeep(tx, len(settles), claim.Max > 0); !paused && claim.Max > 0 {
			reply.Deliveries = q.claim(tx, claim)
		}
	})
	if err != nil {
		return adapters.Reply{}, 0, err
	}
	return reply, next, nil
}

// wait claims again whenever there is a reason to, until it gets something.
func (q *queue) wait(caller context.Context, claim adapters.Claim) (adapters.Reply, error) {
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
		var rung <-chan struct{}
		if q.db.isOpen() {
			rung = q.db.bell.listen(q.name)
		}
		reply, next, err := q.exchange(ctx, nil, claim)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) && caller.Err() == nil {
			return adapters.Reply{}, nil // the wait is over
		}
		if err != nil || len(reply.Deliveries) > 0 {
			return reply, err
		}
		if rung == nil {
			continue // the bell is not touched before the file has proved to be slmq's
		}
		select {
		case <-rung:
		case <-time.After(min(next, q.poll)):
		case <-ctx.Done():
		case <-q.db.closed:
		}
	}
}
