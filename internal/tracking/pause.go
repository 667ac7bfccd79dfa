package tracking

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/relay"
)

// pauseLag is how long a busy worker goes by what it last read.
const pauseLag = 250 * time.Millisecond

// pause is what was last read of the pause of a queue whose broker keeps no records.
type pause struct {
	last atomic.Pointer[pauseReading]
}

type pauseReading struct {
	paused bool
	at     time.Time
}

func (d *Driver) pauseKey() adapters.Key {
	return adapters.Key{Part: queuePart(d.config.Queue), Name: "paused"}
}

// Pause implements [adapters.Inspector].
func (d *Driver) Pause(ctx context.Context, paused bool) error {
	if d.broker.Records && d.broker.Pauses {
		return d.inspector.Pause(ctx, paused)
	}
	defer d.pause.last.Store(nil)
	key := d.pauseKey()
	w := adapters.Write{Name: key.Name, Expect: adapters.AnyVersion, Value: encode(true), Delete: !paused}
	if errs := d.config.Store.Commit(ctx, []adapters.Txn{{Part: key.Part, Writes: []adapters.Write{w}}}); errs != nil {
		return errs[0]
	}
	if !paused && d.broker.Pauses {
		return d.inspector.Pause(ctx, false) // someone without the store may have paused the broker
	}
	return nil
}

// paused tells whether the store forbids a claim, going by a reading no older
// than lag. It fails while the store is down, which keeps tasks in the broker.
func (d *Driver) paused(ctx context.Context, claim adapters.Claim, lag time.Duration) (bool, error) {
	if claim.Max == 0 {
		return false, nil
	}
	return d.readPause(ctx, lag)
}

func (d *Driver) readPause(ctx context.Context, lag time.Duration) (bool, error) {
	if d.broker.Records && d.broker.Pauses {
		return false, nil
	}
	if last := d.pause.last.Load(); last != nil && time.Since(last.at) < lag {
		return last.paused, nil
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	start := time.Now()
	records, _, err := d.config.Store.Get(ctx, []adapters.Key{d.pauseKey()})
	if err != nil {
		return false, err
	}
	reading := &pauseReading{paused: records[0].Version != 0, at: start}
	d.pause.last.Store(reading)
	return reading.paused, nil
}

// sitOut spends a claim's wait, or a part of it, on a paused queue.
func (d *Driver) sitOut(ctx context.Context, claim adapters.Claim) {
	select {
	case <-time.After(min(claim.Wait, choreInterval, d.patience())):
	case <-claim.Interrupt:
	case <-ctx.Done():
	}
}
