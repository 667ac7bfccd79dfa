package sqlite

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// maxFill is the most tasks that one claim moves into key lines.
const maxFill = 20 * chunk

// pausedLane starts the name of the lane that holds a paused key's line. No limit's lane starts so.
const pausedLane = "paused\n"

// keyLinesByName keeps a statement from reading all of a queue's key lines.
const keyLinesByName = `key_lines INDEXED BY sqlite_autoindex_key_lines_1`

func (q *table) PauseKey(ctx context.Context, key string, length time.Duration) error {
	return q.db.write(ctx, func(tx *txn) {
		tx.exec(`DELETE FROM paused_keys INDEXED BY paused_keys_by_time WHERE queue = ? AND until <= ?`, q.name, tx.now)
		if length == 0 {
			q.resumeKey(tx, key)
			return
		}
		tx.exec(`INSERT OR FAIL INTO paused_keys VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET until = max(until, ?3)`,
			q.name, key, tx.now.add(length))
	})
}

// resumeKey opens the lanes of all paused keys. The next claim closes those of the others again.
func (q *table) resumeKey(tx *txn, key string) {
	tx.exec(`DELETE FROM paused_keys WHERE queue = ? AND key = ?`, q.name, key)
	tx.exec(`UPDATE OR FAIL lanes SET opens = 0 WHERE queue = ? AND substr(name, 1, length(?2)) = ?2`, q.name, pausedLane)
	tx.news[q.name] = true
}

func (q *table) hasPausedKeys(tx *txn) bool {
	return tx.number(`SELECT 1 FROM paused_keys INDEXED BY paused_keys_by_time WHERE queue = ? AND until > ?`, q.name, tx.now) == 1
}

// fillKeyLines moves waiting tasks out of the queue's line, into those of their keys. It returns when
// there may be more.
func (q *table) fillKeyLines(tx *txn, c adapters.Claim) instant {
	known := map[string]bool{}
	for range maxFill / chunk { // all at once would take several megabytes
		tasks := q.candidates(tx, c, chunk)
		q.moveToKeyLines(tx, tasks, c.Limits, known)
		if len(tasks) < chunk {
			return never
		}
	}
	return tx.now
}

// moveToKeyLines begins those lines that are not known to exist.
func (q *table) moveToKeyLines(tx *txn, tasks []candidate, l *adapters.Limits, known map[string]bool) {
	if len(tasks) == 0 {
		return
	}
	turn, lines := tx.nextNumbers(q.name, int64(len(tasks))), map[string][]int64{}
	for i, t := range tasks {
		name := limits.KeyLine(l, t.Task, int32(t.priority))
		if !known[name] {
			known[name] = true
			_, key, _ := strings.Cut(t.Lane, "\n")
			tx.exec(`INSERT OR IGNORE INTO key_lines VALUES (?, ?, '', ?, ?, ?, ?, ?)`,
				q.name, name, t.priority, turn+int64(i), t.Profile, key, t.Lane)
		}
		lines[name] = append(lines[name], t.seq)
		if !t.failing {
			tx.move(q.name, t.Profile, waiting, held, 1)
		}
	}
	for name, seqs := range lines {
		tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states SET state = 'held', held_in = ?3, at = due WHERE seq IN ()`, name)
	}
	tx.news[q.name] = true // a claim that waits elsewhere may have room for them
}

// keyLine is one whose turn is near.
type keyLine struct {
	name, profile string
	priority      int64
}

// deal is candidates for a fair claim: it takes a task from each key line in turn. It also returns
// when there may be more.
func (q *table) deal(tx *txn, c adapters.Claim, n int) (tasks []candidate, again instant) {
	again = never
	for each, passedOver := 1, 0; passedOver < chunk; {
		lines, paused, firstResume := q.nextKeyLines(tx, c, n)
		if again, passedOver = min(again, firstResume), passedOver+paused; paused > 0 {
			continue
		}
		if len(lines) == 0 {
			return nil, again
		}
		each = max(each, (n+len(lines)-1)/len(lines))
		tasks, sizes := q.firstOfEach(tx, lines, each)
		tasks = tasks[:min(n, len(tasks))]

		var empty []string
		cutShort := false // a line may have more tasks that come before the last one
		for i, size := range sizes {
			if size == 0 {
				empty = append(empty, lines[i].name)
			}
			cutShort = cutShort || size == each && (len(tasks) < n || lines[i].priority > tasks[n-1].priority)
		}
		switch {
		case len(empty) > 0:
			q.dropEmptyKeyLines(tx, empty)
			passedOver += len(empty)
		case cutShort:
			each = min(4*each, n)
		default:
			return tasks, again
		}
	}
	return nil, tx.now
}

// nextKeyLines returns the first n that are not held back. Those whose keys it finds paused it holds back,
// and it returns their number and when the first of those pauses ends.
func (q *table) nextKeyLines(tx *txn, c adapters.Claim, n int) (lines []keyLine, paused int, firstResume instant) {
	pauses, firstResume := map[limits.Verdict][]string{}, never
	for r := range tx.query(`SELECT name, nullif(profile, 'default'), priority,
		(SELECT until FROM paused_keys WHERE queue = ?1 AND key = key_lines.key AND until > ?4)
		FROM key_lines INDEXED BY key_lines_by_turn
		WHERE queue = ?1 AND held_in = '' AND (?2 = '[]' OR profile IN (SELECT value FROM json_each(?2)))
		ORDER BY priority DESC, turn LIMIT ?3 + 0`, q.name, textList(c.Profiles), n, tx.now) {
		line := keyLine{r.text(), r.profile(), r.int()}
		lines = append(lines, line)
		if until := r.instant(); until != 0 {
			v := limits.Verdict{Lane: pausedLane + line.name, Until: until.time()}
			pauses[v], firstResume = append(pauses[v], line.name), min(firstResume, until)
		}
	}
	q.holdInLanes(tx, pauses, c.Limits.Digest)
	return lines, len(pauses), firstResume
}

// firstOfEach returns up to so many tasks of each line, in the order of their turns, and how many each line gave.
func (q *table) firstOfEach(tx *txn, lines []keyLine, each int) (tasks []candidate, sizes []int) {
	names, byLine := make([]string, len(lines)), make([][]candidate, len(lines))
	for i, line := range lines {
		names[i] = line.name
	}
	const inLine = `SELECT seq FROM task_states INDEXED BY states_in_lane
		WHERE queue = ?1 AND held_in = names.value ORDER BY priority DESC, due, seq`
	chosen := `seq IN (` + inLine + ` LIMIT ?3 + 0)`
	if each == 1 {
		chosen = `seq = (` + inLine + `)` // this needs no temporary table for each line
	}
	for r := range tx.query(`SELECT names.key, seq, due, failing, lane FROM json_each(?2) AS names CROSS JOIN task_states
		WHERE `+chosen, q.name, textList(names), each) {
		i := r.int()
		byLine[i] = append(byLine[i], candidate{
			seq: r.int(), priority: lines[i].priority, due: r.instant(), failing: r.bool(), keyLine: names[i],
			Task: limits.Task{Queue: q.name, Profile: lines[i].profile, Lane: r.text()},
		})
	}
	for _, line := range byLine {
		slices.SortFunc(line, inLineOrder)
		sizes = append(sizes, len(line))
	}
	for round := range slices.Max(sizes) {
		for _, line := range byLine {
			if round < len(line) {
				tasks = append(tasks, line[round])
			}
		}
	}
	slices.SortStableFunc(tasks, func(a, b candidate) int { return cmp.Compare(b.priority, a.priority) })
	return tasks, sizes
}

// endTurns sends the key lines of the tasks that have started to the back, and holds back those of the refused.
func (q *table) endTurns(tx *txn, tasks []candidate, verdicts []limits.Verdict, digest string) {
	refused, lastStarted := map[limits.Verdict][]string{}, map[string]int{}
	for i, v := range verdicts {
		if name := tasks[i].keyLine; v.Starts {
			lastStarted[name] = i
		} else if v.Lane != "" {
			refused[v] = append(refused[v], name)
		}
	}
	if len(lastStarted) > 0 {
		turn := tx.nextNumbers(q.name, int64(len(verdicts)))
		for name, i := range lastStarted {
			tx.exec(`UPDATE OR FAIL key_lines SET turn = ? WHERE queue = ? AND name = ?`, turn+int64(i), q.name, name)
		}
		q.dropEmptyKeyLines(tx, slices.Collect(maps.Keys(lastStarted)))
	}
	q.holdInLanes(tx, refused, digest)
}

func (q *table) dropEmptyKeyLines(tx *txn, names []string) {
	tx.exec(`DELETE FROM `+keyLinesByName+` WHERE queue = ?1 AND name IN (
		SELECT value FROM json_each(?2)
		WHERE NOT EXISTS (SELECT 1 FROM task_states INDEXED BY states_in_lane WHERE queue = ?1 AND held_in = value)
	)`, q.name, textList(names))
}

// holdInLanes holds back the key lines that each verdict names.
func (q *table) holdInLanes(tx *txn, refused map[limits.Verdict][]string, digest string) {
	for v, names := range refused {
		q.holdKeyLines(tx, names, v.Lane)
		q.closeLane(tx, v)
	}
	if len(refused) > 0 {
		q.noteDigest(tx, digest)
	}
}

// holdKeyLines puts key lines into a lane, or with no lane lets them take turns again.
func (q *table) holdKeyLines(tx *txn, names []string, lane string) {
	if len(names) > 0 {
		tx.exec(`UPDATE OR FAIL `+keyLinesByName+` SET held_in = ?3
			WHERE queue = ?1 AND name IN (SELECT value FROM json_each(?2))`,
			q.name, textList(names), lane)
	}
}
