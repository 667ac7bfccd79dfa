package sqlite

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// maxCountedInLanes bounds the index entries that a census counts in all lanes together.
const maxCountedInLanes = 200_000

// censusColumns is what a census reads of a task, at the time ?2.
const censusColumns = `SELECT lane, group_key, due, iif(state IN ('delayed', 'running') AND at <= ?2 OR state = 'held', 'waiting', state) AS shown FROM `

// In a statement that starts with sampled, inSample picks a number from each of about ?3 stretches of the table.
const inSample = `seq IN (SELECT start + abs(random() % length) FROM stretches)`

const sampled = `WITH RECURSIVE
	bounds (low, high) AS (SELECT (SELECT min(seq) FROM task_states), (SELECT max(seq) FROM task_states)),
	stretches (start, length, high) AS (
		SELECT low, (high - low) / ?3 + 1, high FROM bounds
		UNION ALL SELECT start + length, length, high FROM stretches WHERE start + length <= high
	)
	`

// sampleSQL reads those tasks of a sample that are in queue ?1.
const sampleSQL = sampled + censusColumns + `task_states NOT INDEXED
	WHERE ` + inSample + ` AND queue = ?1 AND NOT failing
		AND (state IN ('blocked', 'in group', 'delayed', 'waiting', 'held') OR state = 'running' AND at <= ?2)`

func (q *table) Census(ctx context.Context, query adapters.CensusQuery) (census adapters.Census, err error) {
	most := int64(query.Most)
	if query.Kind == adapters.CensusAll {
		most = -1 // no limit
	}
	err = q.db.read(ctx, func(tx *txn) {
		census = adapters.Census{}
		var read int64
		for r := range tx.query(`SELECT lane, group_key, shown, count(*), min(due) FROM (`+censusSQL(query.Kind)+`) GROUP BY 1, 2, 3`,
			q.name, tx.now, most) {
			b := adapters.Bucket{Lane: r.text(), Group: r.text(), State: state(r.text()).public(), Count: r.int()}
			if b.State == adapters.StateReady {
				b.Waited = tx.now.since(r.instant())
			}
			census.Buckets, read = append(census.Buckets, b), read+b.Count
		}
		census.Partial = query.Kind == adapters.CensusSample || most >= 0 && read >= most
		if query.Kind == adapters.CensusLanes {
			q.countLanes(tx, &census)
		}
	})
	return census, err
}

// censusSQL selects the tasks that a census reads: of queue ?1, and up to ?3 from each index.
func censusSQL(kind adapters.CensusKind) string {
	var selects []string
	from := sources(adapters.Waiting)
	switch kind {
	case adapters.CensusSample:
		selects, from = []string{`SELECT * FROM (` + sampleSQL + `)`}, sources(adapters.Running)
	case adapters.CensusLanes:
		from = slices.DeleteFunc(from, func(s source) bool { return s == heldTasks })
	case adapters.CensusAll, adapters.CensusFirst:
		from = slices.Concat(from, sources(adapters.Pending), sources(adapters.Running))
	}
	for _, s := range from {
		selects = append(selects, `SELECT * FROM (`+censusColumns+s.index+` AND `+s.condition+` LIMIT ?3 + 0)`)
	}
	return strings.Join(selects, ` UNION ALL `)
}

// countLanes adds a bucket for each lane and key line. It hops from one to the next, and counts in the index alone.
func (q *table) countLanes(tx *txn, census *adapters.Census) {
	const inLanes = ` FROM task_states INDEXED BY states_in_lane WHERE queue = ? AND held_in `
	var names []string
	var buckets []adapters.Bucket
	for name := ""; len(names) < adapters.MaxCensusLanes; {
		r, found := tx.first(`SELECT held_in, lane, due`+inLanes+`> ? ORDER BY held_in, priority DESC, due LIMIT 1`, q.name, name)
		if !found {
			break
		}
		name = r.text()
		names = append(names, name)
		buckets = append(buckets, adapters.Bucket{Lane: r.text(), State: adapters.StateReady, Waited: tx.now.since(r.instant())})
	}
	for i, name := range names {
		most := int64(maxCountedInLanes / len(names))
		buckets[i].Count = tx.number(`SELECT count(*) FROM (SELECT 1`+inLanes+`= ? LIMIT ? + 0)`, q.name, name, most)
		buckets[i].Capped = buckets[i].Count == most
	}
	census.Buckets = append(census.Buckets, buckets...)
	census.Partial = census.Partial || len(names) == adapters.MaxCensusLanes
}

func (q *table) Room(ctx context.Context, l *adapters.Limits, lanes []string) (room map[string]int, err error) {
	err = q.db.read(ctx, func(tx *txn) {
		room = limits.NewLimiter(l, q.name, tx.now.time(), tx.slots, tx.usage).Room(lanes)
	})
	return room, err
}

func (q *table) PausedKeys(ctx context.Context) (paused map[string]time.Duration, err error) {
	err = q.db.read(ctx, func(tx *txn) {
		paused = map[string]time.Duration{}
		for r := range tx.query(`SELECT key, until FROM paused_keys WHERE queue = ? AND until > ?`, q.name, tx.now) {
			key := r.text()
			paused[key] = r.instant().since(tx.now)
		}
	})
	return paused, err
}
