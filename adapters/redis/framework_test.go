package redis_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestAUniqueTreeSpansTheQueuesOfACluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	manager, err := queuemanager.New(queuemanager.Config{URL: clusterURL(nodes)}, queuemanager.Options{Adapters: []adapters.Adapter{redis.Adapter{}}})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, manager.Close()) })
	ctx, videos := within(t, testTimeout), manager.Pusher().Queue("videos")

	step := slmq.Define[string]("step", slmq.Backoff(time.Millisecond))
	tree := step.Task("download", slmq.Unique("{video}:1"),
		slmq.Children(
			step.Task("encode", slmq.InQueue("{gpu}"), slmq.Children(step.Task("upload", slmq.InQueue("net:out")))),
			step.Task("poster"),
		),
		slmq.OnFinished(step.Task("announce", slmq.InQueue("mail"))))
	id, err := videos.PushTask(ctx, tree)
	expect.NoError(t, err)
	holder, err := videos.PushTask(ctx, tree)
	expect.Equal(t, "the second push is a duplicate", errors.Is(err, slmq.ErrDuplicate), true)
	expect.Equal(t, "holder of the key", holder, id)

	var mu sync.Mutex
	var ran []string
	announced := make(chan []string, 1)
	job := slmq.JobFunc[string](func(_ context.Context, name string) error {
		mu.Lock()
		defer mu.Unlock()
		again := slices.Contains(ran, name)
		switch ran = append(ran, name); {
		case name == "encode" && !again:
			return errors.New("the first try fails")
		case name == "announce" && !again:
			announced <- slices.Sorted(slices.Values(ran))
		}
		return nil
	})
	worker, err := manager.Worker([]slmq.Handler{slmq.Handle(step, job)}, "videos", "{gpu}", "net:out", "mail")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(ctx))
	defer func() { expect.NoError(t, worker.Shutdown(ctx)) }()

	root, err := videos.Wait(ctx, id)
	expect.NoError(t, err)
	expect.Equal(t, "status", root.Status, adapters.Finished)
	select {
	case ran := <-announced:
		expect.Equal(t, "steps", fmt.Sprint(ran), "[announce download encode encode poster upload]")
	case <-ctx.Done():
		t.Fatal("the follow-up never ran")
	}
	expect.NoError(t, second(videos.PushTask(ctx, step.Task("again", slmq.Unique("{video}:1")))))

	for _, node := range nodes {
		expect.Equal(t, "the node is unused", node.RedisCLI("dbsize") == "0", false)
	}
}
