package migrate_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func nothing() {}

func migrateNow(t *testing.T, broker adapters.Broker) bool {
	t.Helper()
	migrated, err := broker.(adapters.Migrator).Migrate(t.Context())
	expect.NoError(t, err)
	return migrated
}

// statusNow is a task's status in version 1, but for the intended differences.
func statusNow(id string, old adapters.Status) adapters.Status {
	switch {
	case strings.HasSuffix(id, "-tree-deleted.4"): // the child of a follow-up that can no longer be called for
		return ""
	case id == "rated-first": // its worker is shut out, and its lease has not ended
		return adapters.Pending
	case id == "mail-running" && old == adapters.Running: // its lease has ended, which Redis had yet to notice
		return adapters.Waiting
	}
	return old
}

func TestTasksRunAsTheyWouldHaveInVersion1(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		queues := s.open(t, s.connect(options(t), nothing))
		queues["ordered"].(*mirror.Driver).StartForwarding()
		for i, round := range s.Rounds {
			// Version 1 ran these because it took seconds to go on with their deletion.
			round.Ran = slices.DeleteFunc(round.Ran, func(line string) bool { return strings.Contains(line, "-half-deleted") })
			for name, ids := range round.Retry {
				expect.NoError(t, batch.First(queues[name].Change(t.Context(), adapters.Change{Action: adapters.Retry}, ids)))
			}
			if lines := differences(drain(t, queues, len(round.Ran)), round.Ran); lines != nil {
				t.Errorf("round %d ran other tasks:\n%s", i, lines)
			}
			for _, old := range s.Tasks {
				got, err := queues[old.In].Find(t.Context(), old.ID)
				if !errors.Is(err, adapters.ErrNotFound) {
					expect.NoError(t, err)
				}
				if want := statusNow(old.ID, round.Statuses[old.ID]); got.Status != want {
					t.Errorf("after round %d, %s is %q, not %q", i, old.ID, got.Status, want)
				}
			}
		}
	})
}

func TestTasksLookAsTheyDid(t *testing.T) {
	t.Parallel()
	describe := func(task adapters.Task) string {
		failures := ""
		for _, f := range task.Failures {
			failures += fmt.Sprint(f.Attempt, f.At.UnixMilli(), f.Error)
		}
		return fmt.Sprintf("%s %s %d bytes %v priority=%d %s key=%s max=%d attempts=%d error=%q failures=%s result=%s parent=%s children=%d follows=%s",
			task.Status, task.Job, len(task.Payload), task.Metadata, task.Priority, task.Profile, task.Key, task.MaxAttempts,
			task.Tally.Attempts, task.Error, failures, task.Result, task.Parent, task.Children, task.Follows)
	}
	eachSite(t, func(t *testing.T, s *site) {
		queues := s.open(t, s.connect(options(t), nothing))
		for _, old := range s.Tasks {
			if strings.Contains(old.ID, "-half-") || strings.HasSuffix(old.ID, "-loser") {
				continue // the migration completes what the old process had begun
			}
			got, err := queues[old.In].Find(t.Context(), old.ID)
			if old.Status = statusNow(old.ID, old.Status); old.Status == "" && errors.Is(err, adapters.ErrNotFound) {
				continue
			}
			if err != nil || describe(got) != describe(old.Task) {
				t.Errorf("%s: %v\n got %s\nwant %s", old.ID, err, describe(got), describe(old.Task))
			}
			if shift := got.PushedAt.Sub(old.PushedAt); shift.Abs() > time.Second {
				t.Errorf("%s was pushed %v later", old.ID, shift)
			}
		}

		page, err := queues["bulk"].List(t.Context(), adapters.Query{Limit: adapters.MaxPage, Order: adapters.Oldest})
		expect.NoError(t, err)
		reply, err := queues["bulk"].Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Minute})
		expect.NoError(t, err)
		var listed []string
		for _, task := range page.Tasks {
			listed = append(listed, task.ID)
		}
		if want := s.Listed["bulk"]; len(listed) < 500 || !slices.Equal(listed, want[:len(listed)]) || reply.Deliveries[0].ID != want[0] {
			t.Errorf("the order has changed: %v", listed)
		}
	})
}

func TestKeysStayHeld(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		queues := s.open(t, s.connect(options(t), nothing))
		expect := func(queue, key, holder string) {
			m := adapters.Message{ID: "new-" + queue + key, Job: "job", Profile: "default", Plan: &adapters.Plan{Unique: key}}
			err := batch.First(queues[queue].Send(t.Context(), []adapters.Message{m}))
			duplicate, _ := errors.AsType[*adapters.DuplicateError](err)
			if holder == "" && err != nil || holder != "" && (duplicate == nil || duplicate.ID != queue+"-"+holder) {
				t.Errorf("key %s of %s: got %v, want the holder %q", key, queue, err, holder)
			}
		}
		for _, queue := range []string{"mail", "remote", "ordered"} {
			for key, holder := range map[string]string{
				"open": "unique", "a/period": "period", "rowless": "period-deleted", "contested": "winner",
				"tentative": "tentative", "tentative-keyed": "tentative-keyed", "confirmed": "confirmed",
				"done": "", "failed": "", "withdrawn": "",
			} {
				expect(queue, key, holder)
			}
		}
		expect("media", "a/period", "period")
	})
}

func TestRatesPausesAndOtherRecordsStay(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		store := s.connect(options(t), nothing).(adapters.Store)
		for _, name := range []string{"idle", "remote-idle"} {
			stats, err := store.Table(name, adapters.History{}).Stats(t.Context())
			if err != nil || !stats.Paused {
				t.Errorf("%s is not paused: %v", name, err)
			}
		}

		// One of the two starts is used, by a task whose lease has not ended.
		rate, err := limits.New("rated", &adapters.Rule{Limit: adapters.Limit{Starts: 2, Period: ages}}, nil, nil)
		expect.NoError(t, err)
		reply, err := store.Table("rated", adapters.History{}).Exchange(t.Context(), nil, adapters.Claim{Max: 3, Lease: time.Minute, Limits: rate})
		if err != nil || len(reply.Deliveries) != 1 || reply.Deliveries[0].ID != "rated-second" {
			t.Errorf("the rate let %d tasks start: %v", len(reply.Deliveries), err)
		}

		schedule, _, err := store.Get(t.Context(), []adapters.Key{{Part: "schedule:nightly", Name: "state"}})
		expect.NoError(t, err)
		workers, err := store.Due(t.Context(), "presence:mail", time.Second, 10)
		expect.NoError(t, err)
		if string(schedule[0].Value) != "last run" || len(workers) != 1 || string(workers[0].Value) != "alive" {
			t.Errorf("got the records %v and %v", schedule, workers)
		}
	})
}

// snapshot is all that a site holds, or the names of that.
func (s *site) snapshot(t *testing.T, onlyNames bool) (lines []string) {
	if s.client == nil && !onlyNames {
		data, err := os.ReadFile(s.path)
		expect.NoError(t, err)
		return []string{string(data)}
	}
	if s.client == nil {
		var names string
		expect.NoError(t, s.openFile(t).QueryRowContext(t.Context(), `SELECT group_concat(name, ' ') FROM sqlite_schema`).Scan(&names))
		return strings.Fields(names)
	}
	var mu sync.Mutex
	s.eachNode(t, func(ctx context.Context, node *goredis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		if onlyNames {
			lines = append(lines, node.Keys(ctx, "*").Val()...)
		} else {
			lines = append(lines, node.InfoMap(ctx, "persistence").Item("Persistence", "rdb_changes_since_last_save"))
		}
		return nil
	})
	slices.Sort(lines)
	return lines
}

func (s *site) openFile(t *testing.T) *sql.DB {
	db, err := sql.Open("sqlite", s.path)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestALookChangesNothing(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		before, looking := s.snapshot(t, false), options(t)
		looking.MustExist = true
		broker := s.connect(looking, nothing)
		table := broker.(adapters.Store).Table("mail", adapters.History{})
		_, statsErr := table.Stats(t.Context())
		_, catalogErr := broker.(adapters.Catalog).Queues(t.Context())
		for _, err := range []error{statsErr, catalogErr, table.Pause(t.Context(), true)} {
			if !errors.Is(err, adapters.ErrOutdated) {
				t.Errorf("got %v", err)
			}
		}
		if !slices.Equal(s.snapshot(t, false), before) {
			t.Error("the data has changed")
		}

		if !migrateNow(t, broker) || migrateNow(t, broker) {
			t.Error("Migrate does not tell whether it had anything to do")
		}
		_, err := table.Stats(t.Context())
		expect.NoError(t, err)
	})
}

func (s *site) wantNoOldData(t *testing.T) {
	t.Helper()
	for _, name := range s.snapshot(t, true) {
		_, afterTag, _ := strings.Cut(name, "}:")
		for _, old := range []string{"v1", "line:", "heads:", "live", "record:task/", "record:unique/", "record:limits", "index:owed/", "index:sent/"} {
			if strings.HasPrefix(name, old) || strings.HasPrefix(afterTag, old) {
				t.Fatalf("%q is left", name)
			}
		}
	}
}

// wanted returns what a migration that nothing disturbs leaves, and puts the old data back.
func (s *site) wanted(t *testing.T) (lines []string, steps int64) {
	var count atomic.Int64
	broker := s.connect(options(t), func() { count.Add(1) })
	migrateNow(t, broker)
	steps, lines = count.Load(), contents(t, broker)
	s.wantNoOldData(t)
	expect.NoError(t, broker.Close())
	s.restore()
	return lines, steps
}

func (s *site) want(t *testing.T, broker adapters.Broker, want []string) {
	t.Helper()
	if got := contents(t, broker); !slices.Equal(got, want) {
		t.Fatalf("the rows differ, or their order does:\n%s", differences(got, want))
	}
	s.wantNoOldData(t)
}

// A killed process leaves what its last step has committed. For SQLite that is a copy of the
// files; on Redis the process is simply never heard from again.
func TestAKillAtAnyStepLosesNothing(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		want, steps := s.wanted(t)
		for _, step := range someSteps(steps) {
			t.Logf("step %d of %d", step, steps)
			resume := s.stallAt(t, step)
			if s.client == nil {
				stalled := s.path
				s.restore()
				for _, suffix := range []string{"", "-wal"} {
					data, _ := os.ReadFile(stalled + suffix) // there may be no log yet
					expect.NoError(t, os.WriteFile(s.path+suffix, data, 0o600))
				}
			}
			broker := s.connect(options(t), nothing)
			s.want(t, broker, want)

			// On Redis the first process now wakes up, and must not bring back what has gone since.
			table := broker.(adapters.Store).Table("bulk", adapters.History{})
			expect.NoError(t, batch.First(table.Update(t.Context(), []adapters.Update{{ID: "bulk1000", Delete: true}, {ID: "bulk481", Delete: true}})))
			after := contents(t, broker)
			expect.NoError(t, resume())
			s.want(t, broker, after)
			expect.NoError(t, broker.Close())
			s.restore()
		}
	})
}

// someSteps returns steps from the first to the last: a few, or with SLMQ_STRIDE=1 every one.
func someSteps(steps int64) (some []int64) {
	stride := steps / 5
	if given, _ := strconv.ParseInt(os.Getenv("SLMQ_STRIDE"), 10, 64); given > 0 {
		stride = given
	}
	for step := int64(1); step < steps; step += stride {
		some = append(some, step)
	}
	return append(some, steps-4, steps-1)
}

// stallAt starts a migration, and holds it before a step until resume is called, which returns its outcome.
func (s *site) stallAt(t *testing.T, step int64) (resume func() error) {
	var count atomic.Int64
	reached, gate, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	broker := s.connect(options(t), func() {
		n := count.Add(1)
		if n == step {
			close(reached)
		}
		if n >= step {
			<-gate
		}
	})
	release := sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	go func() {
		_, err := broker.(adapters.Migrator).Migrate(t.Context())
		done <- err
	}()
	select {
	case <-reached:
	case err := <-done:
		t.Fatalf("the migration ended before step %d: %v", step, err)
	}
	return func() error {
		release()
		return errors.Join(<-done, broker.Close())
	}
}

func TestSeveralProcessesStartAtOnce(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		want, _ := s.wanted(t)
		var processes sync.WaitGroup
		for range 3 {
			table := s.connect(options(t), nothing).(adapters.Store).Table("bulk", adapters.History{})
			processes.Go(func() {
				if stats, err := table.Stats(t.Context()); err != nil || stats.Counts[adapters.Waiting] != 520 {
					t.Errorf("a process saw %v: %v", stats.Counts, err)
				}
			})
		}
		processes.Wait()
		s.want(t, s.connect(options(t), nothing), want)
	})
}

func TestACallThatCannotWaitIsNotSent(t *testing.T) {
	t.Parallel()
	eachSite(t, func(t *testing.T, s *site) {
		want, steps := s.wanted(t)
		var count atomic.Int64
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		broker := s.connect(options(t), func() {
			if count.Add(1) == steps/2 {
				cancel()
				<-returned
			}
		})
		err := broker.(adapters.Store).Table("mail", adapters.History{}).Pause(ctx, true)
		close(returned)
		if !errors.Is(err, adapters.ErrNotSent) {
			t.Errorf("got %v", err)
		}
		s.want(t, broker, want)
	})
}

// A process of version 1 reads SQLite's version only when it connects.
func TestOldStatementsFail(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	db := s.openFile(t)
	var statements []*sql.Stmt
	for _, table := range []string{"bodies", "tasks", "heads", "counts", "failures", "pauses", "records"} {
		statement, err := db.PrepareContext(t.Context(), `SELECT 1 FROM `+table)
		expect.NoError(t, err)
		defer statement.Close()
		statements = append(statements, statement)
	}
	_, steps := sqliteSite(t).wanted(t)
	resume := s.stallAt(t, steps/2)
	for _, statement := range statements {
		if err := statement.QueryRowContext(t.Context()).Scan(new(int)); err == nil || !strings.Contains(err.Error(), "no such table") {
			t.Errorf("got %v", err)
		}
	}
	expect.NoError(t, resume())
}

// A script of version 1 runs where it finds that version, or none.
func (s *site) wantOldScriptsRefused(t *testing.T, queues ...string) {
	t.Helper()
	for n := range 16 {
		if version := s.client.HGet(t.Context(), fmt.Sprintf("slmq:{store:%d}:meta", n), "version").Val(); version != "2" {
			t.Errorf("shard %d has version %q", n, version)
		}
	}
	for _, name := range queues {
		const script = `return cmsgpack.unpack(redis.call('HGET', KEYS[1], '')).version`
		if version, err := s.client.Eval(t.Context(), script, []string{"slmq:{queue:" + name + "}:states"}).Int(); err != nil || version == 1 {
			t.Errorf("queue %s has version %d: %v", name, version, err)
		}
	}
}

func TestOldScriptsAreRefused(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	_, steps := s.wanted(t)
	resume := s.stallAt(t, steps/3)
	s.wantOldScriptsRefused(t, "mail", "bulk", "idle", "rated")
	expect.NoError(t, resume())
	s.wantOldScriptsRefused(t, "mail", "bulk", "idle", "rated")
}

func TestAQueueThatAnOldProducerCreatesLaterIsMigrated(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	expect.NoError(t, s.client.FlushAll(t.Context()).Err())
	var calls atomic.Int64
	broker := s.connect(options(t), func() { calls.Add(1) })
	_, err := broker.(adapters.Catalog).Queues(t.Context())
	expect.NoError(t, err)
	s.wantOldScriptsRefused(t)

	for _, key := range s.Keys {
		if bytes.Contains(key.Name, []byte("{queue:bulk}")) {
			expect.NoError(t, s.client.Restore(t.Context(), string(key.Name), 0, string(key.Dump)).Err())
		}
	}
	table := broker.(adapters.Store).Table("bulk", adapters.History{})
	for range 2 {
		calls.Store(0)
		if stats, err := table.Stats(t.Context()); err != nil || stats.Counts[adapters.Waiting] != 520 {
			t.Errorf("got %v: %v", stats.Counts, err)
		}
	}
	if calls.Load() != 1 {
		t.Errorf("a call to a server that is up to date took %d scripts", calls.Load())
	}
	s.wantNoOldData(t)
}

func TestOldDataThatComesUnderALiveProcessIsMigrated(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	broker := s.connect(options(t), nothing)
	store := broker.(adapters.Store)
	migrateNow(t, broker)
	s.restore()

	// The backup has no keys of this queue, so nothing tells the process yet.
	remote := store.Table("remote", adapters.History{})
	expect.NoError(t, remote.Pause(t.Context(), true))
	stats, err := store.Table("bulk", adapters.History{}).Stats(t.Context())
	expect.NoError(t, err)
	rows, err := remote.Read(t.Context(), []string{"remote-parked"}, false)
	expect.NoError(t, err)
	if stats.Counts[adapters.Waiting] != 520 || rows[0].State != adapters.StateReady {
		t.Errorf("got %v and %+v", stats.Counts, rows[0])
	}

	expect.NoError(t, s.client.HSet(t.Context(), "slmq:{store:0}:meta", "version", 1).Err())
	_, _, err = store.Get(t.Context(), nil)
	expect.NoError(t, err)
	s.wantOldScriptsRefused(t, "bulk")
	s.wantNoOldData(t)
}

func TestAFullRedisIsMigrated(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	want, _ := s.wanted(t)
	expect.NoError(t, s.client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	s.want(t, s.connect(options(t), nothing), want)
}

func TestDamageStopsNothingElse(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	_, err := s.openFile(t).ExecContext(t.Context(), `UPDATE records SET value = '1 {' WHERE part = 'task/mail-half' AND name = '0';
		UPDATE bodies SET header = 'noise' WHERE id = 'mail-waiting'`)
	expect.NoError(t, err)
	var warnings []string
	store := s.connect(adapters.ConnectOptions{Warn: func(message string) { warnings = append(warnings, message) }}, nothing).(adapters.Store)
	rows, err := store.Table("mail", adapters.History{}).Read(t.Context(), []string{"mail-waiting", "mail-half.3", "mail-large"}, true)
	expect.NoError(t, err)
	if rows[0].State != adapters.StateBuried || !bytes.HasPrefix(rows[0].Payload, []byte("noise")) ||
		rows[1].State != adapters.StateReady || rows[2].State != adapters.StateReady {
		t.Errorf("got %+v", rows)
	}
	if len(warnings) == 0 || !strings.Contains(warnings[0], "mail-half") {
		t.Errorf("got the warnings %q", warnings)
	}
}
