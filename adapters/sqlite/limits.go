package sqlite

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// claimUnderLimits moves the tasks that have no room out of the line, into lanes, so that
// no later claim meets them. A fair claim moves whole key lines there. It returns when it is worth claiming again.
func (q *table) claimUnderLimits(tx *txn, s survey, c adapters.Claim, reply *adapters.Reply) (again instant) {
	c.Limits = cmp.Or(c.Limits, &adapters.Limits{})
	limiter := limits.NewLimiter(c.Limits, q.name, tx.now.time(), tx.slots, tx.usage)
	again = q.openLanes(tx, s, c.Limits.Digest, limiter)
	if c.Fair {
		again = min(again, q.fillKeyLines(tx, c))
	}

	var tasks []candidate
	next := func(n int) []limits.Task {
		if !c.Fair {
			tasks = q.candidates(tx, c, n)
			return limitTasks(tasks)
		}
		var more instant
		tasks, more = q.deal(tx, c, n)
		again = min(again, more)
		return limitTasks(tasks)
	}
	until, atLimit := limiter.Claim(c.Max, next, func(verdicts []limits.Verdict) {
		reply.Deliveries = append(reply.Deliveries, q.start(tx, tasks, verdicts, c)...)
		if c.Fair {
			q.endTurns(tx, tasks, verdicts, c.Limits.Digest)
		} else {
			q.hold(tx, tasks, verdicts, c.Limits.Digest)
		}
	})
	tx.saveUsage(limiter)
	reply.AtLimit = atLimit
	return min(again, instantOr(until, never))
}

func limitTasks(candidates []candidate) []limits.Task {
	tasks := make([]limits.Task, len(candidates))
	for i, c := range candidates {
		tasks[i] = c.Task
	}
	return tasks
}

// start leases the tasks that may run, and gives them their slots.
func (q *table) start(tx *txn, tasks []candidate, verdicts []limits.Verdict, c adapters.Claim) []*adapters.Delivery {
	var starting []candidate
	var takesSlot []bool
	for i, v := range verdicts {
		if v.Starts {
			starting, takesSlot = append(starting, tasks[i]), append(takesSlot, v.TakesSlot)
		}
	}
	deliveries := q.lease(tx, starting, c)
	var seqs []int64
	for i, d := range deliveries {
		if r := d.Receipt.(*receipt); takesSlot[i] {
			r.hasSlot, r.lane, seqs = true, starting[i].Lane, append(seqs, r.seq)
		}
	}
	tx.execOn(setOf(seqs), `INSERT OR FAIL INTO limit_slots SELECT lease, seq, at, queue, profile, lane FROM task_states WHERE seq IN ()`)
	return deliveries
}

// hold moves the tasks that were refused into their lanes.
func (q *table) hold(tx *txn, tasks []candidate, verdicts []limits.Verdict, digest string) {
	lanes := map[limits.Verdict][]candidate{}
	for i, v := range verdicts {
		if v.Lane == "" {
			continue
		}
		lanes[v] = append(lanes[v], tasks[i])
		if !tasks[i].failing {
			tx.move(q.name, tasks[i].Profile, waiting, held, 1)
		}
	}
	for v, tasks := range lanes {
		tx.execOn(setOf(seqsOf(tasks)), `UPDATE OR FAIL task_states SET state = 'held', held_in = ?3, at = due WHERE seq IN ()`, v.Lane)
		q.closeLane(tx, v)
	}
	if len(lanes) > 0 {
		q.noteDigest(tx, digest)
	}
}

func (q *table) closeLane(tx *txn, v limits.Verdict) {
	tx.exec(`INSERT OR REPLACE INTO lanes VALUES (?, ?, ?)`, q.name, v.Lane, instantOr(v.Until, never))
}

// noteDigest records under which limits lanes were closed.
func (q *table) noteDigest(tx *txn, digest string) {
	tx.exec(`INSERT OR FAIL INTO queues (name, limits) VALUES (?1, ?2) ON CONFLICT DO UPDATE
		SET limits = iif(limits = '', ?2, ?3) WHERE limits NOT IN (?2, ?3)`, q.name, digest, limits.MixedDigest)
}

// openLanes puts tasks back in line from a chunk of the lanes whose time has come, as
// far as there is room for them. It returns when the next lane opens.
func (q *table) openLanes(tx *txn, s survey, digest string, limiter *limits.Limiter) instant {
	if s.laneOpens != never && s.limits != digest {
		if allowed := s.reopened.add(limits.ReopenEvery); allowed > tx.now {
			return min(allowed, q.openDueLanes(tx, s, limiter))
		}
		tx.exec(`UPDATE OR FAIL lanes SET opens = 0 WHERE queue = ?`, q.name)
		tx.exec(`UPDATE OR FAIL queues SET limits = ?, reopened = ? WHERE name = ?`, digest, tx.now, q.name)
		s.laneOpens = 0
	}
	return q.openDueLanes(tx, s, limiter)
}

func (q *table) openDueLanes(tx *txn, s survey, limiter *limits.Limiter) instant {
	if s.laneOpens > tx.now {
		return s.laneOpens
	}
	var due, lanes []string
	var firsts []limits.Task
	for r := range tx.query(`SELECT name FROM lanes INDEXED BY lanes_by_time WHERE queue = ? AND opens <= ? LIMIT ? + 0`, q.name, tx.now, chunk) {
		due = append(due, r.text())
	}
	for _, lane := range due {
		if tasks := q.firstInLane(tx, s, lane, 1); len(tasks) > 0 {
			lanes, firsts = append(lanes, lane), append(firsts, tasks[0].Task)
		} else {
			tx.exec(`DELETE FROM lanes WHERE queue = ? AND name = ?`, q.name, lane)
		}
	}

	var returning []candidate
	for i, opening := range limiter.Open(lanes, firsts) {
		n := min(opening.Tasks, chunk-len(returning))
		tasks := q.firstInLane(tx, s, lanes[i], n+1)
		returning = append(returning, tasks[:min(n, len(tasks))]...)
		if len(tasks) <= n {
			tx.exec(`DELETE FROM lanes WHERE queue = ? AND name = ?`, q.name, lanes[i])
		} else if n == opening.Tasks { // or else it stays open
			tx.exec(`UPDATE OR FAIL lanes SET opens = ? WHERE queue = ? AND name = ?`, instantOr(opening.Until, never), q.name, lanes[i])
		}
	}
	q.returnFromLanes(tx, returning)
	return instant(tx.number(`SELECT coalesce(min(opens), ?) FROM lanes WHERE queue = ?`, never, q.name))
}

func (q *table) returnFromLanes(tx *txn, returning []candidate) {
	var seqs []int64
	var keyLines []string
	for _, t := range returning {
		if t.keyLine != "" {
			keyLines = append(keyLines, t.keyLine)
			continue
		}
		if seqs = append(seqs, t.seq); !t.failing {
			tx.move(q.name, t.Profile, held, waiting, 1)
		}
	}
	tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states SET state = 'waiting', held_in = NULL WHERE seq IN ()`)
	q.holdKeyLines(tx, keyLines, "")
}

// firstInLane returns tasks, and then key lines, each of which stands for one task.
func (q *table) firstInLane(tx *txn, s survey, lane string, n int) (tasks []candidate) {
	for r := range tx.query(`SELECT seq, failing, profile, lane FROM task_states INDEXED BY states_in_lane
		WHERE queue = ? AND held_in = ? ORDER BY priority DESC, due, seq LIMIT ? + 0`, q.name, lane, n) {
		tasks = append(tasks, candidate{seq: r.int(), failing: r.bool(), Task: limits.Task{Queue: q.name, Profile: r.text(), Lane: r.text()}})
	}
	if !s.hasKeyLines {
		return tasks
	}
	for r := range tx.query(`SELECT name, profile, lane FROM key_lines INDEXED BY key_lines_by_turn
		WHERE queue = ? AND held_in = ? ORDER BY priority DESC, turn LIMIT ? + 0`, q.name, lane, n-len(tasks)) {
		tasks = append(tasks, candidate{keyLine: r.text(), Task: limits.Task{Queue: q.name, Profile: r.text(), Lane: r.text()}})
	}
	return tasks
}

// slots yields the tasks that run under a limit, on every queue.
func (tx *txn) slots(yield func(limits.Task) bool) {
	for r := range tx.query(`SELECT queue, profile, lane FROM limit_slots WHERE expires > ?`, tx.now) {
		if !yield(limits.Task{Queue: r.text(), Profile: r.text(), Lane: r.text()}) {
			return
		}
	}
}

func (tx *txn) usage(scopes []string) map[string]limits.Usage {
	found := map[string]limits.Usage{}
	for r := range tx.query(`SELECT scope, usage FROM limit_usage
		WHERE EXISTS (SELECT 1 FROM limit_usage) AND scope IN (SELECT value FROM json_each(?))`, textList(scopes)) {
		var u limits.Usage
		scope := r.text()
		tx.err = json.Unmarshal(r.bytes(), &u)
		found[scope] = u
	}
	return found
}

func (tx *txn) saveUsage(limiter *limits.Limiter) {
	written := 0
	for scope, u := range limiter.Changed {
		encoded, _ := json.Marshal(u) // numbers and strings always encode
		tx.exec(`INSERT OR REPLACE INTO limit_usage VALUES (?, ?, ?)`, scope, u.Expiry(), string(encoded))
		written++
	}
	if written > 0 { // each write frees more than it can add
		tx.exec(`DELETE FROM limit_usage WHERE scope IN (
			SELECT scope FROM limit_usage INDEXED BY limit_usage_by_expiry WHERE expires <= ? LIMIT ? + 0)`, tx.now, 2*written)
	}
}

// settleSlots renews and frees the slots of settles, which are in the order of their
// tasks. A job that has ended needs no slot, whatever becomes of its settle.
func (q *table) settleSlots(tx *txn, settles []settle, c adapters.Claim) {
	var lanes []string
	ended := false
	hasLanes := c.Limits != nil && tx.number(`SELECT 1 FROM lanes WHERE queue = ?`, q.name) == 1
	for run := range runs(settles, func(a, b *settle) bool {
		return a.lease == b.lease && a.hasSlot == b.hasSlot && (a.Verb == adapters.Renew) == (b.Verb == adapters.Renew)
	}) {
		if !run[0].hasSlot {
			continue
		}
		if run[0].Verb == adapters.Renew {
			tx.execOn(setOfSettles(run), `UPDATE OR FAIL limit_slots SET expires = ?4 WHERE lease = ?3 AND seq IN ()`,
				run[0].lease, tx.now.add(c.Lease))
			continue
		}
		tx.execOn(setOfSettles(run), `DELETE FROM limit_slots WHERE lease = ?3 AND seq IN ()`, run[0].lease)
		ended = true
		for i := 0; i < len(run) && hasLanes; i++ {
			lanes = append(lanes, limits.LanesToOpen(c.Limits, limits.Task{Queue: q.name, Profile: run[i].profile, Lane: run[i].lane})...)
		}
	}
	if len(lanes) > 0 {
		slices.Sort(lanes)
		tx.exec(`UPDATE OR FAIL lanes SET opens = ?3 WHERE queue = ?1 AND name IN (SELECT value FROM json_each(?2)) AND +opens > ?3`,
			q.name, textList(slices.Compact(lanes)), tx.now)
	}
	if ended && c.Max == 0 {
		tx.news[q.name] = true // the worker's claim waits elsewhere
	}
}
