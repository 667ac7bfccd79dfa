package postgres_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// app is an application with a Postgres database, at the URL of slmq's schema there.
type app struct {
	*rig.Rig
	t   *testing.T
	url string
}

// onOneServer runs subtests side by side, each with the URL of a schema of its own.
func onOneServer(t *testing.T, tests map[string]func(t *testing.T, url string)) {
	t.Parallel()
	server := testserver.Postgres(t, testserver.ManyConnections)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newURL(server))
		})
	}
}

// newApp returns an application whose queues are all in its database.
func newApp(t *testing.T, url string) *app { return newAppWith(t, url, queuemanager.Config{URL: url}) }

func newAppWith(t *testing.T, url string, config queuemanager.Config) *app {
	all := []adapters.Adapter{postgres.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
	return &app{rig.New(t, config, queuemanager.Options{Adapters: all}), t, url}
}

// begin starts a transaction on a connection of its own.
func (a *app) begin(options ...pgx.TxIsoLevel) pgx.Tx {
	a.t.Helper()
	tx, err := application(a.t, a.url).BeginTx(a.t.Context(), pgx.TxOptions{IsoLevel: append(options, "")[0]})
	expect.NoError(a.t, err)
	return tx
}

func (a *app) commit(tx pgx.Tx) {
	a.t.Helper()
	expect.NoError(a.t, tx.Commit(a.t.Context()))
}

// pushIn pushes a task of the job named "job" to the queue "mail".
func (a *app) pushIn(tx any, n int, options ...slmq.Option) (string, error) {
	return a.Pusher().InTx(postgres.Tx(tx)).Queue("mail").Push(a.t.Context(), "job", n, options...)
}

func (a *app) mustPushIn(tx any, n int, options ...slmq.Option) string {
	a.t.Helper()
	id, err := a.pushIn(tx, n, options...)
	expect.NoError(a.t, err)
	return id
}

func (a *app) task(id string) slmq.TaskInfo {
	a.t.Helper()
	task, err := a.Pusher().Queue("mail").Status(a.t.Context(), id)
	expect.NoError(a.t, err)
	return task
}

func (a *app) lacks(id string) {
	a.t.Helper()
	_, err := a.Pusher().Queue("mail").Status(a.t.Context(), id)
	expect.ErrorIs(a.t, err, slmq.ErrNotFound)
}

func (a *app) awaitStatus(id string, status slmq.Status) {
	a.t.Helper()
	expect.Eventually(a.t, "task "+id+" to be "+string(status), func() bool {
		task, _ := a.Pusher().Queue("mail").Status(a.t.Context(), id)
		return task.Status == status
	})
}

// work starts a worker on "mail", and returns the payloads that it runs.
func (a *app) work() <-chan int {
	ran := make(chan int, 10_000)
	a.Start(rig.Job(func(_ context.Context, n int) error {
		ran <- n
		return nil
	}), "mail")
	return ran
}

func (a *app) counts() adapters.Counts {
	a.t.Helper()
	stats, err := adapters.Inspect(a.Driver("mail")).Stats(a.t.Context())
	expect.NoError(a.t, err)
	return stats.Counts
}

// receive waits for as long as expect.Eventually does.
func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	expect.Eventually(t, "a value on a channel", func() bool {
		select {
		case value = <-from:
			return true
		default:
			return false
		}
	})
	return value
}

// ask returns the one value of a query.
func ask[T any](t testing.TB, conn interface {
	QueryRow(context.Context, string, ...any) pgx.Row
}, query string, args ...any,
) (value T) {
	t.Helper()
	expect.NoError(t, conn.QueryRow(t.Context(), query, args...).Scan(&value))
	return value
}
