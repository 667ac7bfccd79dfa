package postgres_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

func TestOutbox(t *testing.T) {
	beanstalkd := func(t *testing.T) string { return "beanstalk://" + testserver.Beanstalkd(t).Addr }
	onOneServer(t, map[string]func(*testing.T, string){
		"ToSQLite": func(t *testing.T, url string) { forwards(t, url, queuemanager.QueueConfig{URL: rig.SQLite(t)}) },
		"ToRedis": func(t *testing.T, url string) {
			forwards(t, url, queuemanager.QueueConfig{URL: "redis://" + testserver.Redis(t).Addr})
		},
		"ToBeanstalkdWithTheSameStore": func(t *testing.T, url string) {
			forwards(t, url, queuemanager.QueueConfig{URL: beanstalkd(t), Store: url})
		},
		"ToItsOwnDatabase":   func(t *testing.T, url string) { pushesStraight(t, url) },
		"KeepsGroupsInOrder": keepsGroupsInOrder,
		"IsNotOvertaken":     outboxIsNotOvertaken,
		"CarriesAGraph": func(t *testing.T, url string) {
			carriesAGraph(t, url, queuemanager.QueueConfig{URL: rig.SQLite(t)})
		},
		"CarriesAGraphToItsOwnDatabase": func(t *testing.T, url string) { carriesAGraph(t, url, queuemanager.QueueConfig{URL: url}) },
		"KeepsTheOrder":                 keepsTheOrder,
		"CountsForUntilEmpty":           countsForUntilEmpty,
		"WaitsOutAnOutage":              waitsOutAnOutage,
		"OffloadsOrBuries":              func(t *testing.T, url string) { offloadsOrBuries(t, url, beanstalkd(t)) },
		"RetriesOnlyTheLastDebounced":   retriesOnlyTheLastDebouncedPush,
		"MustHaveTransactions":          outboxMustHaveTransactions,
	})
}

func withOutbox(url string, mail queuemanager.QueueConfig) queuemanager.Config {
	mail.Outbox = url
	return queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{"mail": mail}}
}

func forwards(t *testing.T, url string, mail queuemanager.QueueConfig) {
	a := newAppWith(t, url, withOutbox(url, mail))
	holder := a.Push("mail", 1, slmq.Unique("held"), slmq.Delay(time.Hour))[0]
	tx := a.begin()
	undone := a.mustPushIn(tx, 9)
	expect.NoError(t, tx.Rollback(t.Context()))

	tx, before := a.begin(), time.Now()
	tree := a.mustPushIn(tx, 1, slmq.Children(slmq.NewTask("job", 2)), slmq.Unique("free"))
	duplicate := a.mustPushIn(tx, 9, slmq.Unique("held"))
	delayed := a.mustPushIn(tx, 9, slmq.Delay(time.Hour), slmq.Priority(3), slmq.UniqueFor("period", time.Hour))
	plain := a.mustPushIn(tx, 3)
	after := time.Now()
	a.lacks(plain)
	a.commit(tx)

	ran, sum := a.work(), 0
	for range 3 {
		sum += 1 << receive(t, ran)
	}
	expect.Equal(t, "the payloads that ran, as bits", sum, 0b1110)
	a.awaitStatus(tree, slmq.StatusFinished)
	a.awaitStatus(plain, slmq.StatusFinished)
	outbox := open(t, connect(t, url), "outgoing/mail")
	expect.Eventually(t, "the outbox to empty", func() bool {
		stats, err := outbox.Stats(t.Context())
		return err == nil && stats.Counts[adapters.Waiting]+stats.Counts[adapters.Running]+stats.Counts[adapters.Failed] == 0
	})
	a.lacks(undone)
	a.lacks(duplicate)
	a.task(holder)

	task := a.task(delayed)
	expect.Equal(t, "the priority", task.Priority, 3)
	expect.Equal(t, "it is due an hour after its push", !task.DueAt.Before(before.Add(time.Hour-time.Second)) && task.DueAt.Before(after.Add(61*time.Minute)), true)
	id, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 9, slmq.Unique("period"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)
	expect.Equal(t, "the holder of the key", id, delayed)
}

func outboxIsNotOvertaken(t *testing.T, url string) {
	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)}))
	outbox := open(t, connect(t, url), "outgoing/mail")
	expect.NoError(t, outbox.Pause(t.Context(), true))
	tx := a.begin()
	debounced := a.mustPushIn(tx, 1, slmq.Debounce("key", time.Hour))
	a.mustPushIn(tx, 3, slmq.Group("group"))
	a.commit(tx)
	a.Push("mail", 1, slmq.Debounce("key", 2*time.Hour), slmq.Metadata("push", "last"))
	for _, payload := range []int{4, 5} {
		_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", payload, slmq.Group("group"))
		expect.NoError(t, err)
	}
	a.task(a.Push("mail", 1, slmq.Delay(time.Hour))[0]) // a plain push does not wait
	expect.NoError(t, outbox.Pause(t.Context(), false))

	ran := a.work()
	expect.Equal(t, "the payloads that ran", []int{receive(t, ran), receive(t, ran), receive(t, ran)}, []int{3, 4, 5})
	expect.Equal(t, "the debounced task's metadata", a.task(debounced).Metadata["push"], "last")
}

func carriesAGraph(t *testing.T, url string, mail queuemanager.QueueConfig) {
	a := newAppWith(t, url, withOutbox(url, mail))
	graph := slmq.Graph(slmq.NewTask("job", 2, slmq.After("first")), slmq.NewTask("job", 1, slmq.Name("first")))
	tx := a.begin()
	_, err := a.Pusher().Queue("mail").InTx(postgres.Tx(tx)).PushTask(t.Context(), graph.With(slmq.OnEnded(slmq.NewTask("job", 3))))
	expect.NoError(t, err)
	a.commit(tx)
	ran := a.work()
	expect.Equal(t, "the payloads that ran", []int{receive(t, ran), receive(t, ran), receive(t, ran)}, []int{1, 2, 3})
}

func pushesStraight(t *testing.T, url string) {
	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: url}))
	tx := a.begin()
	a.mustPushIn(tx, 1, slmq.Unique("k"))
	_, err := a.pushIn(tx, 1, slmq.Unique("k"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)
	a.commit(tx)
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 1)
}

// keepsGroupsInOrder has two processes forward.
func keepsGroupsInOrder(t *testing.T, url string) {
	sqs := "sqs://us-east-1?create=true&endpoint=http://" + testserver.Moto(t).Addr
	config := withOutbox(url, queuemanager.QueueConfig{URL: sqs, Name: "mail.fifo", Concurrency: 1}) // the emulator lets overlapping receives share a group
	a := newAppWith(t, url, config)
	newAppWith(t, url, config)
	const groups, each = 3, 8
	tx := a.begin()
	for n := range groups * each {
		a.mustPushIn(tx, n, slmq.Group(strconv.Itoa(n%groups)))
	}
	a.commit(tx)

	ran, next := a.work(), [groups]int{0, 1, 2}
	for range groups * each {
		n := receive(t, ran)
		expect.Equal(t, "the next task of its group", n, next[n%groups])
		next[n%groups] += groups
	}
}

// keepsTheOrder has three processes forward several batches, in which the first of each two tasks must get their key.
func keepsTheOrder(t *testing.T, url string) {
	config := withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t), Concurrency: 1})
	a := newAppWith(t, url, config)
	newAppWith(t, url, config)
	newAppWith(t, url, config)
	const pairs = 250
	tx := a.begin()
	for n := range 2 * pairs {
		a.mustPushIn(tx, n, slmq.UniqueFor(strconv.Itoa(n/2), time.Hour))
	}
	a.commit(tx)
	ran := a.work()
	for n := range pairs {
		expect.Equal(t, "the next task", receive(t, ran), 2*n)
	}
}

func countsForUntilEmpty(t *testing.T, url string) {
	config := withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)})
	config.Strategies = map[string]queuemanager.Setting{"until-empty": "true"}
	conn := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: config.Queues["mail"].URL})).sqlThenClose()
	ask[int](t, conn, "SELECT count(push('mail', 'job', n)) FROM generate_series(1, 500) AS n")

	a := newAppWith(t, url, config)
	worker, err := a.Worker([]slmq.Handler{rig.Job(func(context.Context, int) error { return nil })}, "mail")
	expect.NoError(t, err)
	expect.NoError(t, worker.Run(t.Context()))
	expect.Equal(t, "runs", len(a.Outcomes()), 500)

	names, err := inspect.New(a.Manager).Queues(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "the queues that an operator sees", names, []string{"mail", "outgoing/mail"})
	_, err = a.Pusher().Queue("outgoing/mail").Push(t.Context(), "job", 1)
	expect.ErrorContains(t, err, "this is an outbox")
}

func waitsOutAnOutage(t *testing.T, url string) {
	redis := testserver.Redis(t)
	redis.Kill()
	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: "redis://" + redis.Addr, Fallback: rig.SQLite(t)}))
	tx := a.begin()
	id := a.mustPushIn(tx, 1)
	a.commit(tx)
	expect.Eventually(t, "a failure to forward", func() bool { return a.Logs.FilterMessageSnippet("tasks go to the outbox").Len() > 0 })
	expect.Equal(t, "the status", a.task(id).Status, slmq.StatusPending)
	expect.Equal(t, "warnings about the spool", a.Logs.FilterMessageSnippet("spool").Len(), 0)

	redis.Restart()
	expect.Equal(t, "the payload", receive(t, a.work()), 1)
}

func offloadsOrBuries(t *testing.T, url, beanstalkd string) {
	large := bytes.Repeat([]byte("x"), 200_000)
	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: beanstalkd}))
	tx := a.begin()
	id, err := a.Pusher().InTx(postgres.Tx(tx)).Queue("mail").Push(t.Context(), "large", large)
	expect.NoError(t, err)
	a.commit(tx)
	a.awaitFailure(id)
	expect.NoError(t, a.Close())

	// The operator sets "offload", and retries the entry.
	config := withOutbox(url, queuemanager.QueueConfig{URL: beanstalkd, Offload: t.TempDir()})
	operator := rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{postgres.Adapter{}}, Inspecting: true})
	errs := adapters.Inspect(operator.Driver("outgoing/mail")).Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{id})
	expect.Equal(t, "errors", errs, nil)
	sizes := make(chan int, 1)
	newAppWith(t, url, config).Start(slmq.Handle(slmq.Define[[]byte]("large"), slmq.JobFunc[[]byte](func(_ context.Context, payload []byte) error {
		sizes <- len(payload)
		return nil
	})), "mail")
	expect.Equal(t, "the size", receive(t, sizes), len(large))
}

func retriesOnlyTheLastDebouncedPush(t *testing.T, url string) {
	redis := testserver.Redis(t)
	refused := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: "redis://nobody:wrong@" + redis.Addr}))
	tx := refused.begin()
	var ids []string
	for payload, key := range []string{"twice", "twice", "once", "again in a transaction", "again outside"} {
		ids = append(ids, refused.mustPushIn(tx, payload, slmq.Debounce(key, time.Millisecond)))
	}
	refused.commit(tx)
	for _, id := range ids {
		refused.awaitFailure(id)
	}
	expect.NoError(t, refused.Close())

	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: "redis://" + redis.Addr}))
	ran := a.work()
	_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 5, slmq.Debounce("again outside", time.Millisecond))
	expect.NoError(t, err)
	expect.Equal(t, "the payload", receive(t, ran), 5)
	tx = a.begin()
	a.mustPushIn(tx, 6, slmq.Debounce("again in a transaction", time.Millisecond))
	a.commit(tx)
	expect.Equal(t, "the payload", receive(t, ran), 6)

	outbox := open(t, connect(t, url), "outgoing/mail")
	expect.Equal(t, "errors", outbox.Change(t.Context(), adapters.Change{Action: adapters.Retry}, ids), nil)
	retried := []int{receive(t, ran), receive(t, ran)}
	slices.Sort(retried)
	expect.Equal(t, "the retried payloads", retried, []int{1, 2})
	for _, id := range []string{ids[0], ids[3], ids[4]} {
		a.awaitFailure(id)
		expect.Equal(t, "superseded", strings.Contains(a.task(id).Error, "a later push"), true)
	}
	expect.Equal(t, "further runs", len(ran), 0)
}

func (a *app) awaitFailure(id string) {
	a.t.Helper()
	expect.Eventually(a.t, "the entry to be buried", func() bool {
		task, _ := adapters.Inspect(a.Driver("mail")).Find(a.t.Context(), id)
		return task.Status == adapters.Failed
	})
}

func outboxMustHaveTransactions(t *testing.T, url string) {
	a := newAppWith(t, url, queuemanager.Config{URL: url, Defaults: queuemanager.QueueConfig{Outbox: rig.SQLite(t)}})
	_, err := a.Resolve("mail")
	expect.ErrorContains(t, err, "the outbox must be the URL of a Postgres database")
}
