package slmq_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestWaitEachGivesEveryOutcomeFromAShortHistory(t *testing.T) {
	t.Parallel()
	settings := queuemanager.QueueConfig{History: queuemanager.HistoryConfig{Count: 1}}
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Defaults: settings}, queuemanager.Options{})
	queue, ids, last := r.Pusher().Queue("q"), r.Push("q", 50), make(chan struct{})
	outcomes := make(chan map[string]error)
	go func() {
		got := map[string]error{}
		for task, err := range queue.WaitEach(t.Context(), append(ids, ids[2], "nobody")...) {
			if _, again := got[task.ID]; again {
				t.Errorf("task %s came twice", task.ID)
			}
			if got[task.ID] = err; len(got) == len(ids) {
				close(last) // all but the first task have been reported
			}
		}
		outcomes <- got
	}()
	expect.Eventually(t, "the wait has begun", func() bool {
		backend, _ := r.Resolve("q")
		task, _ := adapters.Inspect(backend.Driver).Find(t.Context(), ids[49])
		return task.Awaited
	})
	r.Start(rig.Job(func(_ context.Context, n int) error {
		if n == 0 {
			<-last
			return slmq.Bury(errors.New("no"))
		}
		return nil
	}), "q")

	got := <-outcomes
	want := map[string]error{}
	for _, id := range ids {
		want[id] = nil
	}
	want[ids[0]], want["nobody"] = slmq.ErrTaskFailed, slmq.ErrNotFound
	if !maps.EqualFunc(got, want, errors.Is) {
		t.Errorf("got %v", got)
	}
}

// agingDriver has tasks whose id says when they finish. It drops each ten
// seconds later, and takes a millisecond to find one.
type agingDriver struct {
	adapters.Driver
	adapters.Uninspectable
	began, outageEnd time.Time
	finds            int
}

func (d *agingDriver) Resolve(string) (*slmq.Backend, error) { return &slmq.Backend{Driver: d}, nil }
func (*agingDriver) Capabilities() adapters.Capabilities     { return adapters.Capabilities{Records: true} }

func (d *agingDriver) Find(_ context.Context, id string) (adapters.Task, error) {
	d.finds++
	time.Sleep(time.Millisecond)
	runTime, err := time.ParseDuration(id)
	task := adapters.Task{Message: adapters.Message{ID: id, Awaited: true}, Status: adapters.Running}
	switch age := time.Since(d.began) - runTime; {
	case time.Now().Before(d.outageEnd):
		return adapters.Task{}, adapters.ErrUnreachable
	case age > 10*time.Second:
		return adapters.Task{}, adapters.ErrNotFound
	case age >= 0:
		task.Status = adapters.Finished
	}
	return task, err
}

func TestWaitEachSeesTasksBeforeTheyAgeOutAndSparesTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := &agingDriver{began: time.Now(), outageEnd: time.Now().Add(5 * time.Second)}
		queue := slmq.NewPusher(slmq.PusherConfig{Queues: driver}).Queue("q")
		var ids []string
		for tenths := 1000; tenths > 0; tenths-- { // the first task is the last to end
			ids = append(ids, (time.Duration(tenths) * time.Second / 10).String())
		}
		finished := 0
		for task, err := range queue.WaitEach(t.Context(), ids...) {
			if finished++; err != nil {
				t.Fatalf("task %s: %v", task.ID, err)
			}
		}
		took, busy := time.Since(driver.began), time.Duration(driver.finds)*time.Millisecond
		if finished != 1000 || took > 101*time.Second || busy > took/3 {
			t.Errorf("%d finished in %v, of which the broker was busy for %v", finished, took, busy)
		}
	})
}

func TestWaitEachEndsWithItsContextOrItsLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := slmq.NewPusher(slmq.PusherConfig{Queues: &agingDriver{began: time.Now()}}).Queue("q")
		for range queue.WaitEach(t.Context(), "1h", "0s") {
			break
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var unfinished []string
		for task, err := range queue.WaitEach(ctx, "1h", "1s", "2h") {
			if errors.Is(err, context.DeadlineExceeded) {
				unfinished = append(unfinished, task.ID)
			}
		}
		if !slices.Equal(unfinished, []string{"1h", "2h"}) {
			t.Errorf("got %v", unfinished)
		}
	})
}
