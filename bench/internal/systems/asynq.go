package systems

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// asynqSystem has no bulk call and no prefetch.
type asynqSystem struct {
	load.Spec
	redis *redis.Client
}

func openAsynq(spec load.Spec) load.System {
	// No goroutine has to wait for a connection.
	return asynqSystem{spec, redis.NewClient(&redis.Options{Addr: spec.Address, PoolSize: spec.Concurrency + 10})}
}

func (s asynqSystem) Producer() (load.Push, error) {
	client := asynq.NewClientFromRedisClient(s.redis)
	var options []asynq.Option
	if s.Unique {
		options = append(options, asynq.Unique(time.Hour)) // by the payload, which has the letter's id
	}
	if s.Keep {
		options = append(options, asynq.Retention(24*time.Hour))
	}
	return func(ctx context.Context, letters []load.Letter) error {
		payload, err := json.Marshal(letters[0])
		if err == nil {
			_, err = client.EnqueueContext(ctx, asynq.NewTask(Job, payload), options...)
		}
		return err
	}, nil
}

func (s asynqSystem) Start(_ context.Context, job func(load.Letter) error) (func() error, error) {
	server := asynq.NewServerFromRedisClient(s.redis, asynq.Config{
		Concurrency:       s.Concurrency,
		TaskCheckInterval: 10 * time.Millisecond,
		LogLevel:          asynq.ErrorLevel,
	})
	err := server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		return decodeAndRun(task.Payload(), job)
	}))
	return func() error { server.Shutdown(); return nil }, err
}

const asynqKeys = "asynq:{" + Queue + "}:"

func (s asynqSystem) CountFinished(ctx context.Context) (int, error) {
	count, err := s.redis.ZCard(ctx, asynqKeys+"completed").Result()
	return int(count), err
}

// Count reads the lists itself: asynq's inspector also samples their memory,
// which would add to the timed span.
func (s asynqSystem) Count(ctx context.Context) (load.Counts, error) {
	pipe := s.redis.TxPipeline()
	pending, active := pipe.LLen(ctx, asynqKeys+"pending"), pipe.LLen(ctx, asynqKeys+"active")
	_, err := pipe.Exec(ctx)
	return load.Counts{Queued: int(pending.Val()), Running: int(active.Val())}, err
}
