package worker

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// linger is the longest that a free slot waits for others to make up a batch.
const linger = 100 * time.Millisecond

// batchFor returns 1 if waiting for whole batches would idle too much of a worker.
func batchFor(capacity int, can adapters.Capabilities) int {
	if capacity < 3*can.Batch {
		return 1
	}
	return max(can.Batch, 1)
}

func (t *leaseTable) awaitBatch(ctx context.Context) {
	if t.batch == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	for t.room() < t.batch && t.freed.receive(ctx) {
	}
}

// roomInBatches is the room that whole batches fill, or all of it if none fits.
func (t *leaseTable) roomInBatches() int {
	room := t.room()
	if room < t.batch {
		return room
	}
	return room - room%t.batch
}
