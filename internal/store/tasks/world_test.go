package tasks_test

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const lease = time.Hour

// queues are those of every world. In a Cluster they are in different slots.
var queues = []string{"a", "b"}

// servers are those that the worlds of one test share: none for SQLite.
type servers struct {
	redisNodes  []string // their addresses
	postgresURL string
}

func startRedis(t *testing.T) servers { return servers{redisNodes: []string{testserver.Redis(t).Addr}} }

func startPostgres(t *testing.T) servers {
	return servers{postgresURL: testserver.PostgresURL(testserver.Postgres(t, testserver.ManyConnections).Addr)}
}

func startCluster(t *testing.T) (s servers) {
	for _, node := range testserver.RedisCluster(t) {
		s.redisNodes = append(s.redisNodes, node.Addr)
	}
	return s
}

func (s servers) clustered() bool { return len(s.redisNodes) > 1 }

func (s servers) client() goredis.UniversalClient {
	return goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: s.redisNodes, ReadTimeout: time.Minute})
}

func onEveryStore(t *testing.T, test func(*testing.T, servers)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, servers{}) })
	t.Run("Redis", func(t *testing.T) { test(t, startRedis(t)) })
	t.Run("Cluster", func(t *testing.T) { test(t, startCluster(t)) })
	t.Run("Postgres", func(t *testing.T) { test(t, startPostgres(t)) })
}

// sideBySide runs subtests that mostly wait, more at once than [testing.T.Parallel] would.
func sideBySide(t *testing.T, n int, test func(t *testing.T, i int)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 16)
	for i := range n {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint(i), func(t *testing.T) { test(t, i) })
		})
	}
	running.Wait()
}

// world is an empty store, which any number of processes connect to.
type world struct {
	*testing.T
	servers
	url     string
	history adapters.History
	pushed  int

	prefix string                  // of its keys in Redis, or its schema in Postgres
	admin  goredis.UniversalClient // nil but for Redis

	observer  *process // one that has no faults
	processes []*process
}

func newWorld(t *testing.T, s servers) *world {
	w := &world{T: t, servers: s, history: adapters.History{Age: time.Hour, Count: 100_000}}
	switch {
	case s.postgresURL != "":
		w.prefix = "s" + strings.ToLower(rand.Text())
		w.url = s.postgresURL + "&schema=" + w.prefix
	case s.redisNodes == nil:
		w.url = rig.SQLite(t)
	default:
		w.prefix, w.admin = rand.Text(), s.client()
		w.url = "redis:?prefix=" + w.prefix
		t.Cleanup(func() { _ = w.admin.Close() })
	}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, p := range w.processes {
			closing.Go(p.close)
		}
		closing.Wait()
	})
	w.observer = w.start()
	return w
}

func (w *world) key(queue, name string) string { return w.prefix + ":{queue:" + queue + "}:" + name }

// undelivered returns how many entries the outboxes have.
func (w *world) undelivered() (entries int64) {
	for i := 0; i < len(queues) && w.admin != nil; i++ {
		n, err := w.admin.LLen(w.Context(), w.key(queues[i], "outbox")).Result()
		w.must(err)
		entries += n
	}
	return entries
}

// flushOutboxes returns when no signal is on its way, even if other processes are passing some on.
func (w *world) flushOutboxes() {
	if w.admin == nil {
		return
	}
	received := func() (marks []map[string]string) {
		for _, queue := range queues {
			marks = append(marks, w.admin.HGetAll(w.Context(), w.key(queue, "received")).Val())
		}
		return marks
	}
	expect.Eventually(w.T, "the outboxes are empty", func() bool {
		for _, queue := range queues { // any update flushes its queue's outbox
			w.observer.queue(queue).Table().Update(w.Context(), []adapters.Update{{ID: "absent"}})
		}
		before := received()
		return w.undelivered() == 0 && reflect.DeepEqual(before, received())
	})
}

// expectNothingLeft lets the history pass, and checks that the store then has nothing of any task.
func (w *world) expectNothingLeft() {
	w.Helper()
	w.history = adapters.History{}
	sweeper := w.start()
	var left []string
	for range 30 { // each claim trims a chunk, and a follow-up may free the tree that it follows
		for _, queue := range queues {
			w.equal("what is left to claim", jobsOf(sweeper.claim(queue, 1)), []string(nil))
		}
		w.flushOutboxes()
		if left = w.contents(); left == nil {
			return
		}
	}
	w.Fatalf("the store still has %.2000s", fmt.Sprint(left))
}

// ofTheQueue matches the keys that a queue or the store keeps when there are no tasks.
var ofTheQueue = regexp.MustCompile(`\{catalog\}|\{limits\}|\{store:\d+\}:meta$|:(states|received|erased|pages(:\w+)?|page:\d+|timers|pausedgroups)$`)

// contents describes what the store has of tasks.
func (w *world) contents() (found []string) {
	if w.postgresURL != "" {
		return w.rowsIn("pgx", w.postgresURL+"&search_path="+w.prefix, "task_bodies", "task_states", "unique_keys", "completions")
	}
	if w.admin == nil {
		file := strings.TrimPrefix(w.url, "sqlite:") + "?_pragma=busy_timeout(60000)"
		return w.rowsIn("sqlite", file, "task_bodies", "task_states", "task_failures", "unique_keys", "group_ends")
	}
	for _, addr := range w.redisNodes {
		node := servers{redisNodes: []string{addr}}.client()
		keys, err := node.Keys(w.Context(), w.prefix+":*").Result()
		w.must(errors.Join(err, node.Close()))
		for _, key := range keys {
			if !ofTheQueue.MatchString(key) {
				found = append(found, key)
			}
		}
	}
	for _, queue := range queues {
		for _, id := range w.admin.HKeys(w.Context(), w.key(queue, "states")).Val() {
			if id != "" { // the queue's own record
				found = append(found, id)
			}
		}
	}
	return found
}

// rowsIn describes those tables of an SQL database that are not empty.
func (w *world) rowsIn(driver, source string, tables ...string) (found []string) {
	db, err := sql.Open(driver, source)
	w.must(err)
	defer db.Close()
	for _, table := range tables {
		var rows int
		w.must(db.QueryRowContext(w.Context(), "SELECT count(*) FROM "+table).Scan(&rows))
		if rows > 0 {
			found = append(found, fmt.Sprint(rows, " rows in ", table))
		}
	}
	return found
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func task(queue, job string, children ...adapters.Node) adapters.Node {
	n := adapters.Node{Queue: queue, Message: adapters.Message{Job: job, Payload: []byte(job), Profile: adapters.DefaultProfile}}
	if len(children) > 0 {
		n.Plan = &adapters.Plan{Children: children}
	}
	return n
}

func jobsOf(deliveries []*adapters.Delivery) (jobs []string) {
	for _, d := range deliveries {
		jobs = append(jobs, d.Job)
	}
	return jobs
}
