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

const insertBody = `INSERT OR IGNORE INTO task_bodies (queue, pushed, links, id, unique_key, group_key, header, payload)
	VALUES (?1, ?2, ?3, ?, ?, ?, ?, ?)`

var insertBodies = insertBody + strings.Repeat(`, (?1, ?2, ?3, ?, ?, ?, ?, ?)`, bodiesAtOnce-1)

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
		last, n := tx.insertBodies(run, t.links)
		if n == 0 {
			continue
		}
		added := set{ranges: []seqRange{{last - n + 1, last}}}
		tx.insertStates(t, run[0], added.ranges[0])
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

// insertStates gives new bodies the state t, which was made for the row r. Only those that
// wait in their groups differ from it.
func (tx *txn) insertStates(t task, r *adapters.Row, added seqRange) {
	c := changedColumns(&task{state: t.state}, &t)
	if len(r.Result) > 0 {
		c.add("result", r.Result)
	}
	var aheads []int64
	from, ahead := `task_bodies WHERE seq BETWEEN ?1 AND ?2`, `0`
	args := []any{added.first, added.last}
	if r.GroupKey != "" && (t.state == waiting || t.state == delayed) {
		aheads = tx.joinGroups(added.first, added.last)
		from, ahead = `json_each(?2) AS aheads CROSS JOIN task_bodies ON seq = ?1 + aheads.key`, `aheads.value`
		args[1] = numberList(aheads)
	}
	tx.exec(`INSERT OR FAIL INTO task_states (seq, queue, group_key, ahead, state, size, debounce, `+c.list()+`)
		SELECT seq, queue, group_key, `+ahead+`, iif(`+ahead+` > 0, 'in group', ?3),
		?4 + length(header) + coalesce(length(payload), 0), iif(?5, group_key, ?6), `+c.parameters()+` FROM `+from,
		slices.Concat(args, []any{t.state, len(r.Result), debouncesGroup(r), nullable(r.Debounce)}, c.values)...)
	tx.count(&t, added.last-added.first+1)

	paused := aheads != nil && tx.hasPausedGroups()
	for i, ahead := range aheads {
		switch {
		case ahead == atFront && paused:
			tx.fronts = append(tx.fronts, added.first+int64(i))
		case ahead != atFront && t.Failed <= 0:
			tx.move(t.queue, t.profile, t.state, inGroup, 1)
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
func (tx *txn) insertBodies(rows []*adapters.Row, links string) (last, added int64) {
	args := make([]any, 0, 3+5*min(len(rows), bodiesAtOnce))
	args = append(args, rows[0].Queue, instantOr(rows[0].PushedAt, tx.now), nil)
	if links != "" {
		args[2] = []byte(links)
	}
	var headers []byte
	for len(rows) > 0 {
		sql, n := insertBody, 1
		if len(rows) >= bodiesAtOnce {
			sql, n = insertBodies, bodiesAtOnce
		}
		args, headers = args[:3], headers[:0]
		for _, r := range rows[:n] {
			var key nullable
			if r.KeepsKey() {
				key = nullable(r.Unique)
			}
			start := len(headers)
			headers = envelope.AppendHeader(headers, r.Message)
			args = append(args, r.ID, key, nullable(r.GroupKey), headers[start:], r.Payload)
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
