package migrate_test

// The tests in this file edit a fixture, to have what its generator did not leave.

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func (s *site) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	result, err := s.openFile(t).ExecContext(t.Context(), statement, args...)
	expect.NoError(t, err)
	if n, _ := result.RowsAffected(); n == 0 {
		t.Fatalf("%s changed nothing", statement)
	}
}

// editRoot changes the record of a root in SQLite.
func (s *site) editRoot(t *testing.T, id string, edit func(fields map[string]any, m *adapters.Message)) {
	const where = ` WHERE part = 'task/' || ? AND name = '0'`
	var value []byte
	expect.NoError(t, s.openFile(t).QueryRowContext(t.Context(), `SELECT value FROM records`+where, id).Scan(&value))
	line, body, _ := bytes.Cut(value[len("1 "):], []byte("\n"))
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	expect.NoError(t, decoder.Decode(&fields))
	m, err := envelope.Format{}.Decode(body)
	expect.NoError(t, err)
	edit(fields, &m)
	line, err = json.Marshal(fields)
	expect.NoError(t, err)
	s.exec(t, `UPDATE records SET value = ?`+where, envelope.Append([]byte("1 "+string(line)+"\n"), &m), id)
}

func readRow(t *testing.T, broker adapters.Broker, table, id string) adapters.Row {
	t.Helper()
	rows, err := broker.(adapters.Store).Table(table, adapters.History{}).Read(t.Context(), []string{id}, false)
	expect.NoError(t, err)
	return rows[0]
}

func TestAKeyWithoutATaskDoesNotDecideAQueuesTable(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.exec(t, `DELETE FROM records WHERE part = 'task/media-period'`)
	broker := s.connect(options(t), nothing)
	expect.Equal(t, "state", readRow(t, broker, "prod {media}", "media-alternating").State, adapters.StateReady)
}

func TestAQueueWithTasksUnderTwoNamesWaitsForTheConfiguration(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.editRoot(t, "mail-unique", func(fields map[string]any, _ *adapters.Message) { fields["Queue"] = "media" })
	_, err := s.connect(options(t), nothing).(adapters.Migrator).Migrate(t.Context())
	if err == nil || !strings.Contains(err.Error(), `"prod {media}"`) {
		t.Fatalf("got %v", err)
	}

	knowing := options(t)
	knowing.StoreQueue = func(queue string) (string, error) { return tables[queue], nil }
	broker := s.connect(knowing, nothing)
	for _, id := range []string{"mail-unique", "media-alternating"} {
		expect.Equal(t, id, readRow(t, broker, "prod {media}", id).State, adapters.StateReady)
	}
}

func TestFinishedCopiesOfAnotherStoresTasksAreLeftOut(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.exec(t, `DELETE FROM records`)
	broker := s.connect(options(t), nothing)
	for id, want := range map[string]adapters.State{"mail-unique-done": 0, "mail-unique": adapters.StateReady, "mail-finished": adapters.StateRan} {
		expect.Equal(t, id, readRow(t, broker, "mail", id).State, want)
	}
}

func TestTheMessageOfATaskDeletedAfterwardsIsDropped(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	failedWithout := func(ids ...string) int64 {
		remote := s.open(t, s.connect(options(t), nothing))["remote"]
		expect.NoError(t, batch.First(remote.Change(t.Context(), adapters.Change{Action: adapters.Delete}, ids)))
		drain(t, map[string]queue{"remote": remote}, 0)
		stats, err := remote.Stats(t.Context())
		expect.NoError(t, err)
		return stats.Counts[adapters.Failed]
	}
	want := failedWithout("remote-waiting")
	s.restore()
	expect.Equal(t, "failed tasks", failedWithout("remote-waiting", "remote-unique", "remote-tree-running"), want)
}

func TestAForwardedTaskKeepsItsFailures(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	const id = "ordered-unique"
	s.editRoot(t, id, func(fields map[string]any, m *adapters.Message) {
		m.Error, m.Tally.Attempts = "later", 1
		fields["DueAt"], fields["Failures"] = s.At.UnixMilli(), []adapters.Failure{{Attempt: 1, At: s.At, Error: m.Error}}
	})
	ordered := s.open(t, s.connect(options(t), nothing))["ordered"]
	reply, err := ordered.Exchange(t.Context(), nil, adapters.Claim{Max: 600, Lease: time.Minute})
	for err == nil && !slices.ContainsFunc(reply.Deliveries, func(d *adapters.Delivery) bool { return d.ID == id }) {
		if len(reply.Deliveries) == 0 {
			t.Fatal("the task was not delivered")
		}
		reply, err = ordered.Exchange(t.Context(), nil, adapters.Claim{Max: 600, Lease: time.Minute})
	}
	expect.NoError(t, err)
	task, err := ordered.Find(t.Context(), id)
	expect.NoError(t, err)
	if task.Status != adapters.Running || len(task.Failures) != 1 || task.Tally.Attempts != 1 {
		t.Errorf("got %+v", task)
	}
}

func TestADamagedChildFailsItsParentUnlessItHadFinished(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.exec(t, `UPDATE records SET value = '1 {' WHERE part = 'task/mail-half' AND name = '3' OR part = 'task/mail-over' AND name = '1'`)
	broker := s.connect(adapters.ConnectOptions{}, nothing)
	half, over := readRow(t, broker, "mail", "mail-half"), readRow(t, broker, "mail", "mail-over")
	expect.Equal(t, "status", half.Status(), adapters.Failed)
	expect.Equal(t, "cause", half.Cause.ID, "mail-half.3")
	expect.Equal(t, "status of the finished tree", over.Status(), adapters.Finished)
}

func TestDamagedStatesOnRedisStopNothingElse(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	const states = "slmq:{queue:bulk}:states"
	damaged := s.client.ZRange(t.Context(), "slmq:{queue:bulk}:live", 0, 509).Val() // more than a step
	for _, id := range damaged {
		expect.NoError(t, s.client.HSet(t.Context(), states, id, "noise").Err())
	}
	var warnings []string
	broker := s.connect(adapters.ConnectOptions{Warn: func(message string) { warnings = append(warnings, message) }}, nothing)
	stats, err := broker.(adapters.Store).Table("bulk", adapters.History{}).Stats(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "waiting", stats.Counts[adapters.Waiting], 10)
	if len(warnings) == 0 || !strings.Contains(warnings[0], damaged[0]) {
		t.Errorf("got the warnings %q", warnings)
	}
}
