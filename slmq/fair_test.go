package slmq_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

// runKeys pushes a task for each letter, with that letter as its key and its payload. It then runs so many, one at a time.
func runKeys(t *testing.T, fair bool, letters string, runs int, job slmq.JobFunc[string]) {
	config := queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Concurrency: 1, Fair: &fair}}
	manager, err := queuemanager.New(config, queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}}})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, manager.Close()) })

	definition := slmq.Define[string]("job")
	var tasks []slmq.Task
	for _, key := range strings.Split(letters, "") {
		tasks = append(tasks, definition.Task(key, slmq.Key(key)))
	}
	_, err = manager.Pusher().Queue("q").PushTasks(t.Context(), tasks...)
	expect.NoError(t, err)
	worker, err := slmq.NewWorker(slmq.WorkerConfig{
		Pusher: manager.Pusher(), Queues: []string{"q"}, Jobs: []slmq.Handler{slmq.Handle(definition, job)},
		Strategies: []events.Strategy{strategies.MaxRuns(runs)},
	})
	expect.NoError(t, err)
	expect.NoError(t, worker.Run(t.Context()))
}

func TestAQuietKeyWaitsForOneTaskOfEachBusyKey(t *testing.T) {
	for fair, want := range map[bool]string{true: "abcab", false: "aaaaa"} {
		var ran string
		runKeys(t, fair, strings.Repeat("a", 200)+strings.Repeat("b", 200)+"c", 5, func(_ context.Context, key string) error {
			ran += key
			return nil
		})
		expect.Equal(t, "the keys that ran", ran, want)
	}
}

func TestAJobPausesItsKey(t *testing.T) {
	const retryAfter = time.Hour
	var ran string
	runKeys(t, true, "aaabbb", 4, func(ctx context.Context, key string) error {
		ran += key
		if key == "a" {
			if err := slmq.Current(ctx).PauseKey(ctx, retryAfter); err != nil {
				return err
			}
			return slmq.RetryAfter(retryAfter, errors.New("429 Too Many Requests"))
		}
		return nil
	})
	expect.Equal(t, "the keys that ran", ran, "abbb")

	var refusal error
	runKeys(t, false, "a", 1, func(ctx context.Context, _ string) error {
		refusal = slmq.Current(ctx).PauseKey(ctx, retryAfter)
		return nil
	})
	expect.ErrorIs(t, refusal, errors.ErrUnsupported)
}

func TestWhatDebounceRefuses(t *testing.T) {
	queue, stop := startExampleQueue(t.Context(), slmq.Handle(slmq.Define[int]("job"), slmq.JobFunc[int](nil)))
	defer stop()
	debounce, child := slmq.Debounce("key", time.Minute), slmq.NewTask("job", 1)
	for want, options := range map[string][]slmq.Option{
		"both debounced and unique":     {debounce, slmq.Unique("key")},
		"cannot be pushed in a tree":    {debounce, slmq.Children(child)},
		`child "job": unsupported`:      {slmq.Children(child.With(debounce))},
		"needs a debounce key":          {slmq.MaxDelay(time.Hour)},
		"is shorter than the delay":     {debounce, slmq.MaxDelay(time.Second)},
		"the debounce key is empty":     {slmq.Debounce("", time.Minute)},
		"the debounce key has 201 byte": {slmq.Debounce(strings.Repeat("k", 201), time.Minute)},
		"the group has 201 bytes":       {slmq.Group(strings.Repeat("g", 201))},
	} {
		expect.ErrorContains(t, queue.Check(child.With(options...)), want)
	}
}
