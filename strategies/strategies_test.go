package strategies_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

func with(t *testing.T, config queuemanager.Config, on ...events.Strategy) *rig.Rig {
	return rig.New(t, config, queuemanager.Options{Strategies: on})
}

func succeed(context.Context, int) error { return nil }

func assertReported(t *testing.T, r *rig.Rig, text string) {
	t.Helper()
	if report := strings.Join(r.Report(), "\n"); !strings.Contains(report, text) {
		t.Errorf("no %q in:\n%s", text, report)
	}
}

func TestMaxRunsIsExact(t *testing.T) {
	for _, limit := range []int{1, 7, 33, 100} {
		synctest.Test(t, func(t *testing.T) {
			r := with(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: 16, Prefetch: new(8)}}, strategies.MaxRuns(limit))
			queues, left := []string{"a", "b", "c"}, 0
			for _, queue := range queues {
				r.Push(queue, 60)
			}
			expect.NoError(t, r.Start(rig.Job(succeed), queues...).Wait())
			for _, queue := range queues {
				reply, err := r.Driver(queue).Exchange(t.Context(), nil, adapters.Claim{Max: 100, Lease: time.Second})
				expect.NoError(t, err)
				left += len(slices.DeleteFunc(reply.Deliveries, func(d *adapters.Delivery) bool { return d.Tally != adapters.Tally{} }))
			}
			if ran := len(r.Outcomes()); ran != limit || left != 180-limit {
				t.Errorf("limit %d: %d ran and %d are left untouched", limit, ran, left)
			}
		})
	}
}

func TestLifetimeLetsTheRunningJobFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := with(t, queuemanager.Config{}, strategies.Lifetime(time.Minute)), time.Now()
		r.Push("q", 1)
		r.Push("q", 1, slmq.Delay(61*time.Second))
		expect.NoError(t, r.Start(rig.Job(func(context.Context, int) error { time.Sleep(5 * time.Minute); return nil }), "q").Wait())
		if runs := r.Outcomes(); len(runs) != 1 || runs[0].Err != nil || time.Since(start) != 5*time.Minute {
			t.Errorf("%d runs in %v", len(runs), time.Since(start))
		}
		assertReported(t, r, "maximum time of 1m0s")
	})
}

func TestMaxPollingFrequencySpacesFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := with(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: 1}}, strategies.MaxPollingFrequency(0.5))
		r.Push("q", 100)
		r.Start(rig.Job(succeed), "q")
		time.Sleep(19 * time.Second)
		if ran := len(r.Outcomes()); ran != 10 {
			t.Errorf("%d ran", ran)
		}
	})
}

func TestUntilEmptyWaitsForOtherWorkersAndQueues(t *testing.T) {
	t.Parallel()
	r := with(t, queuemanager.Config{URL: rig.SQLite(t)}, strategies.UntilEmpty(), strategies.Report())
	r.Push("b", 1)
	// Another worker takes this task, and dies.
	_, err := r.Driver("b").Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Second})
	expect.NoError(t, err)
	r.Push("a", 1, slmq.Delay(time.Hour))

	expect.NoError(t, r.Start(rig.Job(func(ctx context.Context, n int) error {
		if n == 5 {
			return slmq.Bury(errors.New("the end"))
		}
		_, err := r.Pusher().Queue([]string{"a", "b"}[n%2]).Push(ctx, "job", n+1)
		return err
	}), "a", "b").Wait())
	assertReported(t, r, "5 succeeded, 0 retried, 1 buried")
	assertReported(t, r, "1 pending and 1 failed")
	if logged := r.Logs.FilterMessage("task buried").FilterFieldKey("error").Len(); logged != 1 {
		t.Errorf("logs: %v", r.Logs.All())
	}
}

func TestUntilEmptyOnABrokerThatCannotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := with(t, queuemanager.Config{}, strategies.UntilEmpty())
		r.Push("q", 35)
		expect.NoError(t, r.Start(rig.Job(func(context.Context, int) error { time.Sleep(time.Minute); return nil }), "q").Wait())
		if ran := len(r.Outcomes()); ran != 35 {
			t.Errorf("%d ran", ran)
		}
	})
}

func TestFileWatch(t *testing.T) {
	for name, change := range map[string]func(dir string) error{
		"old.go": func(dir string) error { return os.WriteFile(filepath.Join(dir, "old.go"), []byte("longer"), 0o600) },
		"new.go": func(dir string) error { return os.WriteFile(filepath.Join(dir, "new.go"), nil, 0o600) },
		"sub":    os.RemoveAll,
	} {
		synctest.Test(t, func(t *testing.T) {
			root := t.TempDir()
			dir := filepath.Join(root, "sub")
			expect.NoError(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "old.go"), nil, 0o600)))
			r := with(t, queuemanager.Config{}, strategies.FileWatch(filepath.Join(root, "**", "*.go")))
			r.Start(rig.Job(succeed), "q")
			expect.NoError(t, os.WriteFile(filepath.Join(dir, "other.txt"), nil, 0o600))
			if time.Sleep(time.Minute); r.Report() != nil {
				t.Fatalf("stopped for %q", r.Report())
			}
			expect.NoError(t, change(dir))
			time.Sleep(time.Second)
			assertReported(t, r, name)
		})
	}
}

func TestMaxMemoryStopsAnIdleWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := with(t, queuemanager.Config{}, strategies.MaxMemory(400<<20))
		r.Start(rig.Job(succeed), "q")
		if time.Sleep(time.Second); r.Report() != nil {
			t.Fatalf("stopped for %q", r.Report())
		}
		defer debug.FreeOSMemory()
		ballast := make([]byte, 400<<20)
		for i := 0; i < len(ballast); i += 4096 {
			ballast[i] = 1
		}
		time.Sleep(time.Second)
		assertReported(t, r, "over the limit of 400 MiB")
		runtime.KeepAlive(ballast)
	})
}
