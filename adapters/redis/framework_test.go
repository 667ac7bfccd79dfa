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
	"github.com/slmq/go-slmq/internal/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestAUniqueTreeSpansTheQueuesOfACluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	manager, err := queuemanager.New(queuemanager.Config{URL: clusterURL(nodes)}, queuemanager.Options{Adapters: []adapters.Adapter{redis.Adapter{}}})
	must(t, err)
	t.Cleanup(func() { must(t, manager.Close()) })
	ctx, videos := within(t, patience), manager.Pusher().Queue("videos")

	step := slmq.Define[string]("step", slmq.Backoff(time.Millisecond))
	tree := step.Task("download", slmq.Unique("{video}:1"),
		slmq.Children(
			step.Task("encode", slmq.InQueue("{gpu}"), slmq.Children(step.Task("upload", slmq.InQueue("net:out")))),
			step.Task("poster"),
		),
		slmq.OnFinished(step.Task("announce", slmq.InQueue("mail"))))
	id, err := videos.PushTask(ctx, tree)
	must(t, err)
	holder, err := videos.PushTask(ctx, tree)
	equal(t, "the second push is a duplicate", errors.Is(err, slmq.ErrDuplicate), true)
	equal(t, "holder of the key", holder, id)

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
	must(t, err)
	must(t, worker.Start(ctx))
	defer func() { must(t, worker.Shutdown(ctx)) }()

	root, err := videos.Wait(ctx, id)
	must(t, err)
	equal(t, "status", root.Status, adapters.Finished)
	select {
	case ran := <-announced:
		equal(t, "steps", fmt.Sprint(ran), "[announce download encode encode poster upload]")
	case <-ctx.Done():
		t.Fatal("the follow-up never ran")
	}
	must(t, second(videos.PushTask(ctx, step.Task("again", slmq.Unique("{video}:1")))))

	for _, node := range nodes {
		equal(t, "the node is unused", node.RedisCLI("dbsize") == "0", false)
	}
}
