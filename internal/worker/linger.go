package worker

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// linger is the longest that a free slot waits for others to fill a request.
const linger = 100 * time.Millisecond

// requestSizeFor returns 1 if waiting for full requests would idle too much of a worker.
func requestSizeFor(capacity int, can adapters.Capabilities) int {
	if capacity < 3*can.Batch {
		return 1
	}
	return max(can.Batch, 1)
}

func (t *leaseTable) awaitFullRequest(ctx context.Context) {
	if t.requestSize != 1 {
		t.awaitSlots(ctx, t.requestSize, linger)
	}
}

// awaitSlots waits until so many slots are free, or the time is up.
func (t *leaseTable) awaitSlots(ctx context.Context, slots int, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for t.room() < slots && t.freed.receive(ctx) {
	}
}

// An exchange that takes at least this long is worth a short wait for a larger claim.
const costlyExchange = 400 * time.Microsecond

// awaitStragglers waits for the rest of a claim's short jobs, which the operating system may have kept
// from running, for a small part of what an exchange costs. Where few slots are free, the jobs are not short.
func (t *leaseTable) awaitStragglers(ctx context.Context, cost time.Duration) {
	if room := t.room(); cost < costlyExchange || room == t.capacity || room < t.capacity/4 {
		return
	}
	t.awaitSlots(ctx, t.capacity, min(cost/4, time.Millisecond))
}

// roomInRequests is the room that full requests take, or all of it if none fits.
func (t *leaseTable) roomInRequests() int {
	room := t.room()
	if room < t.requestSize {
		return room
	}
	return room - room%t.requestSize
}
