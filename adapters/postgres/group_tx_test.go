package postgres_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmq"
)

func TestGroupsInTx(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"StrandsNoTask":          strandsNoTask,
		"StartsNoSecondTask":     startsNoSecondTask,
		"HoldsUpOnlyItsGroup":    holdsUpOnlyItsGroup,
		"ShowsTheFirstAsWaiting": showsTheFirstAsWaiting,
		"LocksAfterASavepoint":   locksAfterASavepoint,
		"CompletionReleases":     completionReleasesTheGroup,
		"KeepsOrderInARace":      keepsOrderInARace,
	})
}

// manual is an application whose queue "mail" has no worker: the test claims and settles.
type manual struct {
	*app
	q queue
}

func newManual(t *testing.T, url string) manual {
	return manual{newApp(t, url), open(t, connect(t, url), "mail")}
}

func (a *app) push(n int, options ...slmq.Option) string {
	a.t.Helper()
	id, err := a.Pusher().Queue("mail").Push(a.t.Context(), "job", n, options...)
	expect.NoError(a.t, err)
	return id
}

// claims makes a claim, which must get exactly the tasks with these payloads.
func (m manual) claims(c adapters.Claim, want ...int) []*adapters.Delivery {
	m.t.Helper()
	c.Max, c.Lease = max(c.Max, len(want)+1), time.Hour
	reply, err := m.q.Exchange(m.t.Context(), nil, c)
	expect.NoError(m.t, err)
	var got []int
	for _, d := range reply.Deliveries {
		n, _ := strconv.Atoi(string(d.Payload))
		got = append(got, n)
	}
	expect.Equal(m.t, "the payloads of a claim", got, want)
	return reply.Deliveries
}

func (m manual) takes(want ...int) []*adapters.Delivery {
	m.t.Helper()
	return m.claims(adapters.Claim{}, want...)
}

func (m manual) finish(deliveries ...*adapters.Delivery) {
	m.t.Helper()
	for _, d := range deliveries {
		expect.NoError(m.t, m.q.settle(d, adapters.Done))
	}
}

// runs finishes tasks, each of which must be the only one that may run.
func (m manual) runs(payloads ...int) {
	m.t.Helper()
	for _, n := range payloads {
		m.finish(m.takes(n)...)
	}
	m.takes()
}

func (m manual) change(action adapters.Action, id string) {
	m.t.Helper()
	expect.NoError(m.t, batch.First(m.q.Change(m.t.Context(), adapters.Change{Action: action}, []string{id})))
}

// awaitBlocked waits until a transaction holds up another session.
func (a *app) awaitBlocked(by pgx.Tx) {
	a.t.Helper()
	a.awaitBlockedSessions(by, 1)
}

func (a *app) awaitBlockedSessions(by pgx.Tx, sessions int) {
	a.t.Helper()
	observer := application(a.t, a.url)
	expect.Eventually(a.t, "sessions to wait", func() bool {
		const query = `SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))`
		return ask[int](a.t, observer, query, by.Conn().PgConn().PID()) >= sessions
	})
}

// strandsNoTask ends a group's first task between a push and its commit.
func strandsNoTask(t *testing.T, url string) {
	m := newManual(t, url)
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		m.push(1, slmq.Group("g"))
		running, tx := m.takes(1), m.begin(level)
		m.mustPushIn(tx, 2, slmq.Group("g"))
		m.finish(running...)
		m.takes()
		m.mustPushIn(tx, 3, slmq.Group("g"))
		m.commit(tx)
		m.runs(2, 3)
	}
}

// startsNoSecondTask gives a group a first task that a push's snapshot does not show, and one that comes later.
func startsNoSecondTask(t *testing.T, url string) {
	m := newManual(t, url)
	cancelled := m.push(3, slmq.Group("h"))
	m.change(adapters.Cancel, cancelled)
	tx := m.begin(pgx.RepeatableRead)
	ask[int](t, tx, "SELECT 1") // takes the snapshot
	m.push(1, slmq.Group("g"))
	m.mustPushIn(tx, 2, slmq.Group("g"))
	m.mustPushIn(tx, 4, slmq.Group("h"))
	m.change(adapters.Retry, cancelled)
	running := m.takes(1, 3)
	m.commit(tx)
	m.takes()
	m.finish(running...)
	m.takes(2, 4)
}

func holdsUpOnlyItsGroup(t *testing.T, url string) {
	m := newManual(t, url)
	m.push(0, slmq.Children(slmq.NewTask("job", 1, slmq.Group("g"))))
	tx, second := m.begin(), m.begin(pgx.RepeatableRead)
	m.mustPushIn(tx, 2, slmq.Group("g"))
	pushed := make(chan error, 1)
	go func() {
		_, err := m.pushIn(second, 3, slmq.Group("g"))
		pushed <- err
	}()
	m.awaitBlocked(tx)
	m.runs(0, 1) // a child joins without waiting

	m.commit(tx)
	expect.NoError(t, receive(t, pushed))
	// More producers wait for the group than there are connections, and the others share writes with them.
	blocked := make(chan error, 6)
	for range cap(blocked) {
		go func() {
			_, err := m.Pusher().Queue("mail").Push(t.Context(), "job", 4, slmq.Group("g"))
			blocked <- err
		}()
	}
	m.runs(2)
	for n := 10; n < 15; n++ {
		m.push(n, slmq.Group("other"))
		m.push(n)
		m.finish(m.takes(n, n)...)
	}
	expect.Equal(t, "pushes to the group that have returned", len(blocked), 0)
	m.commit(second)
	for range cap(blocked) {
		expect.NoError(t, receive(t, blocked))
	}
	m.runs(3, 4, 4, 4, 4, 4, 4)
}

// showsTheFirstAsWaiting looks at a group that no worker has seen since the commit, and acts on its tasks.
func showsTheFirstAsWaiting(t *testing.T, url string) {
	m := newManual(t, url)
	tx := m.begin()
	var ids []string
	for n := range 4 {
		ids = append(ids, m.mustPushIn(tx, n, slmq.Group("g")))
	}
	delayed := m.mustPushIn(tx, 9, slmq.Group("h"), slmq.Delay(time.Hour))
	m.commit(tx)
	shows := func(waiting string, pending int64) {
		t.Helper()
		expect.Equal(t, "the status", m.task(waiting).Status, slmq.StatusWaiting)
		counts := m.counts()
		expect.Equal(t, "waiting and pending", []int64{counts[adapters.Waiting], counts[adapters.Pending]}, []int64{1, pending})
		for status, want := range map[adapters.Status]int64{adapters.Waiting: 1, adapters.Pending: pending} {
			page, err := m.q.List(t.Context(), adapters.Query{Status: status, Limit: 10})
			expect.NoError(t, err)
			expect.Equal(t, "the tasks listed as "+string(status), int64(len(page.Tasks)), want)
		}
	}
	shows(ids[0], 4)
	m.change(adapters.Cancel, ids[0])
	shows(ids[1], 3)
	m.change(adapters.Delete, ids[1])
	m.change(adapters.Retry, ids[0])
	shows(ids[2], 3)
	m.change(adapters.Retry, delayed)
	m.finish(m.takes(2, 9)...)
	m.runs(3, 0)
}

// The server has room for fewer locks than there are groups.
func TestOneTransactionTakesManyGroups(t *testing.T) {
	t.Parallel()
	a := newApp(t, newURL(testserver.Postgres(t, "max_connections=20", "max_locks_per_transaction=16")))
	tasks := make([]slmq.Task, 5000)
	for n := range tasks {
		tasks[n] = slmq.NewTask("job", n, slmq.Group(strconv.Itoa(n)))
	}
	tx := a.begin()
	_, err := a.Pusher().InTx(postgres.Tx(tx)).Queue("mail").PushTasks(t.Context(), tasks...)
	expect.NoError(t, err)
	a.commit(tx)
	q, claimed := open(t, connect(t, a.url), "mail"), 0
	expect.Eventually(t, "all groups to start", func() bool {
		reply, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1000, Lease: time.Hour})
		expect.NoError(t, err)
		claimed += len(reply.Deliveries)
		return claimed == len(tasks)
	})
}

func locksAfterASavepoint(t *testing.T, url string) {
	m := newManual(t, url)
	tx := m.begin()
	savepoint, err := tx.Begin(t.Context())
	expect.NoError(t, err)
	m.mustPushIn(savepoint, 0, slmq.Group("g"))
	expect.NoError(t, savepoint.Rollback(t.Context()))
	m.push(1, slmq.Group("g"))
	m.mustPushIn(tx, 2, slmq.Group("g"))

	second, pushed := m.begin(), make(chan error, 1)
	go func() {
		_, err := m.pushIn(second, 3, slmq.Group("g"))
		pushed <- errors.Join(err, second.Commit(t.Context()))
	}()
	m.awaitBlocked(tx)
	m.commit(tx)
	expect.NoError(t, receive(t, pushed))
	m.runs(1, 2, 3)
}

func completionReleasesTheGroup(t *testing.T, url string) {
	m := newManual(t, url)
	m.push(1, slmq.Group("g"))
	m.push(2, slmq.Group("g"))
	d, tx := m.takes(1)[0], m.begin(pgx.RepeatableRead)
	m.mustPushIn(tx, 3, slmq.Group("g"))
	expect.NoError(t, d.Completer.CompleteInTx(t.Context(), postgres.Tx(tx), attempt.Done(d)), m.q.settle(d, adapters.Renew))
	m.takes()
	m.commit(tx)
	expect.NoError(t, m.q.settle(d, adapters.Renew)) // which finds the completion
	m.runs(2, 3)
}

// keepsOrderInARace has producers, in transactions and outside, race with workers that keep emptying their groups.
func keepsOrderInARace(t *testing.T, url string) {
	const groups, each = 4, 60
	var mu sync.Mutex
	var ended [groups]int
	var running [groups]bool
	job := func(_ context.Context, n int) error {
		g := n % groups
		mu.Lock()
		if running[g] || ended[g] != n/groups {
			t.Errorf("task %d of group %d started after %d had ended, and beside another: %t", n/groups, g, ended[g], running[g])
		}
		running[g] = true
		mu.Unlock()
		time.Sleep(time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		running[g], ended[g] = false, ended[g]+1
		return nil
	}
	a := newApp(t, url)
	a.Start(rig.Job(job), "mail")
	newApp(t, url).Start(rig.Job(job), "mail")
	var producers sync.WaitGroup
	for g := range groups {
		conn, pusher, group := application(t, url), newApp(t, url).Pusher(), slmq.Group(strconv.Itoa(g))
		producers.Go(func() {
			for i := range each {
				var err error
				if n := i*groups + g; i%3 == 0 {
					err = pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
						_, err := a.pushIn(tx, n, group)
						return err
					})
				} else {
					_, err = pusher.Queue("mail").Push(t.Context(), "job", n, group)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	producers.Wait()
	expect.Eventually(t, "all tasks to finish", func() bool { return a.counts()[adapters.Finished] == groups*each })
}
