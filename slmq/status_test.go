package slmq_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestStatusFollowsATask(t *testing.T) {
	t.Parallel()
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, queuemanager.Options{})
	queue, ids, proceed := r.Pusher().Queue("q"), r.Push("q", 2), make(chan struct{})
	if task, err := queue.Status(t.Context(), ids[0]); err != nil || task.Status != slmq.StatusWaiting {
		t.Fatalf("got %v, %v", task.Status, err)
	}
	r.Start(rig.Job(func(ctx context.Context, n int) error {
		run := slmq.Current(ctx)
		if n == 1 {
			return slmq.Bury(run.SetResult(make([]byte, 64<<10+1)))
		}
		err := run.SetProgress(0.25)
		<-proceed
		return errors.Join(err, run.SetResult(map[string]int{"pages": 3}))
	}), "q")
	expect.Eventually(t, "the progress shows", func() bool {
		task, err := queue.Status(t.Context(), ids[0])
		return err == nil && task.Status == slmq.StatusRunning && task.Progress == 0.25
	})
	close(proceed)

	if task, err := queue.Wait(t.Context(), ids[0]); err != nil || string(task.Result) != `{"pages":3}` || task.Progress != 1 {
		t.Errorf("got %+v, %v", task, err)
	}
	if task, err := queue.Wait(t.Context(), ids[1]); !errors.Is(err, slmq.ErrTaskFailed) || !strings.Contains(task.Error, "limit is 65536") {
		t.Errorf("got %+v, %v", task, err)
	}
	if _, err := queue.Wait(t.Context(), "nobody"); !errors.Is(err, slmq.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
