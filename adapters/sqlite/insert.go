package sqlite

import (
	"context"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// bodiesAtOnce is how many rows the wide form of the insert has.
const bodiesAtOnce = 16

const insertBody = `INSERT OR IGNORE INTO task_bodies (queue, pushed, id, unique_key, group_key, header, payload)
	VALUES (?1, ?2, ?, ?, ?, ?, ?)`

var insertBodies = insertBody + strings.Repeat(`, (?1, ?2, ?, ?, ?, ?, ?)`, bodiesAtOnce-1)

func (q *table) Insert(ctx context.Context, insertions []adapters.Insertion) []error {
	write := q.db.push
	outcomes := !slices.ContainsFunc(insertions, func(in adapters.Insertion) bool { return !in.Outcome })
	if outcomes {
		write = q.db.write
	}
	var errs []error
	err := write(ctx, func(tx *txn) {
		errs = q.insert(tx, insertions)
		if outcomes {
			q.trim(tx, q.survey(tx), len(insertions))
		}
	})
	if err != nil {
		return batch.Fail(len(insertions), err)
	}
	return errs
}

// insert takes debounced insertions apart from the others, and keeps the order of all.
func (q *table) insert(tx *txn, insertions []adapters.Insertion) (errs []error) {
	isDebounced, first := func(in *adapters.Insertion) bool { return in.Rows[0].Debounce != "" }, 0
	for run := range runs(insertions, func(a, b *adapters.Insertion) bool { return isDebounced(a) == isDebounced(b) }) {
		add := q.add
		if isDebounced(&run[0]) {
			add = q.debounce
		}
		for i, err := range add(tx, run) {
			errs = batch.Set(errs, len(insertions), first+i, err)
		}
		first += len(run)
	}
	tx.advanceGroups()
	return errs
}

func (q *table) add(tx *txn, insertions []adapters.Insertion) (errs []error) {
	rows := make([]*adapters.Row, 0, len(insertions))
	var holders map[string]string // of the keys that are yet to be written
	for i, in := range insertions {
		first := &in.Rows[0]
		if in.Record != nil && !tx.expects(adapters.QueuePart+q.name, in.Record) {
			errs = batch.Set(errs, len(insertions), i, adapters.ErrConflict)
			continue
		}
		// A lone row that the table has is left out as it is written, at no cost.
		repeat := holders[first.Unique] == first.ID || (len(in.Rows) > 1 || first.Unique != "") && q.has(tx, first.ID)
		if first.Unique != "" && !repeat && (first.UniqueFor > 0 || !first.HasEnded()) {
			holder := holders[first.Unique]
			if holder == "" {
				holder = tx.holder(q.name, first.Unique)
			}
			if holder != "" {
				errs = batch.Set(errs, len(insertions), i, error(&adapters.DuplicateError{Key: first.Unique, ID: holder}))
				continue
			}
			if holders == nil {
				holders = map[string]string{}
			}
			holders[first.Unique] = first.ID
			if first.UniqueFor > 0 {
				tx.takeKeyFor(first)
			}
		}
		if in.Record != nil {
			tx.writeRecord(adapters.QueuePart+q.name, in.Record)
		}
		for n := 0; n < len(in.Rows) && !repeat; n++ {
			rows = append(rows, &in.Rows[n])
		}
	}
	tx.addRows(rows)
	return errs
}

func (q *table) has(tx *txn, id string) bool {
	return tx.number(`SELECT 1 FROM task_bodies WHERE id = ? AND queue = ?`, id, q.name) == 1
}

// addRows stores rows, but for those whose ids their queues have.
func (tx *txn) addRows(rows []*adapters.Row) {
	for run := range runs(rows, alike) {
		t := tx.newTask(run[0])
		last, n := tx.insertBodies(run)
		if n == 0 {
			continue
		}
		added := set{ranges: []seqRange{{last - n + 1, last}}}
		var placeOffset any // from a task's number to its place in its group
		if run[0].GroupKey != "" && (t.state == waiting || t.state == delayed) {
			placeOffset = tx.nextNumbers(t.queue, n) - (last - n + 1)
			if !tx.startGroups(run) {
				t.state = inGroup
			}
		}
		tx.execOn(added, `INSERT OR FAIL INTO task_states (seq, queue, profile, lane, state, priority, due, at, size,
			awaited, attempts, lost, unknown, retrying, progress, error, waits, delay, failing, no_job, relations, result,
			group_key, place, debounce)
			SELECT seq, queue, ?3, ?4, ?5, ?6, ?7, ?8, ?9 + length(header) + coalesce(length(payload), 0),
			?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22,
			group_key, seq + ?23, iif(?25, group_key, nullif(?24, '')) FROM task_bodies WHERE seq IN ()`,
			t.profile, t.lane, t.state, t.priority, t.due, t.at, len(run[0].Result),
			t.awaited, t.tally.Attempts, t.tally.Lost, t.tally.Unknown, t.tally.Retrying, t.progress, t.error,
			t.waits, t.delay, t.Failed > 0, t.noJob, t.encodeRelations(), run[0].Result, placeOffset,
			run[0].Debounce, debouncesGroup(run[0]))
		tx.count(&t, n)
		if t.state == finished {
			for r := range tx.queryOn(added, `SELECT sum(size) FROM task_states WHERE seq IN ()`) {
				tx.addToHistory(t.queue, 0, r.int())
			}
		}
		if t.unique && !t.hasEnded() {
			tx.takeKeys(added)
		}
		for _, failure := range run[0].Failures {
			tx.addFailure(last, failure) // a row with failures is alike no other
		}
	}
}

// alike tells whether two rows have the same state, and differ only in their bodies.
func alike(first, second **adapters.Row) bool {
	a, b := *first, *second
	return a.Job == b.Job && a.Key == b.Key && a.SharesState(b) && (a.Debounce == b.Debounce || debouncesGroup(a) && debouncesGroup(b))
}

// debouncesGroup tells whether a row's debounce key is its group's key too, as is usual.
func debouncesGroup(r *adapters.Row) bool { return r.Debounce != "" && r.Debounce == r.GroupKey }

// newTask returns the state of a new row, without its number and its size.
func (tx *txn) newTask(r *adapters.Row) task {
	t := task{
		queue: r.Queue, profile: r.Profile, lane: r.Lane(), priority: r.Priority, awaited: r.Awaited, tally: r.Tally,
		progress: r.Progress, error: r.Error, waits: r.Waits, delay: r.Delay, due: instantOr(r.DueAt, 0), noJob: r.NoJob,
		relations: relations{r.Member, r.KeepsKey(), r.Counters, r.Cause, string(packed.Writer(nil).Links(r.Links))},
	}
	if t.waits == 0 && (t.due == 0 || t.delay > 0) {
		t.release(tx.now)
	}
	switch r.State {
	case adapters.StateDormant:
		t.state = dormant
	case adapters.StateForwarded:
		t.state = forwarded
	case adapters.StateBuried:
		t.state, t.at = failed, instantOr(r.EndedAt, tx.now)
	case adapters.StateRan:
		t.state, t.at, t.progress = success, instantOr(r.EndedAt, tx.now), 1
	default:
		t.enqueue(tx.now)
	}
	t.classify()
	return t
}

// insertBodies skips ids that the queue has. The rest get consecutive numbers, and it
// returns the last of those and how many they are.
func (tx *txn) insertBodies(rows []*adapters.Row) (last, added int64) {
	args := append(make([]any, 0, 2+5*min(len(rows), bodiesAtOnce)), rows[0].Queue, instantOr(rows[0].PushedAt, tx.now))
	var headers []byte
	for len(rows) > 0 {
		sql, n := insertBody, 1
		if len(rows) >= bodiesAtOnce {
			sql, n = insertBodies, bodiesAtOnce
		}
		args, headers = args[:2], headers[:0]
		for _, r := range rows[:n] {
			var key, group any
			if r.KeepsKey() {
				key = r.Unique
			}
			if r.GroupKey != "" {
				group = r.GroupKey
			}
			start := len(headers)
			headers = envelope.AppendHeader(headers, r.Message)
			args = append(args, r.ID, key, group, headers[start:], r.Payload)
		}
		if changed, seq := tx.insert(sql, args...); changed > 0 {
			last, added = seq, added+changed
		}
		rows = rows[n:]
	}
	return last, added
}

// message puts a task together from its state and its body.
func (t *task) message(id string, header, payload []byte) (adapters.Message, error) {
	m, err := envelope.DecodeHeader(header, payload)
	m.ID, m.Priority, m.Profile = id, t.priority, t.profile
	m.Awaited, m.Tally, m.Error = t.awaited, t.tally, t.error
	return m, err
}

// grow adds what a task's job has added to its tree. The caller saves the task.
func (tx *txn) grow(t *task, g *adapters.Growth) {
	if g == nil {
		return
	}
	t.add(&g.Own)
	if g.Top.ID != "" {
		if old, found := tx.find(g.Top.Queue, g.Top.ID); found {
			top := old
			top.add(&g.Top)
			tx.save(old, top)
		}
	}
	rows := make([]*adapters.Row, len(g.Rows))
	for i := range rows {
		rows[i] = &g.Rows[i]
	}
	tx.addRows(rows)
}
