package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func TestDebounceInTx(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"KeepsATaskFromStarting": keepsATaskFromStarting,
		"HoldsUpNoPredecessor":   holdsUpNoPredecessor,
		"HoldsUpNoKeyLine":       func(t *testing.T, url string) { holdsUpNoLine(t, url, true) },
		"HoldsUpNoLane":          func(t *testing.T, url string) { holdsUpNoLine(t, url, false) },
		"LosesARaceWithAClaim":   losesARaceWithAClaim,
		"WaitsWithNoLockInTx":    func(t *testing.T, url string) { keepsNoLockWhileItWaits(t, url, true) },
		"WaitsWithNoLock":        func(t *testing.T, url string) { keepsNoLockWhileItWaits(t, url, false) },
		"SupersedesAtTheCommit":  supersedesAtTheCommit,
		"WaitsForItsKey":         waitsForItsKey,
		"UnderRepeatableRead":    debouncesUnderRepeatableRead,
		"FromSQL":                debouncesFromSQL,
	})
}

// atOnce is a debounce key with no quiet time.
var atOnce = slmq.Debounce("k", 0)

// awaits claims until it gets one task, which must have this payload.
func (m manual) awaits(c adapters.Claim, payload string) *adapters.Delivery {
	m.t.Helper()
	c.Max, c.Lease = 10, time.Hour
	var got []*adapters.Delivery
	expect.Eventually(m.t, "a delivery", func() bool {
		reply, err := m.q.Exchange(m.t.Context(), nil, c)
		expect.NoError(m.t, err)
		got = reply.Deliveries
		return len(got) > 0
	})
	expect.Equal(m.t, "the deliveries, and the payload", []any{len(got), string(got[0].Payload)}, []any{1, payload})
	return got[0]
}

func keepsATaskFromStarting(t *testing.T, url string) {
	m := newManual(t, url)
	for _, delay := range []time.Duration{0, time.Millisecond} { // it is in line, or the upkeep is to put it there
		for payload, end := range map[string]func(pgx.Tx) error{
			"1": func(tx pgx.Tx) error { return tx.Rollback(t.Context()) },
			"2": func(tx pgx.Tx) error { return tx.Commit(t.Context()) },
		} {
			id, tx := m.push(1, slmq.Debounce("k", delay)), m.begin()
			expect.Equal(t, "the id", m.mustPushIn(tx, 2, atOnce), id)
			m.awaitStatus(id, slmq.StatusWaiting)
			m.push(3)
			m.runs(3)
			expect.NoError(t, end(tx))
			m.finish(m.awaits(adapters.Claim{}, payload))
		}
	}
}

func holdsUpNoPredecessor(t *testing.T, url string) {
	m := newManual(t, url)
	first := m.push(1, atOnce)
	m.takes(1)
	second, tx := m.push(2, atOnce), m.begin()
	m.mustPushIn(tx, 3, atOnce)
	m.change(adapters.Cancel, first)
	m.takes()
	m.commit(tx)
	m.takes()
	expect.Equal(t, "the wait for the cancelled lease", time.Until(m.task(second).DueAt).Round(30*time.Minute), time.Hour)
	m.change(adapters.Retry, second)

	running := m.takes(3)
	m.push(4, atOnce)
	tx = m.begin()
	m.mustPushIn(tx, 5, atOnce)
	m.finish(running...)
	m.takes()
	expect.NoError(t, tx.Rollback(t.Context()))
	m.runs(4)
}

// supersedesAtTheCommit has a task fail while nobody can see its successor yet.
func supersedesAtTheCommit(t *testing.T, url string) {
	m := newManual(t, url)
	first := m.push(1, atOnce)
	superseded := func() bool {
		page, err := m.q.List(t.Context(), adapters.Query{IDs: []string{first}, Limit: 1})
		expect.NoError(t, err)
		return page.Tasks[0].Superseded
	}
	running, tx := m.takes(1), m.begin()
	m.mustPushIn(tx, 2, atOnce)
	reply, err := m.q.Exchange(t.Context(), []adapters.Settle{{Delivery: running[0], Verb: adapters.Bury}}, adapters.Claim{})
	expect.NoError(t, err, batch.First(reply.Errors))
	expect.Equal(t, "whether it is superseded before the commit", superseded(), false)

	m.commit(tx)
	expect.Equal(t, "whether it is superseded after the commit", superseded(), true)
	m.finish(m.awaits(adapters.Claim{}, "2"))
	expect.Equal(t, "whether it is superseded after the successor's run", superseded(), true)
}

// holdsUpNoLine replaces a task that a limit holds back, and rolls back once the limit has room.
func holdsUpNoLine(t *testing.T, url string, fair bool) {
	m := newManual(t, url)
	rule := &adapters.Rule{Name: "job", Limit: adapters.Limit{Running: 1}}
	claim := adapters.Claim{Fair: fair, Limits: &adapters.Limits{Jobs: map[string]*adapters.Rule{"job": rule}, Digest: "one"}}
	finish := func(d *adapters.Delivery) {
		reply, err := m.q.Exchange(t.Context(), []adapters.Settle{{Delivery: d, Verb: adapters.Done}}, claim)
		expect.NoError(t, err, batch.First(reply.Errors))
	}
	m.push(1, slmq.Key("a"))
	m.push(2, slmq.Key("b"), atOnce)
	m.push(3, slmq.Key("b"))
	m.push(4, slmq.Key("c"))
	running, tx := m.claims(claim, 1)[0], m.begin()
	m.mustPushIn(tx, 5, slmq.Key("b"), atOnce)
	finish(running)
	finish(m.awaits(claim, "3"))
	finish(m.awaits(claim, "4"))
	m.claims(claim)
	expect.NoError(t, tx.Rollback(t.Context()))
	m.awaits(claim, "2")
}

// losesARaceWithAClaim has a push wait for a claim of its task. It must then keep no lock on that.
func losesARaceWithAClaim(t *testing.T, url string) {
	m := newManual(t, url)
	first := m.push(1, atOnce)
	claim := m.lock("SELECT api_claim('mail', 1, 7, 3600000000, false, NULL, NULL, NULL)")
	tx, pushed := m.begin(), make(chan string, 1)
	go func() {
		id, err := m.pushIn(tx, 2, atOnce)
		if err != nil {
			t.Error(err)
		}
		pushed <- id
	}()
	m.awaitBlocked(claim)
	m.commit(claim)
	second := receive(t, pushed)
	m.commit(m.lock("SELECT FROM task_states FOR UPDATE NOWAIT"))
	m.commit(tx)
	expect.Equal(t, "the payloads", string(m.task(first).Payload)+string(m.task(second).Payload), "12")
	m.takes()
}

// keepsNoLockWhileItWaits has a push lose one task to a claim, and then wait for a frozen claim of its other task.
func keepsNoLockWhileItWaits(t *testing.T, url string, inTx bool) {
	m := newManual(t, url)
	other := slmq.Debounce("other", 0)
	claimed, waiting := m.push(1, atOnce), m.push(2, other)
	claim := m.lock("SELECT api_claim('mail', 1, 7, 3600000000, false, NULL, NULL, NULL)")
	frozen := m.lock("SELECT api_candidates('mail', NULL, 1)")
	pusher, tx, pushed := m.Pusher(), m.begin(), make(chan error, 1)
	if inTx {
		pusher = pusher.InTx(postgres.Tx(tx))
	}
	go func() {
		_, err := pusher.Queue("mail").PushTasks(t.Context(), slmq.NewTask("job", 3, atOnce), slmq.NewTask("job", 4, other))
		pushed <- errors.Join(err, tx.Commit(t.Context()))
	}()
	m.awaitBlocked(claim)
	m.commit(claim)
	m.awaitBlocked(frozen)
	m.commit(m.lock("SET LOCAL lock_timeout = '20s'; SELECT FROM task_states WHERE lease = 7 FOR UPDATE"))

	expect.NoError(t, frozen.Rollback(t.Context()), receive(t, pushed))
	expect.Equal(t, "the payloads", string(m.task(claimed).Payload)+string(m.task(waiting).Payload), "14")
}

func waitsForItsKey(t *testing.T, url string) {
	m := newManual(t, url)
	tx, second, pushed := m.begin(), m.begin(), make(chan error, 1)
	id := m.mustPushIn(tx, 1, atOnce)
	expect.Equal(t, "the id of a second push", m.mustPushIn(tx, 2, atOnce), id)
	go func() {
		_, err := m.pushIn(second, 3, atOnce)
		pushed <- errors.Join(err, second.Commit(t.Context()))
	}()
	m.awaitBlocked(tx)
	m.push(9, slmq.Debounce("other", 0))
	m.runs(9)
	m.commit(tx)
	expect.NoError(t, receive(t, pushed))
	expect.Equal(t, "the payload", string(m.task(id).Payload), "3")
	m.runs(3)
}

func debouncesUnderRepeatableRead(t *testing.T, url string) {
	m := newManual(t, url)
	failsAfter := func(what string, meanwhile func()) {
		t.Helper()
		tx := m.begin(pgx.RepeatableRead)
		ask[int](t, tx, "SELECT 1") // takes the snapshot
		meanwhile()
		_, err := m.pushIn(tx, 9, atOnce)
		expect.Equal(t, "the code for a task that was "+what+" since the snapshot", sqlState(err), "40001")
		expect.NoError(t, tx.Rollback(t.Context()))
	}
	m.takes() // creates the schema
	var running []*adapters.Delivery
	failsAfter("pushed", func() { m.push(1, atOnce) })
	failsAfter("replaced", func() { m.push(2, atOnce) })
	failsAfter("claimed", func() { running = m.takes(2) })

	tx := m.begin(pgx.RepeatableRead)
	ask[int](t, tx, "SELECT 1")
	m.finish(running...)
	m.mustPushIn(tx, 3, atOnce)
	m.mustPushIn(tx, 4, atOnce)
	m.commit(tx)
	m.runs(4)
}

func debouncesFromSQL(t *testing.T, url string) {
	m := newManual(t, url)
	conn, id := m.sql(), m.push(1, slmq.Group("g"), slmq.Debounce("k", time.Hour))
	got := ask[string](t, conn, `SELECT push('mail', 'job', 2, group_id => 'g', debounce => 'k', max_delay => '1 millisecond',
		delay => '1 millisecond')`)
	expect.Equal(t, "the id", got, id)
	m.awaits(adapters.Claim{}, "2")
}
