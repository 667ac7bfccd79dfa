package slmqtest_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/slmqtest"
)

var digest = slmq.Define[string]("digest")

func newDigest() slmq.JobFunc[string] { return func(context.Context, string) error { return nil } }

// leaveMidnight moves the clock to 00:30, so that the real time that a test takes passes no tick.
func leaveMidnight(h *slmqtest.Harness) {
	h.Advance(h.Now().Truncate(24 * time.Hour).Add(24*time.Hour + 30*time.Minute).Sub(h.Now()))
}

func TestAWeekHasSevenDigests(t *testing.T) {
	h := slmqtest.New(t, slmq.Handle(digest, newDigest()))
	leaveMidnight(h)

	daily := schedules.Schedule{Name: "digest", Cron: "0 7 * * *", Queue: "mail", Task: digest.Task("ann")}
	if err := h.Schedules().Put(t.Context(), daily); err != nil {
		t.Fatal(err)
	}
	h.Advance(7 * 24 * time.Hour)
	if ran := h.Drain(); len(ran) != 7 {
		t.Fatalf("got %d digests, want 7", len(ran))
	}
}

func TestAdvanceTicksEveryKindOfSchedule(t *testing.T) {
	var scheduler *schedules.Scheduler
	h := slmqtest.App(t,
		slmqfx.Module,
		slmqfx.Job(digest, newDigest),
		slmqfx.Config(queuemanager.Config{Schedules: map[string]queuemanager.ScheduleConfig{
			"file":     {Cron: "0 1,2 * * *", Queue: "a", Job: "digest", Payload: "file"},
			"skipping": {Cron: "0 1,2 * * *", Queue: "a", Job: "digest", Payload: "skipping", Overlap: schedules.OverlapSkip},
		}}),
		slmqfx.Schedule(schedules.Schedule{Name: "code", Cron: "0 3 * * *", Queue: "b", Task: digest.Task("code")}),
		fx.Populate(&scheduler),
	)
	leaveMidnight(h)
	h.Drain()
	before := len(slmqtest.Pushed(h, digest))

	stored := schedules.Schedule{Name: "stored", Cron: "15 1,4 * * *", Queue: "c", Task: digest.Task("stored")}
	expect.NoError(t, scheduler.Put(t.Context(), stored))
	_, err := scheduler.Run(t.Context(), "code")
	expect.NoError(t, err)
	h.Advance(4 * time.Hour)
	var pushed []string
	for _, push := range slmqtest.Pushed(h, digest)[before:] {
		pushed = append(pushed, push.Payload)
	}
	expect.Equal(t, "the pushes", pushed, []string{"code", "file", "skipping", "stored", "file", "code", "stored"})
	expect.Equal(t, "the runs", len(h.Drain()), len(pushed))
}

func TestALongAdvanceJumpsToTheLatestTick(t *testing.T) {
	h := slmqtest.New(t)
	leaveMidnight(h)
	hourly := schedules.Schedule{Name: "hourly", Every: time.Hour, Queue: "q", Task: digest.Task("ann")}
	expect.NoError(t, h.Schedules().Put(t.Context(), hourly))
	h.Advance(10 * 365 * 24 * time.Hour)
	pushed := slmqtest.Pushed(h, digest)
	expect.Equal(t, "the pushes", len(pushed), 1001)
	expect.Equal(t, "the last tick", pushed[1000].Metadata["slmq.tick"], h.Now().Truncate(time.Hour).UTC().Format(time.RFC3339))
}
