package postgres_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestBesideOtherLocks(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"SettlesOfOneClaim":      settlesOfOneClaimDoNotWait,
		"LockedTask":             func(t *testing.T, url string) { findsATaskThatWasLocked(t, url) },
		"LockedTaskUnderALimit":  func(t *testing.T, url string) { findsATaskThatWasLocked(t, url, slmq.Limit{Running: 5}) },
		"RenewalWhileReadsHang":  renewsWhileReadsHang,
		"ChildrenWhileCallsWait": addsChildrenWhileOtherCallsWait,
		"PauseDuringAClaim":      aClaimUnderWayTakesNothingPushedAfterAPause,
		"FrozenClaimUnderALimit": aFrozenClaimHoldsUpNoSettle,
		"SlotOfAnExpiredLease":   anExpiredLeaseKeepsItsSlotUntilItIsRecovered,
		"LockedHistory":          aTrimHoldsUpNoSettle,
		"KeyIsNoOutage":          aTakenKeyIsNoOutage,
		"TooManyChildren":        buriesWhatAddsTooMuch,
	})
}

// lock runs a statement on slmq's tables, in a transaction that stays open.
func (a *app) lock(statement string) pgx.Tx {
	a.t.Helper()
	tx := a.begin()
	_, err := tx.Exec(a.t.Context(), "SET LOCAL search_path = "+schemaOf(a.url)+"; "+statement)
	expect.NoError(a.t, err)
	return tx
}

func settlesOfOneClaimDoNotWait(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	h.lock("SELECT FROM leases FOR UPDATE")
	expect.NoError(t, h.settle(h.Delivery, adapters.Done))
	expect.Equal(t, "running", h.counts()[adapters.Running], 0)
}

func findsATaskThatWasLocked(t *testing.T, url string, options ...slmq.Option) {
	a := newApp(t, url)
	id := a.Push("mail", 1)[0]
	tx := a.lock("SELECT FROM task_states FOR UPDATE")
	second := a.Push("mail", 1)[0]
	a.Start(rig.Job(func(context.Context, int) error { return nil }, options...), "mail")
	a.awaitStatus(second, slmq.StatusFinished)
	time.Sleep(3 * time.Second) // after which no poll has anything new to tell
	expect.NoError(t, tx.Rollback(t.Context()))
	a.awaitStatus(id, slmq.StatusFinished)
}

// The claim has seen the queue unpaused, and then waits for a table that it reads before its tasks.
func aClaimUnderWayTakesNothingPushedAfterAPause(t *testing.T, url string) {
	q := open(t, connect(t, url), "q")
	expect.NoError(t, q.Pause(t.Context(), false))
	tx, err := application(t, url).Begin(t.Context())
	expect.NoError(t, err)
	slots := schemaOf(url) + ".limit_slots"
	_, err = tx.Exec(t.Context(), "LOCK "+slots)
	expect.NoError(t, err)

	claimed := make(chan int, 1)
	go func() {
		limits := &adapters.Limits{Digest: "d", Queue: &adapters.Rule{Name: "q", Limit: adapters.Limit{Running: 5}}}
		reply, _ := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Hour, Limits: limits})
		claimed <- len(reply.Deliveries)
	}()
	expect.Eventually(t, "the claim waits", func() (waits bool) {
		const query = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = $1::regclass)"
		expect.NoError(t, tx.QueryRow(t.Context(), query, slots).Scan(&waits))
		return waits
	})
	expect.NoError(t, q.Pause(t.Context(), true))
	q.send(message("late"))
	expect.NoError(t, tx.Rollback(t.Context()))
	expect.Equal(t, "the tasks claimed", <-claimed, 0)
}

// A worker freezes in the first step of a claim, just after another's lease has run out.
func aFrozenClaimHoldsUpNoSettle(t *testing.T, url string) {
	h := hold(t, url, time.Millisecond)
	time.Sleep(2 * time.Millisecond)
	h.lock("SELECT api_begin_limited('mail', true, 0)")

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	reply, err := h.Exchange(ctx, []adapters.Settle{{Delivery: h.Delivery, Verb: adapters.Done}}, adapters.Claim{})
	expect.NoError(t, err, batch.First(reply.Errors))
}

// A lease may run out between a claim's upkeep and its count of the slots.
func anExpiredLeaseKeepsItsSlotUntilItIsRecovered(t *testing.T, url string) {
	m := newManual(t, url)
	limits := &adapters.Limits{Digest: "d", Queue: &adapters.Rule{Name: "mail", Limit: adapters.Limit{Running: 1}}}
	m.push(1)
	m.push(2)
	reply, err := m.q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Millisecond, Limits: limits})
	expect.NoError(t, err)
	expect.Equal(t, "the tasks claimed", len(reply.Deliveries), 1)
	time.Sleep(2 * time.Millisecond)

	slots := func(claiming string) int {
		return ask[int](t, application(t, url), "SELECT count(*) FROM "+schemaOf(url)+".api_slots($1)", claiming)
	}
	expect.Equal(t, "the slots that its own queue counts, and another", []int{slots("mail"), slots("other")}, []int{1, 0})
	m.awaits(adapters.Claim{Limits: limits}, "1")
}

func aTrimHoldsUpNoSettle(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	h.send(message("b"))
	second := h.claim(time.Hour)[0]
	expect.NoError(t, h.settle(h.Delivery, adapters.Done))
	execute(t, url, "UPDATE task_states SET at = 1 WHERE state = 'finished'")
	lock := h.lock("SELECT FROM task_states WHERE state = 'finished' FOR UPDATE")

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	reply, err := h.Exchange(ctx, []adapters.Settle{{Delivery: second, Verb: adapters.Done}}, adapters.Claim{})
	expect.NoError(t, err, batch.First(reply.Errors))
	expect.Equal(t, "finished while the old one is locked", h.counts()[adapters.Finished], 2)

	h.commit(lock)
	h.claim(time.Hour)
	expect.Equal(t, "finished after the next trim", h.counts()[adapters.Finished], 1)
}

func renewsWhileReadsHang(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	tx := h.lock("LOCK TABLE task_bodies")
	for range 8 {
		go func() { _, _ = h.Find(t.Context(), "a") }()
	}
	h.awaitBlockedSessions(tx, 3)
	expect.NoError(t, h.settle(h.Delivery, adapters.Renew), tx.Rollback(t.Context()))
}

// A success with children first reads its tree. Other calls have all the connections that they may have.
func addsChildrenWhileOtherCallsWait(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	tx := h.lock("SELECT pg_advisory_xact_lock(claim_lock('mail'))")
	for range 8 {
		go func() {
			h.Change(t.Context(), adapters.Change{Action: adapters.PauseKey, Delay: new(time.Hour)}, []string{"tenant"})
		}()
	}
	h.awaitBlockedSessions(tx, 3)
	done := attempt.Done(h.Delivery, adapters.Node{Queue: "mail", Message: message("")})
	reply, err := h.Exchange(t.Context(), []adapters.Settle{done}, adapters.Claim{Lease: time.Minute})
	expect.NoError(t, err, batch.First(reply.Errors), tx.Rollback(t.Context()))
	expect.Equal(t, "the child", h.task("a.1").Status, slmq.StatusWaiting)
}

func aTakenKeyIsNoOutage(t *testing.T, url string) {
	a := newAppWith(t, url, queuemanager.Config{URL: url, Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}})
	tx := a.begin()
	var tasks []slmq.Task
	for n := range 500 {
		tasks = append(tasks, slmq.NewTask("job", n, slmq.Unique(strconv.Itoa(n))))
		a.mustPushIn(tx, n, slmq.Unique(strconv.Itoa(n)))
	}
	_, err := a.Pusher().Queue("mail").PushTasks(t.Context(), tasks...)
	expect.ErrorContains(t, err, "an open transaction has taken the unique key")
	expect.Equal(t, "warnings of an outage", a.Logs.FilterMessageSnippet("cannot be reached").Len(), 0)
}

func buriesWhatAddsTooMuch(t *testing.T, url string) {
	h := hold(t, url, time.Hour)
	child := adapters.Node{Queue: "mail", Message: message("")}
	child.Payload = make([]byte, adapters.MaxPayload)
	settle := adapters.Settle{Delivery: h.Delivery, Verb: adapters.Done, Children: slices.Repeat([]adapters.Node{child}, 9)}
	_, err := h.Exchange(t.Context(), []adapters.Settle{settle}, adapters.Claim{})
	expect.NoError(t, err)
	expect.ErrorContains(t, errors.New(h.task("a").Error), "is over the limit")
}
