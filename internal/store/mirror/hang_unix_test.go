//go:build unix

package mirror_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestAStoreThatHangsFailsNoPlainPushAndCancelsNoPlainJob(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	store := testserver.Redis(t)
	a := newApp(t, queuemanager.Config{URL: beanstalkURL(t), Store: "redis://" + store.Addr, Defaults: queuemanager.QueueConfig{Lease: lease}})
	started, end := make(chan context.Context, 2), make(chan struct{})
	a.work(map[string]slmq.JobFunc[int]{
		"quick": func(context.Context, int) error { return nil },
		"long": func(ctx context.Context, _ int) error {
			started <- ctx
			select {
			case <-end:
			case <-ctx.Done():
			}
			return ctx.Err()
		},
	}, "q")
	long := a.push("q", slmq.NewTask("long", 0))
	job := <-started

	store.Signal(syscall.SIGSTOP)
	unique := make(chan error, 1)
	go func() {
		_, err := a.manager.Pusher().Queue("q").PushTask(a.ctx, slmq.NewTask("quick", 0, slmq.Unique("key")))
		unique <- err
	}()
	var pushed []string
	for start := time.Now(); time.Since(start) < 2*lease; {
		pushed = append(pushed, a.push("q", slmq.NewTask("quick", 0)))
		if len(pushed) == 1 && len(unique) > 0 {
			t.Error("the plain push waited for the unique one to end")
		}
	}
	err := context.Cause(job)
	store.Signal(syscall.SIGCONT)
	expect.NoError(t, err)

	close(end)
	a.wait("q", long, nil)
	for _, id := range pushed {
		a.eventually("the task to run", func() bool {
			info, err := a.manager.Pusher().Queue("q").Status(a.ctx, id)
			return err == nil && info.Status == slmq.StatusFinished
		})
	}
	expect.Equal(t, "further runs of the long job", len(started), 0)
	if err := <-unique; err != nil && !errors.Is(err, slmq.ErrUnreachable) {
		t.Error(err)
	}
}
