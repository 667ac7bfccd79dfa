package systems

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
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
	return func(ctx context.Context, letters []load.Letter) error {
		payload, err := json.Marshal(letters[0])
		if err == nil {
			_, err = client.EnqueueContext(ctx, asynq.NewTask(Job, payload), s.options(letters[0])...)
		}
		return err
	}, nil
}

func (s asynqSystem) options(letter load.Letter) []asynq.Option {
	switch {
	case s.Unique:
		return []asynq.Option{asynq.Unique(time.Hour)} // by the payload, which has the letter's id
	case s.Keep:
		return []asynq.Option{asynq.Retention(24 * time.Hour)}
	case s.Delayed:
		return []asynq.Option{asynq.ProcessIn(letter.Delay())}
	case s.BatchJob > 0: // a group gives only one batch a second
		return []asynq.Option{asynq.Group(strconv.Itoa(letter.ID / s.BatchJob))}
	}
	return nil
}

func (s asynqSystem) Start(_ context.Context, job func(load.Letter) error) (func() error, error) {
	config := asynq.Config{Concurrency: s.Concurrency, TaskCheckInterval: 10 * time.Millisecond, LogLevel: asynq.ErrorLevel}
	if s.Delayed || s.Failing {
		config.DelayedTaskCheckInterval = 10 * time.Millisecond
		config.RetryDelayFunc = func(int, error, *asynq.Task) time.Duration { return time.Millisecond }
	}
	handler := func(_ context.Context, task *asynq.Task) error { return decodeAndRun(task.Payload(), job) }
	if s.BatchJob > 0 {
		config.GroupGracePeriod, config.GroupMaxSize = asynqGrace, s.BatchJob
		config.GroupAggregator = asynq.GroupAggregatorFunc(joinLines)
		handler = func(_ context.Context, task *asynq.Task) (err error) {
			for payload := range bytes.Lines(task.Payload()) {
				err = errors.Join(err, decodeAndRun(payload, job))
			}
			return err
		}
	}
	server := asynq.NewServerFromRedisClient(s.redis, config)
	err := cmp.Or(server.Start(asynq.HandlerFunc(handler)), s.startScheduler())
	return func() error { server.Shutdown(); return nil }, err
}

// asynqGrace is the shortest that asynq allows. It first looks at its groups that long after its start.
const asynqGrace = time.Second

// Lag implements [load.Lagger].
func (s asynqSystem) Lag() time.Duration {
	if s.BatchJob > 0 {
		return asynqGrace
	}
	return 0
}

func joinLines(_ string, tasks []*asynq.Task) *asynq.Task {
	var lines []byte
	for _, task := range tasks {
		lines = append(append(lines, task.Payload()...), '\n')
	}
	return asynq.NewTask(Job, lines)
}

// startScheduler gives each task a schedule, if the load has a tick. asynq's expressions have no seconds,
// so it is an interval, which counts from the whole second in which the scheduler starts.
func (s asynqSystem) startScheduler() error {
	if s.Tick.IsZero() {
		return nil
	}
	const interval = 3 * time.Second
	scheduler := asynq.NewSchedulerFromRedisClient(s.redis, &asynq.SchedulerOpts{LogLevel: asynq.ErrorLevel})
	letter := s.Letters()
	for id := range s.Tasks {
		payload, err := json.Marshal(letter(id))
		if err == nil {
			_, err = scheduler.Register("@every "+interval.String(), asynq.NewTask(Job, payload))
		}
		if err != nil {
			return err
		}
	}
	wait := time.Until(s.Tick.Add(-interval))
	if wait < 0 {
		return load.ErrMissedTick
	}
	time.Sleep(wait)
	return scheduler.Start()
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
	active := pipe.LLen(ctx, asynqKeys+"active")
	queued := []*redis.IntCmd{pipe.LLen(ctx, asynqKeys+"pending"), pipe.ZCard(ctx, asynqKeys+"scheduled")}
	for first := 0; s.BatchJob > 0 && !s.Work && first < s.Tasks; first += s.BatchJob {
		queued = append(queued, pipe.ZCard(ctx, asynqKeys+"g:"+strconv.Itoa(first/s.BatchJob)))
	}
	_, err := pipe.Exec(ctx)
	counts := load.Counts{Running: int(active.Val())}
	for _, count := range queued {
		counts.Queued += int(count.Val())
	}
	return counts, err
}
