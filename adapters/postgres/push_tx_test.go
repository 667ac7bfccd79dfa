package postgres_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestPushInTx(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"WithPgx":                    func(t *testing.T, url string) { existsExactlyIfCommitted(t, url, beginWithPgx("")) },
		"WithPgxInSimpleProtocol":    func(t *testing.T, url string) { existsExactlyIfCommitted(t, url, beginWithPgx("simple_protocol")) },
		"WithDatabaseSQL":            func(t *testing.T, url string) { existsExactlyIfCommitted(t, url, beginWithSQL("pgx")) },
		"WithLibPQ":                  func(t *testing.T, url string) { existsExactlyIfCommitted(t, url, beginWithSQL("postgres")) },
		"UndoneBySavepoint":          isUndoneBySavepoint,
		"SurvivesRefusals":           survivesRefusals,
		"HoldsUpNobody":              holdsUpNobody,
		"DecidesAKeyWhenItEnds":      decidesAKeyWhenItEnds,
		"RefusesWhatIsNoTransaction": refusesWhatIsNoTransaction,
		"RefusesAnotherDatabase":     refusesAnotherDatabase,
		"NamesTheOutbox":             namesTheOutbox,
		"UnderRepeatableRead":        pushesUnderRepeatableRead,
		"GivesTheErrorThatAborted":   givesEachTaskTheErrorThatAbortedIt,
		"WithTheApplicationsPool":    usesTheApplicationsPool,
		"RunsBehindTheCursor":        runsALateCommit,
	})
}

type beginFunc func(t *testing.T, url string) (tx any, commit, rollback func() error)

func beginWithPgx(mode string) beginFunc {
	return func(t *testing.T, url string) (any, func() error, func() error) {
		if mode != "" {
			url = strings.Replace(url, "&schema=", "&default_query_exec_mode="+mode+"&schema=", 1)
		}
		tx, err := application(t, url).Begin(t.Context())
		expect.NoError(t, err)
		return tx, func() error { return tx.Commit(t.Context()) }, func() error { return tx.Rollback(t.Context()) }
	}
}

func beginWithSQL(driver string) beginFunc {
	return func(t *testing.T, url string) (any, func() error, func() error) {
		db, err := sql.Open(driver, databaseOf(url))
		expect.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		tx, err := db.Begin()
		expect.NoError(t, err)
		return struct{ *sql.Tx }{tx}, tx.Commit, tx.Rollback // embedded, as by sqlx
	}
}

func existsExactlyIfCommitted(t *testing.T, url string, begin beginFunc) {
	a := newApp(t, url)
	odd := []byte("\x00\xff\\x \"{a,b}\" NULL '")
	pushAll := func(tx any) []string {
		ids, err := a.Pusher().Queue("mail").InTx(postgres.Tx(tx)).PushTasks(t.Context(),
			slmq.NewTask("job", 1, slmq.Children(slmq.NewTask("job", 2)), slmq.OnFinished(slmq.NewTask("job", 3))),
			slmq.NewTask("job", 4, slmq.Unique(`a "key", {odd}\`)),
			slmq.NewTask("odd", odd, slmq.Delay(time.Hour), slmq.Priority(-7), slmq.Metadata("k", "ü & =")),
			slmq.NewTask("odd", nil, slmq.Delay(time.Hour)))
		expect.NoError(t, err)
		return append(ids, a.mustPushIn(tx, 5))
	}

	tx, _, rollback := begin(t, url)
	undone := pushAll(tx)
	expect.NoError(t, rollback())
	_, err := a.pushIn(tx, 6)
	expect.Equal(t, "a push after the end fails", err != nil, true)

	tx, commit, _ := begin(t, url)
	ids := pushAll(tx)
	for _, id := range append(undone, ids...) {
		a.lacks(id)
	}
	expect.NoError(t, commit())

	delayed := a.task(ids[2])
	expect.Equal(t, "the payload", bytes.Equal(delayed.Payload, odd), true)
	expect.Equal(t, "the priority", delayed.Priority, -7)
	expect.Equal(t, "the metadata", delayed.Metadata["k"], "ü & =")
	ran, sum := a.work(), 0
	for range 5 {
		sum += 1 << receive(t, ran)
	}
	expect.Equal(t, "the payloads that ran, as bits", sum, 0b111110)
	a.awaitStatus(ids[0], slmq.StatusFinished)
	expect.Equal(t, "the delayed tasks", a.counts()[adapters.Pending], 2)
}

func isUndoneBySavepoint(t *testing.T, url string) {
	a := newApp(t, url)
	tx := a.begin()
	inner, err := tx.Begin(t.Context())
	expect.NoError(t, err)
	undone := a.mustPushIn(inner, 1, slmq.Unique("k"))
	expect.NoError(t, inner.Rollback(t.Context()))
	kept := a.mustPushIn(tx, 2, slmq.Unique("k"))
	a.commit(tx)
	a.lacks(undone)
	a.task(kept)
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 1)
}

func survivesRefusals(t *testing.T, url string) {
	a := newApp(t, url)
	outside := a.Push("mail", 1, slmq.Unique("held"))[0]
	tx := a.begin()
	inside := a.mustPushIn(tx, 1, slmq.UniqueFor("new", time.Hour))
	for key, holder := range map[string]string{"held": outside, "new": inside} {
		id, err := a.pushIn(tx, 2, slmq.Unique(key))
		expect.ErrorIs(t, err, slmq.ErrDuplicate)
		expect.Equal(t, "the holder", id, holder)
	}
	_, err := a.pushIn(tx, 3, slmq.Profile("a\x00"))
	expect.ErrorContains(t, err, "profile")
	a.mustPushIn(tx, 4)
	a.commit(tx)
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 3)
}

func holdsUpNobody(t *testing.T, url string) {
	a := newApp(t, url)
	holder := a.Push("mail", 1, slmq.Unique("held"))[0]
	tx := a.begin()
	a.mustPushIn(tx, 1, slmq.Unique("open"), slmq.Children(slmq.NewTask("job", 2)))
	_, err := a.pushIn(tx, 3, slmq.Unique("held"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)

	// More producers wait for the key than there are connections, and the others share writes with them.
	blocked := make(chan error, 8)
	for range cap(blocked) {
		go func() {
			_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 4, slmq.Unique("open"))
			blocked <- err
		}()
	}
	other := a.begin()
	a.mustPushIn(other, 5, slmq.Unique("other"))
	a.commit(other)
	for i := range 20 {
		a.Push("mail", 1, slmq.Unique(strconv.Itoa(i)))
	}
	a.Push("mail", 100)
	a.work()
	a.awaitStatus(holder, slmq.StatusFinished)
	expect.Eventually(t, "the others to finish", func() bool { return a.counts()[adapters.Finished] == 122 })
	expect.NoError(t, adapters.Inspect(a.Driver("mail")).Pause(t.Context(), true))

	expect.Equal(t, "pushes of the open key that have returned", len(blocked), 0)
	a.commit(tx)
	for range cap(blocked) {
		expect.ErrorIs(t, receive(t, blocked), slmq.ErrDuplicate)
	}
}

func decidesAKeyWhenItEnds(t *testing.T, url string) {
	a := newApp(t, url)
	tx := a.begin()
	a.mustPushIn(tx, 1, slmq.Unique("k"))

	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := a.Pusher().Queue("mail").Push(brief, "job", 2, slmq.Unique("k"))
	expect.ErrorIs(t, err, slmq.ErrUnreachable)

	second, pushed := a.begin(), make(chan error, 1)
	go func() {
		_, err := a.pushIn(second, 3, slmq.Unique("k"))
		pushed <- err
	}()
	expect.NoError(t, tx.Rollback(t.Context()), receive(t, pushed))
	a.commit(second)
}

func refusesWhatIsNoTransaction(t *testing.T, url string) {
	a := newApp(t, url)
	db, err := sql.Open("pgx", databaseOf(url))
	expect.NoError(t, err)
	defer db.Close()
	for _, other := range []any{nil, (*sql.Tx)(nil), db, application(t, url)} {
		_, err := a.pushIn(other, 1)
		expect.ErrorContains(t, err, "takes a pgx.Tx or a *sql.Tx")
	}
	_, err = a.Pusher().InTx(nil).Queue("mail").Push(t.Context(), "job", 1)
	expect.ErrorContains(t, err, "the transaction is nil")
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 0)
}

func refusesAnotherDatabase(t *testing.T, url string) {
	_, err := application(t, url).Exec(t.Context(), "CREATE DATABASE other")
	expect.NoError(t, err)
	a, other := newApp(t, url), newApp(t, strings.Replace(url, "/postgres?", "/other?", 1))

	_, err = a.pushIn(other.begin(), 1)
	expect.ErrorContains(t, err, "the transaction is on a database that lacks this schema")
	other.counts() // now it has the schema too
	tx := other.begin()
	_, err = a.pushIn(tx, 1)
	expect.ErrorIs(t, err, errors.ErrUnsupported)
	expect.ErrorContains(t, err, "the transaction is on another database")
	other.commit(tx)
	expect.Equal(t, "waiting in both", a.counts()[adapters.Waiting]+other.counts()[adapters.Waiting], 0)
}

func namesTheOutbox(t *testing.T, url string) {
	a := newAppWith(t, url, queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}})
	id, err := a.pushIn(a.begin(), 1)
	expect.ErrorContains(t, err, `set "outbox" on it`)
	expect.Equal(t, "the id", id, "")
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 0)
}

// An application decides by the code whether to run its transaction again.
func givesEachTaskTheErrorThatAbortedIt(t *testing.T, url string) {
	a := newApp(t, url)
	tx := a.begin(pgx.RepeatableRead)
	a.mustPushIn(tx, 1)
	a.Push("mail", 1, slmq.Unique("taken"))

	_, err := a.Pusher().InTx(postgres.Tx(tx)).Queue("mail").PushTasks(t.Context(),
		slmq.NewTask("job", 3, slmq.Unique("taken")), slmq.NewTask("job", 4, slmq.InQueue("other")))
	failed, _ := errors.AsType[*slmq.BatchError](err)
	expect.Equal(t, "the codes", []string{sqlState(failed.Errors[0]), sqlState(failed.Errors[1])}, []string{"40001", "40001"})

	_, err = a.pushIn(tx, 5)
	expect.Equal(t, "the code for a transaction that was aborted before", sqlState(err), "25P02")
}

func pushesUnderRepeatableRead(t *testing.T, url string) {
	a := newApp(t, url)
	freed := a.Push("mail", 1, slmq.Unique("freed"))[0]
	tx := a.begin(pgx.RepeatableRead)
	a.mustPushIn(tx, 1)
	a.Push("mail", 1, slmq.Unique("taken"), slmq.Delay(time.Hour))
	a.work()
	a.awaitStatus(freed, slmq.StatusFinished)

	a.mustPushIn(tx, 2, slmq.Children(slmq.NewTask("job", 3)))
	_, err := a.pushIn(tx, 4, slmq.Unique("taken"))
	expect.Equal(t, "the code for a key taken since the snapshot", sqlState(err), "40001")

	tx = a.begin(pgx.RepeatableRead)
	holder := a.Push("mail", 1, slmq.Unique("again"), slmq.Delay(time.Hour))[0]
	a.mustPushIn(tx, 5)
	expect.Equal(t, "errors", adapters.Inspect(a.Driver("mail")).Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{holder}), nil)
	id := a.mustPushIn(tx, 6, slmq.Unique("again")) // it was freed since the snapshot
	a.commit(tx)
	a.awaitStatus(id, slmq.StatusFinished)
}

func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

func usesTheApplicationsPool(t *testing.T, url string) {
	pool, err := pgxpool.New(t.Context(), databaseOf(url)+"&pool_max_conns=1")
	expect.NoError(t, err)
	t.Cleanup(pool.Close)
	r := rig.New(t, queuemanager.Config{URL: "postgres:?schema=" + schemaOf(url)}, queuemanager.Options{Adapters: []adapters.Adapter{postgres.Adapter{Pool: pool}}})
	a := &app{r, t, url}

	// The first use creates the schema, and the worker works, while the pool's one connection is taken.
	tx, err := pool.Begin(t.Context())
	expect.NoError(t, err)
	a.mustPushIn(tx, 1)
	newApp(t, url).Push("mail", 1)
	ran := a.work()
	expect.Equal(t, "the first to run", receive(t, ran), 0)
	a.commit(tx)
	expect.Equal(t, "the second to run", receive(t, ran), 1)

	before := pool.Stat().AcquireCount()
	a.Push("mail", 1)
	expect.Equal(t, "connections that a push took from the pool", pool.Stat().AcquireCount()-before, 1)
}

// runsALateCommit keeps the queue busy, so that no claim comes back empty.
func runsALateCommit(t *testing.T, url string) {
	a := newApp(t, url)
	tx := a.begin(pgx.RepeatableRead)
	late := a.mustPushIn(tx, -1)
	a.Push("mail", 3000)
	a.Start(rig.Job(func(ctx context.Context, n int) error {
		if n < 0 {
			return nil
		}
		_, err := slmq.Current(ctx).Queue().Push(ctx, "job", n)
		return err
	}), "mail")
	expect.Eventually(t, "thousands of newer tasks to run", func() bool { return len(a.Outcomes()) > 3000 })
	a.commit(tx)
	a.awaitStatus(late, slmq.StatusFinished)
}

func TestPushInTxAfterARestart(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	a := newApp(t, newURL(server))
	a.Push("mail", 1)
	server.Restart()
	tx := a.begin()
	a.mustPushIn(tx, 1)
	a.commit(tx)
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 2)
}
