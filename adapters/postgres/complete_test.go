package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestCompleteInTx(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"CommitsAllTogether":          commitsAllTogether,
		"FailsAfterARollback":         failsAfterARollback,
		"TakesEffectWhileTheJobRuns":  takesEffectWhileTheJobRuns,
		"OutlivesTheWorker":           outlivesTheWorker,
		"BeatsAnOperator":             beatsAnOperator,
		"GoesWithItsTask":             goesWithItsTask,
		"WaitsForNoLockedTree":        recoveryWaitsForNoLockedTree,
		"FailsWithoutTheLease":        failsWithoutTheLease,
		"HappensOnce":                 happensOnce,
		"DelaysNoRenewal":             delaysNoRenewal,
		"DelaysNoSignal":              delaysNoSignal,
		"KeepsTheLeaseWhileItIsOpen":  keepsTheLeaseWhileOpen,
		"NeedsTheRecordInTheDatabase": needsTheRecordInTheDatabase,
	})
}

func commitsAllTogether(t *testing.T, url string) {
	a := newApp(t, url)
	root := a.Push("mail", 1, slmq.KeepResult(), slmq.Unique("k"), slmq.Children(slmq.NewTask("job", 1)))[0]
	ran := make(chan int, 10)
	a.Start(rig.Job(func(ctx context.Context, n int) error {
		if ran <- n; n > 1 {
			return nil
		}
		run, tx := slmq.Current(ctx), a.begin()
		a.mustPushIn(tx, 10+n)
		expect.NoError(t, run.SetResult(n+7), run.AddChildren(ctx, slmq.NewTask("job", 20+n)), run.Complete(ctx, postgres.Tx(tx)))
		expect.ErrorContains(t, run.AddChildren(ctx, slmq.NewTask("job", 99)), "after Complete")
		a.commit(tx)
		return slmq.Bury(errors.New("too late"))
	}), "mail")

	a.awaitStatus(root, slmq.StatusFinished)
	expect.Equal(t, "the result", string(a.task(root).Result), "7")
	expect.Eventually(t, "all to finish", func() bool { return a.counts()[adapters.Finished] == 6 })
	expect.Equal(t, "runs", len(ran), 6)
	for _, o := range a.Outcomes() {
		expect.Equal(t, "the status of the event", o.Status, events.JobStatusSuccess)
	}
	a.Push("mail", 1, slmq.Unique("k"), slmq.Delay(time.Hour))
}

func failsAfterARollback(t *testing.T, url string) {
	a := newApp(t, url)
	id := a.Push("mail", 1, slmq.Attempts(1))[0]
	a.Start(rig.Job(func(ctx context.Context, _ int) error {
		run, tx := slmq.Current(ctx), a.begin()
		return errors.Join(run.AddChildren(ctx, slmq.NewTask("job", 1)), run.Complete(ctx, postgres.Tx(tx)), tx.Rollback(ctx))
	}), "mail")
	a.awaitStatus(id, slmq.StatusFailed)
	expect.ErrorContains(t, errors.New(a.task(id).Error), "did not commit")
	expect.Equal(t, "children", a.task(id).Children, 0)
}

func takesEffectWhileTheJobRuns(t *testing.T, url string) {
	a := newApp(t, url)
	id := a.Push("mail", 1, slmq.Children(slmq.NewTask("job", 1)))[0]
	goOn, ended := make(chan struct{}), make(chan error, 1)
	a.Start(rig.Job(func(ctx context.Context, n int) error {
		if n == 0 {
			tx := a.begin()
			expect.NoError(t, slmq.Current(ctx).Complete(ctx, postgres.Tx(tx)), tx.Commit(ctx))
			<-goOn
			ended <- ctx.Err()
		}
		return nil
	}), "mail")
	a.awaitStatus(id, slmq.StatusFinished)
	close(goOn)
	expect.NoError(t, receive(t, ended))
}

// held is a delivery of the task "a", with no worker to look after it.
type held struct {
	*app
	queue
	*adapters.Delivery
}

func hold(t *testing.T, url string, lease time.Duration) held {
	h := held{app: newApp(t, url), queue: open(t, connect(t, url), "mail")}
	h.send(message("a"))
	h.Delivery = h.claim(lease)[0]
	return h
}

func (q queue) claim(lease time.Duration) []*adapters.Delivery {
	q.t.Helper()
	reply, err := q.Exchange(q.t.Context(), nil, adapters.Claim{Max: 10, Lease: lease})
	expect.NoError(q.t, err)
	return reply.Deliveries
}

func (q queue) settle(d *adapters.Delivery, verb adapters.Verb) error {
	q.t.Helper()
	reply, err := q.Exchange(q.t.Context(), []adapters.Settle{{Delivery: d, Verb: verb}}, adapters.Claim{Lease: time.Hour})
	expect.NoError(q.t, err)
	return batch.First(reply.Errors)
}

func (h held) complete(tx pgx.Tx) error {
	return h.Completer.CompleteInTx(h.app.t.Context(), postgres.Tx(tx), adapters.Settle{Delivery: h.Delivery, Verb: adapters.Done, Result: []byte("1")})
}

func (h held) cancel() error {
	return batch.First(h.Change(h.app.t.Context(), adapters.Change{Action: adapters.Cancel}, []string{"a"}))
}

func outlivesTheWorker(t *testing.T, url string) {
	h := hold(t, url, time.Millisecond)
	tx := h.begin()
	expect.NoError(t, h.complete(tx), tx.Commit(t.Context()))
	expect.Equal(t, "the status before a claim", h.task("a").Status, slmq.StatusRunning)
	expect.Eventually(t, "the task to finish", func() bool {
		expect.Equal(t, "deliveries", len(h.claim(time.Hour)), 0)
		return h.task("a").Status == slmq.StatusFinished
	})
	expect.Equal(t, "the result", string(h.task("a").Result), "1")
}

func beatsAnOperator(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	tx := h.begin()
	expect.NoError(t, h.complete(tx))
	cancelled := make(chan error, 1)
	go func() { cancelled <- h.cancel() }()
	waits := application(t, url)
	expect.Eventually(t, "the operator to wait", func() bool {
		return ask[bool](t, waits, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))`, tx.Conn().PgConn().PID())
	})
	h.commit(tx)
	expect.ErrorIs(t, receive(t, cancelled), adapters.ErrWrongStatus)
	expect.Equal(t, "the status", h.task("a").Status, slmq.StatusFinished)
}

// holdAChild returns a tree's root and its running child, which has a child of its own.
func holdAChild(t *testing.T, url string, lease time.Duration) (root string, child held) {
	h := held{app: newApp(t, url), queue: open(t, connect(t, url), "mail")}
	root = h.Push("mail", 1, slmq.Children(slmq.NewTask("job", 2, slmq.Children(slmq.NewTask("job", 3, slmq.InQueue("other"))))))[0]
	expect.NoError(t, h.settle(h.claim(time.Hour)[0], adapters.Done))
	h.Delivery = h.claim(lease)[0]
	return root, h
}

// goesWithItsTask has a running task that counts as failed, since its child was cancelled.
func goesWithItsTask(t *testing.T, url string) {
	root, h := holdAChild(t, url, time.Hour)
	expect.NoError(t, batch.First(h.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, []string{root + ".2"})))
	tx := h.begin()
	expect.NoError(t, h.complete(tx))
	h.commit(tx)
	expect.NoError(t, batch.First(h.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{root})))
	expect.Equal(t, "completions", ask[int](t, application(t, url), "SELECT count(*) FROM "+schemaOf(url)+".completions"), 0)
}

func recoveryWaitsForNoLockedTree(t *testing.T, url string) {
	root, h := holdAChild(t, url, time.Millisecond)
	tx := h.begin()
	expect.NoError(t, h.complete(tx))
	h.commit(tx)
	lock := h.lock("SELECT FROM task_states WHERE state = 'success' FOR UPDATE")
	time.Sleep(time.Millisecond) // the lease runs out

	h.send(message("a"))
	expect.Equal(t, "the task that is claimed meanwhile", h.claim(time.Hour)[0].ID, "a")
	h.commit(lock)
	expect.Eventually(t, "the completion to take effect", func() bool {
		expect.Equal(t, "deliveries", len(h.claim(time.Hour)), 0)
		return h.task(root+".2").Status == slmq.StatusWaiting
	})
}

func failsWithoutTheLease(t *testing.T, url string) {
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		for _, how := range []string{"expiry", "cancel", "release"} {
			h := hold(t, url, time.Hour)
			tx := h.begin(level)
			ask[int](t, tx, "SELECT 1") // takes the snapshot
			want := adapters.ErrLeaseLost
			switch how {
			case "expiry":
				_, err := h.Exchange(t.Context(), []adapters.Settle{{Delivery: h.Delivery}}, adapters.Claim{Lease: time.Microsecond})
				expect.NoError(t, err)
				expect.Eventually(t, "another delivery", func() bool { return len(h.claim(time.Hour)) == 1 })
			case "cancel":
				want = adapters.ErrCancelled
				expect.NoError(t, h.cancel())
			default:
				expect.NoError(t, h.settle(h.Delivery, adapters.Release))
			}

			if err := h.complete(tx); level == pgx.ReadCommitted {
				expect.ErrorIs(t, err, want)
			} else {
				expect.Equal(t, "the code after "+how, sqlState(err), "40001")
			}
			expect.ErrorIs(t, tx.Commit(t.Context()), pgx.ErrTxCommitRollback)
			expect.Equal(t, "errors", h.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{"a"}), nil)
		}
	}
}

func happensOnce(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	tx := h.begin()
	expect.NoError(t, h.complete(tx), tx.Rollback(t.Context()))
	tx = h.begin()
	expect.NoError(t, h.complete(tx), tx.Commit(t.Context()))
	expect.ErrorIs(t, h.complete(h.begin()), adapters.ErrCompleted)
	expect.NoError(t, h.settle(h.Delivery, adapters.Bury))
	expect.ErrorIs(t, h.complete(h.begin()), adapters.ErrCompleted)
	expect.Equal(t, "the status", h.task("a").Status, slmq.StatusFinished)
}

// delaysNoRenewal completes one of two siblings under a snapshot that is older than a renewal.
func delaysNoRenewal(t *testing.T, url string) {
	a, q := newApp(t, url), open(t, connect(t, url), "mail")
	root := a.Push("mail", 1, slmq.Children(slmq.NewTask("job", 1), slmq.NewTask("job", 2)))[0]
	expect.NoError(t, q.settle(q.claim(time.Hour)[0], adapters.Done))
	children := q.claim(time.Hour)
	h := held{a, q, children[0]}

	tx := a.begin(pgx.RepeatableRead)
	ask[int](t, tx, "SELECT 1")
	expect.NoError(t, q.settle(children[0], adapters.Renew), h.complete(tx))
	expect.NoError(t, q.settle(children[0], adapters.Renew), q.settle(children[1], adapters.Renew), q.settle(children[1], adapters.Done))
	expect.ErrorContains(t, q.settle(children[0], adapters.Release), "still open")
	a.commit(tx)
	expect.NoError(t, q.settle(children[0], adapters.Release))
	expect.Equal(t, "the root", a.task(root).Status, slmq.StatusFinished)
}

// delaysNoSignal has a root finish, and signal to its failure job, while that is completing.
func delaysNoSignal(t *testing.T, url string) {
	a, q := newApp(t, url), open(t, connect(t, url), "mail")
	root := a.Push("mail", 1, slmq.OnFailed(slmq.NewTask("job", 1)))[0]
	expect.NoError(t, q.settle(q.claim(time.Hour)[0], adapters.Bury))
	expect.NoError(t, held{a, q, q.claim(time.Hour)[0]}.complete(a.begin()))

	expect.Equal(t, "errors", q.Change(t.Context(), adapters.Change{Action: adapters.Retry, Alone: true}, []string{root}), nil)
	expect.NoError(t, q.settle(q.claim(time.Hour)[0], adapters.Done))
	expect.Equal(t, "the root", a.task(root).Status, slmq.StatusFinished)
}

func keepsTheLeaseWhileOpen(t *testing.T, url string) {
	h := hold(t, url, time.Microsecond)
	tx := h.begin()
	expect.NoError(t, h.complete(tx))
	expect.Equal(t, "deliveries", len(h.claim(time.Hour)), 0)
	expect.NoError(t, tx.Rollback(t.Context()))
	expect.Eventually(t, "another delivery", func() bool { return len(h.claim(time.Hour)) == 1 })
}

func needsTheRecordInTheDatabase(t *testing.T, url string) {
	a := newAppWith(t, url, queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: url})
	plain, row := a.Push("mail", 1, slmq.Attempts(1))[0], a.Push("mail", 1, slmq.Unique("k"))[0]
	a.Start(rig.Job(func(ctx context.Context, _ int) error {
		return pgx.BeginFunc(ctx, application(t, url), func(tx pgx.Tx) error { return slmq.Current(ctx).Complete(ctx, postgres.Tx(tx)) })
	}), "mail")
	a.awaitStatus(row, slmq.StatusFinished)
	a.awaitStatus(plain, slmq.StatusFailed)
	expect.ErrorContains(t, errors.New(a.task(plain).Error), "its record is not in the transaction's database")
}
