//go:build unix

package failures

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// database opens a SQLite file as another program would.
func (s *site) database(path string) *sql.DB {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	s.must(err)
	db.SetMaxOpenConns(1)
	s.Cleanup(func() { _ = db.Close() })
	return db
}

func (s *site) redis(addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr, ReadTimeout: testTimeout})
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *site) pushes(n int, o order) []push {
	return slices.Repeat([]push{{Queue: s.queue, Order: o}}, n)
}

func processesShareALockedFile(s *site) {
	s.onlyOn("sqlite")
	const each = 100
	locked := filepath.Join(s.TempDir(), "locked")
	meetTheLock := func(a *app) { a.Pace, a.LastAfter = 30*time.Millisecond, locked }
	var all []*process
	for range 4 {
		all = append(all, s.launch(working(s.queue)), s.producer(s.pushes(each, order{Label: "task"}), meetTheLock))
	}
	s.eventually("the first run", func() bool { return len(s.journal(started)) > 0 })
	db := s.database(s.place)
	_, err := db.Exec("BEGIN IMMEDIATE")
	s.must(err)
	s.must(os.WriteFile(locked, nil, 0o600))
	time.Sleep(3 * time.Second)
	_, err = db.Exec("ROLLBACK")
	s.must(err)

	for _, p := range all {
		p.awaitReady()
	}
	ids := s.journal(pushed).ids()
	expect.Equal(s, "the refusals", s.journal(refused), nil)
	s.await(succeeded, ids...)
	s.awaitRest(0)
	s.ranOnce(ids...)
	for _, p := range all {
		p.stop()
		expect.Equal(s, "the complaints of "+p.name, p.logged(`"level":"warn"`)+p.logged(`"level":"error"`), 0)
	}
}

// fillUp pushes until a push fails.
func (s *site) fillUp(settings ...setting) {
	s.Helper()
	s.producer(s.pushes(100, order{Label: "task", Ballast: strings.Repeat("x", 50_000)}), settings...).awaitReady().stop()
	if accepted := len(s.journal(pushed)); accepted == 0 || len(s.journal(refused)) == 0 {
		s.Fatalf("%d pushes were accepted, and then: %+v", accepted, s.journal(refused))
	}
}

// drain starts a worker, and checks that it runs just what producers have pushed.
func (s *site) drain() {
	s.Helper()
	ids := s.journal(pushed).ids()
	s.worker()
	s.await(succeeded, ids...)
	s.awaitRest(0)
	expect.Equal(s, "the runs", len(s.journal(started)), len(ids))
}

func aFullDiskRefusesPushes(s *site) {
	s.onlyOn("sqlite")
	s.fillUp(func(a *app) { a.MaxFileSize = 1 << 20 })
	s.drain()
	var verdict string
	s.must(s.database(s.place).QueryRow("PRAGMA integrity_check").Scan(&verdict))
	expect.Equal(s, "the integrity check", verdict, "ok")
}

func aFullRedisRefusesPushesAndDrains(s *site) {
	s.onlyOn("redis")
	server := s.redis(s.place)
	s.must(server.ConfigSet(s.Context(), "maxmemory", "4mb").Err())
	s.fillUp()
	s.must(server.ConfigSet(s.Context(), "maxmemory", "1").Err()) // so that it stays full to the end
	s.drain()
}

// footprint returns a function that measures the site's store: in rows on
// SQLite and Postgres, and in hundreds of bytes on Redis.
func (s *site) footprint() func() int {
	url := s.storeURL()
	if addr, ok := strings.CutPrefix(url, "redis://"); ok {
		const script = `local n = 0 for _, key in ipairs(redis.call("KEYS", "*")) do n = n + (redis.call("MEMORY", "USAGE", key, "SAMPLES", 0) or 0) end return n`
		client := s.redis(addr)
		return func() int {
			size, err := client.Eval(s.Context(), script, nil).Int()
			s.must(err)
			return size / 100
		}
	}
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		return s.rowCounter(s.database(path), `SELECT name FROM sqlite_schema WHERE type = 'table'`)
	}
	db, err := sql.Open("pgx", strings.Replace(url, "&schema=", "&search_path=", 1))
	s.must(err)
	s.Cleanup(func() { _ = db.Close() })
	return s.rowCounter(db, `SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()`)
}

// rowCounter returns a function that counts the rows of the tables that a query names.
func (s *site) rowCounter(db *sql.DB, tables string) func() int {
	return func() (rows int) {
		var query string
		s.must(db.QueryRow(`SELECT 'SELECT ' || string_agg('(SELECT count(*) FROM ' || name || ')', ' + ') FROM (` + tables + `) t`).Scan(&query))
		s.must(db.QueryRow(query).Scan(&rows))
		return rows
	}
}

func resourcesLevelOff(s *site) {
	s.useStore()
	s.useShortLease()
	s.config.Defaults.History = queuemanager.HistoryConfig{Age: time.Second, Count: 10}
	perRound := min(testapp.Scale(600, 100_000), s.capacity)
	worker, footprint := s.worker(), s.footprint()
	plain := order{Label: "task"}

	round := func() (vitals, int) {
		before := len(s.journal(succeeded))
		s.pushMany(perRound/2, plain)
		s.pushMany(perRound/6, plain, slmq.Children(obey.Task(plain), obey.Task(plain)))
		s.eventually("the round's end", func() bool { return len(s.journal(succeeded))-before >= perRound/2+perRound/6*3 })
		s.awaitRest(0)
		time.Sleep(2*s.shortLease + time.Second) // a store remembers a success for two leases
		s.await(succeeded, s.push(plain))        // a broker may trim only as it works
		return worker.vitals(), footprint()
	}
	first, firstSize := round()
	second, _ := round()

	s.until(func() error {
		if size := footprint(); size > firstSize*5/4+20 {
			s.push(plain)
			return fmt.Errorf("the store has grown from %d to %d", firstSize, size)
		}
		return nil
	})
	atMost(s, "the heap", second.Heap, first.Heap+1<<20)
	atMost(s, "the goroutines", second.Goroutines, first.Goroutines+20)
	atMost(s, "the open files", second.Files, first.Files+10)
}
