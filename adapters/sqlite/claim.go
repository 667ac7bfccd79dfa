package sqlite

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// candidate is a task that is near the front of the line.
type candidate struct {
	seq      int64
	priority int64
	due      instant
	failing  bool
	limits.Task
	keyLine string // the one that it is in, if any
}

func inLineOrder(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.due, b.due), cmp.Compare(a.seq, b.seq))
}

// receipt is the proof of a lease, with what a plain success needs to know of its task.
type receipt struct {
	seq, lease    int64
	profile, lane string
	inGroup       bool
	size          int64
	awaited       bool
	hasSlot       bool
	relations     relations
}

// claim leases the best tasks, and returns when a lane or a limit may let more through.
func (q *table) claim(tx *txn, s survey, c adapters.Claim, reply *adapters.Reply) instant {
	if c.Fair && c.Limits == nil && s.laneOpens == never && !s.hasKeyLines && !q.hasPausedKeys(tx) {
		if all := q.candidates(tx, c, c.Max+1); len(all) <= c.Max { // none need wait for its turn
			reply.Deliveries = q.lease(tx, all, c)
			return never
		}
	}
	if c.Fair = c.Fair || s.hasKeyLines; c.Fair || c.Limits != nil || s.laneOpens != never {
		return q.claimUnderLimits(tx, s, c, reply)
	}
	reply.Deliveries = q.lease(tx, q.candidates(tx, c, c.Max), c)
	return never
}

// candidates returns the first n waiting tasks of the claim's profiles.
func (q *table) candidates(tx *txn, c adapters.Claim, n int) (all []candidate) {
	all = make([]candidate, 0, min(n, chunk))
	var columns string // each costs time, so only limits get these
	if c.Limits != nil {
		columns = `, failing, lane`
	}
	const order = ` ORDER BY priority DESC, due, seq LIMIT ?2 + 0`
	add := func(profile string, r *row) {
		all = append(all, candidate{
			seq: r.int(), priority: r.int(), due: r.instant(), failing: r.bool(),
			Task: limits.Task{Queue: q.name, Profile: profile, Lane: r.text()},
		})
	}
	profiles := c.Profiles
	if len(profiles) == 0 {
		profiles = []string{adapters.DefaultProfile}
		for r := range tx.query(`SELECT profile, seq, priority, due`+columns+` FROM task_states INDEXED BY states_in_other_lines
			WHERE state = 'waiting' AND profile <> 'default' AND queue = ?1`+order, q.name, n) {
			add(r.text(), r)
		}
	}
	for _, profile := range profiles {
		for r := range tx.query(`SELECT seq, priority, due`+columns+` FROM task_states INDEXED BY states_in_line
			WHERE state = 'waiting' AND queue = ?1 AND profile = +?3`+order, q.name, n, profile) {
			add(profile, r)
		}
	}
	slices.SortFunc(all, inLineOrder)
	all = slices.CompactFunc(all, func(a, b candidate) bool { return a.seq == b.seq }) // a profile may be named twice
	return all[:min(n, len(all))]
}

// lease hands out tasks that candidates has returned, or that deal has, in the order given.
func (q *table) lease(tx *txn, tasks []candidate, c adapters.Claim) []*adapters.Delivery {
	if len(tasks) == 0 {
		return nil
	}
	bySeq := make([]int, len(tasks)) // positions in tasks
	for i := range bySeq {
		bySeq[i] = i
	}
	slices.SortFunc(bySeq, func(a, b int) int { return cmp.Compare(tasks[a].seq, tasks[b].seq) })

	chosen, lease := setOf(seqsOf(tasks)), 1+rand.Int64N(math.MaxInt64)
	deliveries, moved := make([]*adapters.Delivery, len(tasks)), map[string]int64{}
	for r := range tx.queryOn(chosen, `SELECT size, recovered, awaited, attempts, lost, unknown, retrying, nullif(error, ''),
		relations, links, ahead, id, header, payload FROM task_states LEFT JOIN task_bodies USING (seq)
		WHERE task_states.seq IN () ORDER BY task_states.seq`) {
		position := bySeq[0]
		bySeq = bySeq[1:]
		known := &tasks[position]
		t := task{
			profile: known.Profile, priority: int32(known.priority), size: r.int(),
			recovered: r.bool(), awaited: r.bool(), tally: r.tally(), error: r.text(),
		}
		proof := &receipt{
			seq: known.seq, lease: lease, profile: t.profile, size: t.size, awaited: t.awaited,
			relations: decodeRelations(r.text(), r.text()), inGroup: r.bool(),
		}
		if proof.relations.Failed <= 0 {
			moved[t.profile]++
		}
		d := &adapters.Delivery{Recovered: t.recovered, Lease: c.Lease, Waited: tx.now.since(known.due), Receipt: proof}
		d.Message, d.Err = t.message(r.text(), r.bytes(), r.bytes())
		deliveries[position] = d
	}
	from, leaving := waiting, ""
	if tasks[0].keyLine != "" {
		from, leaving = held, `, held_in = NULL`
	}
	tx.execOn(chosen, `UPDATE OR FAIL task_states SET state = 'running', at = ?3, lease = ?4, recovered = 0, progress = 0`+leaving+`
		WHERE seq IN ()`, tx.now.add(c.Lease), lease)
	if tx.err != nil {
		return nil
	}
	for profile, n := range moved {
		tx.move(q.name, profile, from, running, n)
	}
	return deliveries
}

func seqsOf(tasks []candidate) []int64 {
	seqs := make([]int64, len(tasks))
	for i, t := range tasks {
		seqs[i] = t.seq
	}
	return seqs
}
