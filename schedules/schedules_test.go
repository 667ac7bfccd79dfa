package schedules_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func TestWorkersShareASchedulesTicksAndMakeUpOne(t *testing.T) {
	var (
		clock atomic.Int64
		mu    sync.Mutex
		ticks []time.Time
	)
	midnight, url := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC), rig.SQLite(t)
	// Each phase starts three workers at that time, and stops them when the schedule is up to date.
	phase := func(now, last time.Duration) {
		t.Helper()
		clock.Store(int64(time.Until(midnight.Add(now))))
		var r *rig.Rig
		for range 3 {
			r = rig.New(t, queuemanager.Config{URL: url}, queuemanager.Options{
				Adapters:  []adapters.Adapter{sqlite.Adapter{Clock: func() time.Time { return time.Now().Add(time.Duration(clock.Load())) }}},
				Schedules: []schedules.Schedule{{Name: "hourly", Cron: "@hourly", Queue: "q", Task: slmq.NewTask("job", 1)}},
			})
			worker := r.Start(rig.Job(func(ctx context.Context, _ int) error {
				mu.Lock()
				defer mu.Unlock()
				tick, _ := schedules.Tick(ctx)
				ticks = append(ticks, tick)
				return nil
			}), "q")
			defer func() { expect.NoError(t, worker.Shutdown(t.Context())) }()
		}
		scheduler, err := r.Schedules()
		expect.NoError(t, err)
		var state schedules.State
		expect.Eventually(t, "the tick is recorded", func() bool {
			states, err := scheduler.States(t.Context())
			expect.NoError(t, err)
			state = states[0]
			return state.Last.Equal(midnight.Add(last))
		})
		_, err = r.Pusher().Queue("q").Wait(t.Context(), state.TaskID)
		if err != nil || !state.Next.Equal(state.Last.Add(time.Hour)) {
			t.Fatalf("the next tick is %v; %v", state.Next, err)
		}
	}

	phase(time.Hour-3*time.Second, time.Hour)
	phase(9*time.Hour+30*time.Minute, 9*time.Hour)
	phase(9*time.Hour+40*time.Minute, 9*time.Hour)
	if want := []time.Time{midnight.Add(time.Hour), midnight.Add(9 * time.Hour)}; !slices.EqualFunc(ticks, want, time.Time.Equal) {
		t.Errorf("ticks %v, want %v", ticks, want)
	}
}
