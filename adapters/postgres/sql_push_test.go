package postgres_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestPushFromSQL(t *testing.T) {
	onOneServer(t, map[string]func(*testing.T, string){
		"TakesTheOptions": func(t *testing.T, url string) { takesTheOptions(newApp(t, url)) },
		"UnderAnotherName": func(t *testing.T, url string) {
			takesTheOptions(newAppWith(t, url, queuemanager.Config{URL: url, Queues: map[string]queuemanager.QueueConfig{"mail": {Name: "post"}}}))
		},
		"ThroughAnOutbox": func(t *testing.T, url string) {
			takesTheOptions(newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)})))
		},
		"GroupsAndDebounces": func(t *testing.T, url string) {
			a := newApp(t, url)
			pushInOrder(t, a.sql())
			expectOrder(a)
		},
		"GroupsAndDebouncesThroughAnOutbox": func(t *testing.T, url string) {
			a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)}))
			pushInOrder(t, a.sql())
			expectOrder(a)
		},
		"GroupsAndDebouncesBeforeAnyRoute": func(t *testing.T, url string) {
			pushInOrder(t, newApp(t, url).sqlThenClose())
			expectOrder(newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)})))
		},
		"TakesPayloadsOfAnyType":        takesPayloadsOfAnyType,
		"KeepsAnyText":                  keepsAnyText,
		"RefusesMistakes":               refusesMistakes,
		"RefusesAnEncryptedQueue":       refusesAnEncryptedQueue,
		"InATrigger":                    pushesInATrigger,
		"BeforeAnyRoute":                movesWhatCameBeforeTheRoute,
		"ToAnOutboxInTheQueuesDatabase": keepsWhatIsInTheQueueItself,
		"FollowsTheWorkers":             routeFollowsTheWorkers,
	})
}

// sql returns a connection on which the name push finds slmq's function.
func (a *app) sql() *pgx.Conn {
	a.t.Helper()
	_, err := a.Migrate(a.t.Context())
	expect.NoError(a.t, err)
	conn := application(a.t, a.url)
	_, err = conn.Exec(a.t.Context(), "SET search_path = public, "+schemaOf(a.url))
	expect.NoError(a.t, err)
	return conn
}

// sqlThenClose is sql, and leaves no process that forwards.
func (a *app) sqlThenClose() *pgx.Conn {
	a.t.Helper()
	conn := a.sql()
	expect.NoError(a.t, a.Close())
	return conn
}

// arrived waits for a task to leave any outbox.
func (a *app) arrived(id string) (task adapters.Task) {
	a.t.Helper()
	expect.Eventually(a.t, "the task to arrive", func() bool {
		task, _ = adapters.Inspect(a.Driver("mail")).Find(a.t.Context(), id)
		return !task.DueAt.IsZero()
	})
	return task
}

func takesTheOptions(a *app) {
	t, conn, before := a.t, a.sql(), time.Now()
	id := ask[string](t, conn, `SELECT push('mail', 'send email', '{"to": "ann@example.com"}', delay => '1 hour', priority => 5, profile => 'gpu',
		key => 'acme & co', unique_key => 'k', attempts => 3, timeout => '90s', backoff => '1.5s', metadata => '{"a b": "ü=\n"}', keep_result => true)`)
	task := a.arrived(id)
	expect.Equal(t, "the task", task.Message, adapters.Message{
		ID: id, Job: "send email", Payload: []byte(`{"to": "ann@example.com"}`), Metadata: map[string]string{"a b": "ü=\n"}, Priority: 5,
		Profile: "gpu", Key: "acme & co", MaxAttempts: 3, Timeout: 90 * time.Second, Backoff: 1500 * time.Millisecond, Awaited: true,
	})
	expect.Equal(t, "the delay", task.DueAt.Sub(before).Round(10*time.Minute), time.Hour)
	holder, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 0, slmq.Unique("k"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)
	expect.Equal(t, "the holder", holder, id)

	past := ask[string](t, conn, `SELECT push('mail', 'job', 7, run_at => now() - interval '1 day', unique_key => 'p', unique_for => '1 hour')`)
	expect.Equal(t, "the payload", receive(t, a.work()), 7)
	a.awaitStatus(past, slmq.StatusFinished)
	_, err = a.Pusher().Queue("mail").Push(t.Context(), "job", 0, slmq.Unique("p"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)
}

// pushInOrder pushes a group of tasks whose priorities rise, two pushes of one debounce key, and a last task.
func pushInOrder(t *testing.T, conn *pgx.Conn) {
	_, err := conn.Exec(t.Context(), `SELECT push('mail', 'job', n, group_id => 'g', priority => n) FROM generate_series(1, 120) AS n;
		SELECT push('mail', 'job', n, debounce => 'k', delay => '1 hour', max_delay => '2 hours') FROM generate_series(-1, 0) AS n;
		SELECT push('mail', 'last', delay => '1 hour', retry_for => '3 days')`)
	expect.NoError(t, err)
}

// expectOrder checks the tasks of pushInOrder.
func expectOrder(a *app) {
	t, inspector := a.t, adapters.Inspect(a.Driver("mail"))
	var last adapters.Task
	expect.Eventually(t, "the last task to arrive", func() bool {
		page, _ := inspector.List(t.Context(), adapters.Query{Job: "last", Limit: 1})
		if len(page.Tasks) > 0 {
			last = page.Tasks[0]
		}
		return !last.DueAt.IsZero()
	})
	expect.Equal(t, "the time for retries", last.RetryFor, 72*time.Hour)
	expect.Equal(t, "waiting and pending", []int64{a.counts()[adapters.Waiting], a.counts()[adapters.Pending]}, []int64{1, 121})
	ran := a.work()
	for n := 1; n <= 120; n++ {
		expect.Equal(t, "the next task of the group", receive(t, ran), n)
	}
	id := a.push(7, slmq.Debounce("k", 0))
	expect.Equal(t, "whether Go replaced the task from SQL", strings.HasPrefix(id, adapters.RoutedIDPrefix), true)
	expect.Equal(t, "the payload", receive(t, ran), 7)
}

func takesPayloadsOfAnyType(t *testing.T, url string) {
	a := newApp(t, url)
	conn := a.sql()
	for argument, want := range map[string]string{
		``:                                 ``,
		`, NULL`:                           ``,
		`, '[1.0, "a"]'`:                   `[1.0, "a"]`,
		`, '{"b":1,"a":2}'::json`:          `{"b":1,"a":2}`,
		`, jsonb_build_object('a', 1)`:     `{"a": 1}`,
		`, '\x00ff'::bytea`:                "\x00\xff",
		`, (SELECT t FROM (SELECT 1 a) t)`: `{"a":1}`,
	} {
		id := ask[string](t, conn, `SELECT push('mail', 'job'`+argument+`)`)
		expect.Equal(t, "the payload for "+argument, string(a.task(id).Payload), want)
	}
	first := ask[string](t, conn, `SELECT push('mail', 'job', unique_key => 'k')`)
	expect.Equal(t, "the id of a duplicate", ask[string](t, conn, `SELECT push('mail', 'job', unique_key => 'k')`), first)
}

func keepsAnyText(t *testing.T, url string) {
	a := newApp(t, url)
	conn := a.sql()
	name := rapid.StringMatching(`[^\pC]{1,20}`)
	rapid.Check(t, func(r *rapid.T) {
		job, key, metadata := name.Draw(r, "job"), name.Draw(r, "key"), rapid.MapOfN(name, rapid.StringMatching(`[^\x00]*`), 1, 3).Draw(r, "metadata")
		task := a.arrived(ask[string](t, conn, `SELECT push('mail', $1, key => $2, metadata => $3)`, job, key, metadata))
		expect.Equal(r, "the job and the key", task.Job+"\n"+task.Key, job+"\n"+key)
		expect.Equal(r, "the metadata", task.Metadata, metadata)
	})
}

func refusesMistakes(t *testing.T, url string) {
	a := newApp(t, url)
	conn := a.sql()
	for arguments, want := range map[string]string{
		`NULL, 'job'`:                                                      "needs a queue and a job",
		`'mail', ''`:                                                       "the job name must be",
		`'mail', E'a\nb'`:                                                  "the job name must be",
		`repeat('q', 201), 'job'`:                                          "the queue name must be",
		`'mail', 'job', 'not JSON'`:                                        "invalid input syntax for type json",
		`'mail', 'job', delay => '-1s'`:                                    "negative",
		`'mail', 'job', delay => '1s', run_at => now()`:                    "not both",
		`'mail', 'job', delay => '200 years'`:                              "100 years",
		`'mail', 'job', run_at => 'infinity'`:                              "100 years",
		`'mail', 'job', attempts => 0`:                                     "above zero",
		`'mail', 'job', unique_for => '1s'`:                                "needs a unique_key",
		`'mail', 'job', profile => 'a,b'`:                                  "comma",
		`'mail', 'job', metadata => '{"a": 1}'`:                            "object of strings",
		`'mail', 'job', metadata => '[]'`:                                  "object of strings",
		`'mail', 'job', max_delay => '1s'`:                                 "needs a debounce key",
		`'mail', 'job', debounce => 'k', unique_key => 'k'`:                "both debounced and unique",
		`'mail', 'job', debounce => 'k', delay => '2s', max_delay => '1s'`: "shorter than the delay",
		`'mail', 'job', attempts => 2, retry_for => '1s'`:                  "not both",
		`'mail', 'job', dedup => 'd'`:                                      "FIFO",
		`'mail', 'job', repeat('x', 33554433)::bytea`:                      "over the limit",
	} {
		_, err := conn.Exec(t.Context(), `SELECT push(`+arguments+`)`)
		expect.ErrorContains(t, err, want)
	}
	expect.Equal(t, "tasks", a.counts()[adapters.Waiting]+a.counts()[adapters.Pending], 0)
}

func pushesInATrigger(t *testing.T, url string) {
	a := newApp(t, url)
	conn := a.sql()
	_, err := conn.Exec(t.Context(), strings.ReplaceAll(`RESET search_path;
		CREATE TABLE users (id int, email text);
		CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM slmq.push('mail', 'welcome', NEW);
			RETURN NULL;
		END $$;
		CREATE TRIGGER welcome AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION welcome();`, "slmq", schemaOf(url)))
	expect.NoError(t, err)
	for _, statement := range []string{`BEGIN; INSERT INTO users VALUES (1, 'no'); ROLLBACK`, `INSERT INTO users VALUES (2, 'ann@example.com')`} {
		_, err = conn.Exec(t.Context(), statement)
		expect.NoError(t, err)
	}

	type user struct {
		ID    int
		Email string
	}
	users := make(chan user, 2)
	a.Start(slmq.Handle(slmq.Define[user]("welcome"), slmq.JobFunc[user](func(_ context.Context, u user) error {
		users <- u
		return nil
	})), "mail")
	expect.Equal(t, "the user", receive(t, users), user{2, "ann@example.com"})
}

func movesWhatCameBeforeTheRoute(t *testing.T, url string) {
	other := newApp(t, url)
	conn, foreign := other.sql(), other.Push("mail", 1)[0]
	delayed := ask[string](t, conn, `SELECT push('mail', 'job', 0, delay => '1 hour', unique_key => 'k')`)
	ask[int](t, conn, `SELECT count(push('mail', 'job', n)) FROM generate_series(1, 250) AS n`)

	a := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)}))
	expect.Equal(t, "the delay", time.Until(a.arrived(delayed).DueAt).Round(10*time.Minute), time.Hour)
	expect.Equal(t, "waiting", a.counts()[adapters.Waiting], 250)
	_, err := a.Pusher().Queue("mail").Push(t.Context(), "job", 0, slmq.Unique("k"))
	expect.ErrorIs(t, err, slmq.ErrDuplicate)
	expect.Eventually(t, "only the task that Go pushed to stay", func() bool {
		return other.counts()[adapters.Waiting] == 1 && other.counts()[adapters.Pending] == 0
	})
	other.task(foreign)
}

// keepsWhatIsInTheQueueItself spells the outbox's URL in another way than the queue's.
func keepsWhatIsInTheQueueItself(t *testing.T, url string) {
	a := newAppWith(t, url, withOutbox(url+"&application_name=outbox", queuemanager.QueueConfig{URL: url}))
	id := ask[string](t, a.sql(), `SELECT push('mail', 'job', 1)`)
	a.arrived(id)
	a.sql() // records the route again
	expect.Equal(t, "the status", a.task(id).Status, slmq.StatusWaiting)
}

// routeFollowsTheWorkers moves a queue from SQLite into the database, with no migration.
func routeFollowsTheWorkers(t *testing.T, url string) {
	conn := newApp(t, url).sql()
	routed := func() bool { return ask[bool](t, conn, `SELECT EXISTS (SELECT FROM routes)`) }
	before := newAppWith(t, url, withOutbox(url, queuemanager.QueueConfig{URL: rig.SQLite(t)}))
	expect.Eventually(t, "a route", routed)
	before.arrived(ask[string](t, conn, `SELECT push('mail', 'job', 1)`))
	expect.NoError(t, before.Close())

	ran := newApp(t, url).work()
	expect.Eventually(t, "no route", func() bool { return !routed() })
	ask[string](t, conn, `SELECT push('mail', 'job', 2)`)
	expect.Equal(t, "the payload", receive(t, ran), 2)
}

func refusesAnEncryptedQueue(t *testing.T, url string) {
	encrypt := &queuemanager.EncryptConfig{Keys: []string{strings.Repeat("A", 43)}}
	for _, mail := range []queuemanager.QueueConfig{{Encrypt: encrypt}, {Encrypt: encrypt, URL: rig.SQLite(t), Outbox: url}} {
		encrypted := newAppWith(t, url, queuemanager.Config{URL: url, Queues: map[string]queuemanager.QueueConfig{"mail": mail}})
		conn := encrypted.sqlThenClose()
		_, err := conn.Exec(t.Context(), `SELECT push('mail', 'job', 1)`)
		expect.ErrorContains(t, err, "the queue is encrypted")
		ask[string](t, conn, `SELECT push('other', 'job', 1)`)
	}

	plain := newAppWith(t, url, queuemanager.Config{URL: url, Queues: map[string]queuemanager.QueueConfig{"mail": {}}})
	ask[string](t, plain.sql(), `SELECT push('mail', 'job', 2)`)
	expect.Equal(t, "the payload once the queue is plain again", receive(t, plain.work()), 2)
}
