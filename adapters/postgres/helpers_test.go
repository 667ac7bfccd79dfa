package postgres_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// newURL returns the URL of a schema that does not exist yet.
func newURL(server *testserver.Server) string {
	return testserver.PostgresURL(server.Addr) + "&schema=s" + strings.ToLower(rand.Text())
}

func connect(t testing.TB, url string) adapters.Broker {
	t.Helper()
	broker, err := postgres.Adapter{}.Connect(url, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { _ = broker.Close() })
	return broker
}

// application connects as an application would, to the database of a URL from newURL.
func application(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), databaseOf(url))
	expect.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func databaseOf(url string) string {
	database, _, _ := strings.Cut(url, "&schema=")
	return database
}

func schemaOf(url string) string {
	_, schema, _ := strings.Cut(url, "&schema=")
	return schema
}

// execute runs a statement on slmq's own tables.
func execute(t testing.TB, url, statement string, args ...any) {
	t.Helper()
	expect.NoError(t, pgx.BeginFunc(t.Context(), application(t, url), func(tx pgx.Tx) error {
		if _, err := tx.Exec(t.Context(), "SET LOCAL search_path = "+schemaOf(url)); err != nil {
			return err
		}
		_, err := tx.Exec(t.Context(), statement, append([]any{pgx.QueryExecModeExec}, args...)...)
		return err
	}))
}

type queue struct {
	adapters.Driver
	adapters.Inspector
	t testing.TB
}

func open(t testing.TB, broker adapters.Broker, name string) queue {
	t.Helper()
	driver, err := broker.Open(adapters.QueueSpec{Name: name, History: adapters.History{Age: time.Hour, Count: 10_000}})
	expect.NoError(t, err)
	return queue{driver, adapters.Inspect(driver), t}
}

func message(id string) adapters.Message {
	return adapters.Message{ID: id, Job: "job", Profile: adapters.DefaultProfile, Payload: []byte("{}")}
}

func (q queue) send(messages ...adapters.Message) {
	q.t.Helper()
	expect.NoError(q.t, batch.First(q.Send(q.t.Context(), messages)))
}

func (q queue) checkWithin(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(q.t.Context(), timeout)
	defer cancel()
	_, err := q.Check(ctx)
	return err
}
