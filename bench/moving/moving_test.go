// Package moving_test runs what docs/coming-from-asynq-or-river.md says of moving queued work. It is in
// this module because only that has the peers.
package moving_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

type email struct {
	To string `json:"to"`
}

func (email) Kind() string { return "send-email" }

// runs works the queue "mail" until so many tasks have run, and spells each as its address and its attempts.
func runs(t *testing.T, r *rig.Rig, n int) (all []string) {
	r.Start(slmq.Handle(slmq.Define[email]("send-email"), slmq.JobFunc[email](func(ctx context.Context, e email) error {
		return slmq.Current(ctx).SetResult([]byte(e.To))
	})), "mail")
	expect.Eventually(t, "the tasks have run", func() bool { return len(r.Outcomes()) >= n })
	for _, outcome := range r.Outcomes() {
		all = append(all, fmt.Sprintf("%s:%d", outcome.Result, outcome.MaxAttempts))
	}
	return all
}

func forward(push *slmq.Pusher) asynq.HandlerFunc {
	return func(ctx context.Context, task *asynq.Task) error {
		queue, _ := asynq.GetQueueName(ctx)
		_, err := push.Queue(queue).Push(ctx, task.Type(), task.Payload())
		return err
	}
}

func TestFromAsynq(t *testing.T) {
	redis := asynq.RedisClientOpt{Addr: testserver.Redis(t).Addr}
	client := asynq.NewClient(redis)
	defer client.Close()
	_, err := client.Enqueue(asynq.NewTask("send-email", []byte(`{"to":"ann"}`)), asynq.Queue("mail"))
	expect.NoError(t, err)

	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, queuemanager.Options{})
	server := asynq.NewServer(redis, asynq.Config{Queues: map[string]int{"mail": 1}, LogLevel: asynq.ErrorLevel})
	expect.NoError(t, server.Start(forward(r.Pusher())))
	defer server.Shutdown()
	expect.Equal(t, "the runs", runs(t, r, 1), []string{"ann:10"})
}

func TestFromRiver(t *testing.T) {
	url := testserver.PostgresURL(testserver.Postgres(t).Addr)
	pool, err := pgxpool.New(t.Context(), url)
	expect.NoError(t, err)
	defer pool.Close()
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), nil)
	expect.NoError(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	expect.NoError(t, err)
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{})
	expect.NoError(t, err)
	_, err = client.InsertMany(t.Context(), []river.InsertManyParams{
		{Args: email{"least"}, InsertOpts: &river.InsertOpts{Queue: "mail", Priority: 4, MaxAttempts: 3}},
		{Args: email{"tomorrow"}, InsertOpts: &river.InsertOpts{Queue: "mail", ScheduledAt: time.Now().Add(24 * time.Hour)}},
		{Args: email{"first"}, InsertOpts: &river.InsertOpts{Queue: "mail"}},
		{Args: email{"second"}, InsertOpts: &river.InsertOpts{Queue: "mail"}},
	})
	expect.NoError(t, err)

	config := queuemanager.Config{URL: url, Defaults: queuemanager.QueueConfig{Concurrency: 1}}
	r := rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{postgres.Adapter{}}})
	_, err = r.Migrate(t.Context())
	expect.NoError(t, err)
	page, err := os.ReadFile("../../docs/coming-from-asynq-or-river.md")
	expect.NoError(t, err)
	_, err = pool.Exec(t.Context(), string(regexp.MustCompile("(?s)```sql\n(.*?)```").FindSubmatch(page)[1]))
	expect.NoError(t, err)

	expect.Equal(t, "the runs", runs(t, r, 3), []string{"first:25", "second:25", "least:3"})
	stats, err := adapters.Inspect(r.Driver("mail")).Stats(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "the tasks that are not due", stats.Counts[adapters.Pending], 1)
}
