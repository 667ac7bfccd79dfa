package slmqtest

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/schedules"
)

// maxStops is at how many times one Advance stops for ticks, so that a long one stays quick.
const maxStops = 1000

// Schedules returns the scheduler to give to the code under test. [Harness.Advance] pushes its ticks.
func (h *Harness) Schedules() *schedules.Scheduler {
	h.t.Helper()
	scheduler, err := h.manager.Schedules()
	h.check(err)
	return scheduler.WithPusher(h.pusher)
}

// Advance moves the queues' clock on, so that delays and backoffs pass at once. On the way it pushes
// each tick of each schedule, configured or stored, and runs none. After 1,000 times with ticks it jumps
// to the end, where only a schedule's latest tick is made up.
func (h *Harness) Advance(d time.Duration) {
	h.t.Helper()
	scheduler := h.Schedules()
	for stops := 0; ; stops++ {
		next, err := scheduler.TickDue(context.Background())
		h.check(err)
		if d == 0 {
			return
		}
		step := d
		if !next.IsZero() && stops < maxStops {
			step = min(d, max(next.Sub(h.Now()), 0))
		}
		h.ahead.Add(int64(step))
		d -= step
	}
}
