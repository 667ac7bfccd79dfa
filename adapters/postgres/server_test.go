package postgres_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmq"
)

// pushSoon pushes once the server takes it. A task may arrive twice, so the caller looks only for its payload.
func (a *app) pushSoon(n int) {
	a.t.Helper()
	expect.Eventually(a.t, "a push", func() bool {
		_, err := a.Pusher().Queue("mail").Push(a.t.Context(), "job", n)
		if err != nil {
			expect.ErrorIs(a.t, err, slmq.ErrUnreachable)
		}
		return err == nil
	})
}

func awaitPayload(t *testing.T, ran <-chan int, want int) {
	t.Helper()
	for receive(t, ran) != want {
		continue
	}
}

func TestWorkerFollowsARestart(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	a := newApp(t, newURL(server))
	ran := a.work()
	a.pushSoon(1)
	awaitPayload(t, ran, 1)

	server.Kill()
	expect.Eventually(t, "a push that surely sent nothing", func() bool {
		_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 0)
		expect.ErrorIs(t, err, slmq.ErrUnreachable)
		return errors.Is(err, adapters.ErrNotSent)
	})
	server.Restart()
	newApp(t, a.url).Push("mail", 3)
	awaitPayload(t, ran, 2)
}

func TestWorkerFollowsAFailover(t *testing.T) {
	t.Parallel()
	primary := testserver.Postgres(t)
	standby := testserver.PostgresStandby(t, primary)
	url := newURL(primary)
	onStandby := strings.Replace(url, primary.Addr, standby.Addr, 1)
	a := newApp(t, strings.Replace(url, primary.Addr, standby.Addr+","+primary.Addr, 1))
	ran := a.work()
	a.pushSoon(1)
	awaitPayload(t, ran, 1)

	// A URL that names only the standby is an outage, which a promotion ends.
	expect.Eventually(t, "a refusal that names the primary", func() bool {
		err := trySend(t, onStandby)
		return errors.Is(err, adapters.ErrNotSent) && strings.Contains(err.Error(), "the URL must lead to the primary")
	})

	// The old primary stays up, and keeps its connections.
	ask[bool](t, application(t, onStandby), "SELECT pg_promote()")
	run(t, url, "ALTER SYSTEM SET default_transaction_read_only = on")
	run(t, url, "SELECT pg_reload_conf()")
	expect.Eventually(t, "the old primary to refuse writes", func() bool { return trySend(t, url) != nil })
	a.pushSoon(2)
	awaitPayload(t, ran, 2)

	primary.Kill()
	newApp(t, onStandby).Push("mail", 4)
	awaitPayload(t, ran, 3)
}

func TestWorkerFollowsAFailoverWhileIdle(t *testing.T) {
	t.Parallel()
	primary := testserver.Postgres(t)
	url := newURL(primary)
	expect.NoError(t, trySend(t, url))
	standby := testserver.PostgresStandby(t, primary)
	onStandby := strings.Replace(url, primary.Addr, standby.Addr, 1)
	a := newApp(t, strings.Replace(url, primary.Addr, primary.Addr+","+standby.Addr, 1))
	ran := make(chan int, 10)
	a.Start(rig.Job(func(_ context.Context, n int) error {
		ran <- n
		return nil
	}), "idle")

	run(t, url, "ALTER SYSTEM SET default_transaction_read_only = on")
	run(t, url, "SELECT pg_reload_conf()")
	ask[bool](t, application(t, onStandby), "SELECT pg_promote()")
	newApp(t, onStandby).Push("idle", 2)
	awaitPayload(t, ran, 1)
}

func TestTransactionsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	url := strings.Replace(newURL(testserver.PgBouncer(t, testserver.Postgres(t), 3)), "&schema=", "&default_query_exec_mode=exec&schema=", 1)
	a := newApp(t, url)
	a.Start(rig.Job(func(ctx context.Context, _ int) error {
		return pgx.BeginFunc(ctx, application(t, url), func(tx pgx.Tx) error { return slmq.Current(ctx).Complete(ctx, postgres.Tx(tx)) })
	}), "mail")
	tx := a.begin()
	id := a.mustPushIn(tx, 1, slmq.Children(slmq.NewTask("job", 2)))
	a.commit(tx)
	a.awaitStatus(id, slmq.StatusFinished)

	err := trySend(t, strings.Replace(url, "/postgres?", "/missing?", 1))
	expect.ErrorContains(t, err, "/missing?")
	expect.Equal(t, "it may pass", errors.Is(err, adapters.ErrUnreachable), false)
}

func TestManyQueuesShareFewConnections(t *testing.T) {
	t.Parallel()
	a := newApp(t, newURL(testserver.Postgres(t)))
	var queues []string
	for i := range 40 {
		queues = append(queues, "q"+strconv.Itoa(i))
	}
	a.Start(rig.Job(func(context.Context, int) error { return nil }), queues...)
	for _, queue := range queues {
		a.Push(queue, 5)
	}
	expect.Eventually(t, "all to run", func() bool { return len(a.Outcomes()) == 200 })
	connections := ask[int](t, application(t, a.url), "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'slmq'")
	expect.Equal(t, "no more than five connections", connections > 0 && connections <= 5, true)
}

func TestCheckWarnsOfRiskySettings(t *testing.T) {
	t.Parallel()
	report, err := open(t, connect(t, newURL(testserver.Postgres(t, "fsync=off", "autovacuum=off"))), "mail").Check(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "warnings", len(report.Warnings), 2)
	expect.ErrorContains(t, errors.New(report.Warnings[0]), `"fsync" off`)
}

func TestRefusalsOfTheServerDoNotPass(t *testing.T) {
	t.Parallel()
	url := newURL(testserver.Postgres(t))
	for want, mistaken := range map[string]string{
		`database "missing" does not exist`: strings.Replace(url, "/postgres?", "/missing?", 1),
		`role "nobody" does not exist`:      strings.Replace(url, "postgres@", "nobody@", 1),
		`unrecognized configuration`:        url + "&shema=x",
		`change "sslmode"`:                  strings.Replace(url, "sslmode=disable", "sslmode=require", 1),
	} {
		err := trySend(t, mistaken)
		expect.ErrorContains(t, err, want)
		expect.Equal(t, "whether this may pass: "+want, errors.Is(err, adapters.ErrUnreachable), false)
	}
}

func TestTakesLibpqOptionsAndRefusesAnotherEncoding(t *testing.T) {
	t.Parallel()
	url := newURL(testserver.Postgres(t))
	expect.NoError(t, trySend(t, url+"&keepalives=1&keepalives_idle=30&gssencmode=disable&fallback_application_name=x"))
	run(t, url, "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
	expect.ErrorContains(t, trySend(t, strings.Replace(url, "/postgres?", "/latin?", 1)), "needs a database with the encoding UTF8")
}

func TestOneBadTaskSpoilsNoBatch(t *testing.T) {
	t.Parallel()
	q := open(t, connect(t, newURL(testserver.Postgres(t))), "mail")
	errs := q.Send(t.Context(), []adapters.Message{message("a\x00"), message("b"), message("\xff"), message(strings.Repeat("c", 3000))})
	for i, err := range errs {
		expect.Equal(t, "whether it failed", err != nil, i != 1)
	}
	_, err := q.Find(t.Context(), "a\x00")
	expect.ErrorIs(t, err, adapters.ErrNotFound)
	expect.ErrorIs(t, q.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{"\xff"})[0], adapters.ErrNotFound)
}
