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
}

func inLineOrder(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.due, b.due), cmp.Compare(a.seq, b.seq))
}

// receipt is the proof of a lease, with what a plain success needs to know of its task.
type receipt struct {
	seq, lease    int64
	profile, lane string
	size          int64
	awaited       bool
	hasSlot       bool
	relations     string
}

// claim leases the best tasks, and returns when a lane or a limit may let more through.
func (q *table) claim(tx *txn, s survey, c adapters.Claim, reply *adapters.Reply) instant {
	if c.Limits != nil || s.laneOpens != never {
		return q.claimUnderLimits(tx, s, c, reply)
	}
	reply.Deliveries = q.lease(tx, q.candidates(tx, c, c.Max), c)
	return never
}

// candidates returns the first n waiting tasks of the claim's profiles.
func (q *table) candidates(tx *txn, c adapters.Claim, n int) (all []candidate) {
	columns := `SELECT seq, priority, due`
	if c.Limits != nil {
		columns += `, failing, profile, lane`
	}
	const order = ` ORDER BY priority DESC, due, seq LIMIT ?2 + 0`
	read := func(sql string, args ...any) {
		for r := range tx.query(sql, args...) {
			all = append(all, candidate{r.int(), r.int(), r.instant(), r.bool(), limits.Task{Queue: q.name, Profile: r.text(), Lane: r.text()}})
		}
	}
	profiles := c.Profiles
	if len(profiles) == 0 {
		profiles = []string{adapters.DefaultProfile}
		read(columns+` FROM task_states INDEXED BY states_in_other_lines
			WHERE state = 'waiting' AND profile <> 'default' AND queue = ?1`+order, q.name, n)
	}
	for _, profile := range profiles {
		read(columns+` FROM task_states INDEXED BY states_in_line
			WHERE state = 'waiting' AND queue = ?1 AND profile = +?3`+order, q.name, n, profile)
	}
	slices.SortFunc(all, inLineOrder)
	all = slices.CompactFunc(all, func(a, b candidate) bool { return a.seq == b.seq }) // a profile may be named twice
	return all[:min(n, len(all))]
}

// lease hands tasks out, in the order given.
func (q *table) lease(tx *txn, tasks []candidate, c adapters.Claim) []*adapters.Delivery {
	if len(tasks) == 0 {
		return nil
	}
	seqs := seqsOf(tasks)
	chosen, lease := setOf(seqs), 1+rand.Int64N(math.MaxInt64)
	loaded := make([]*adapters.Delivery, 0, len(tasks))
	for r := range tx.queryOn(chosen, `SELECT seq, profile, priority, due, size, recovered, awaited, attempts, lost, unknown, error,
		failing, relations, id, header, payload FROM task_states LEFT JOIN task_bodies USING (seq) WHERE task_states.seq IN () ORDER BY 1`) {
		t := task{
			seq: r.int(), profile: r.text(), priority: int32(r.int()), due: r.instant(), size: r.int(),
			recovered: r.bool(), awaited: r.bool(), tally: r.tally(), error: r.text(),
		}
		if failing := r.bool(); !failing {
			tx.move(q.name, t.profile, waiting, running, 1)
		}
		d := &adapters.Delivery{
			Recovered: t.recovered, Lease: c.Lease, Waited: tx.now.since(t.due),
			Receipt: &receipt{seq: t.seq, lease: lease, profile: t.profile, size: t.size, awaited: t.awaited, relations: r.text()},
		}
		d.Message, d.Err = t.message(r.text(), r.bytes(), r.bytes())
		loaded = append(loaded, d)
	}
	tx.execOn(chosen, `UPDATE OR FAIL task_states SET state = 'running', at = ?3, lease = ?4, recovered = 0, progress = 0
		WHERE seq IN ()`, tx.now.add(c.Lease), lease)
	if tx.err != nil {
		return nil
	}
	deliveries := make([]*adapters.Delivery, len(tasks))
	for i, t := range tasks {
		at, _ := slices.BinarySearch(seqs, t.seq)
		deliveries[i] = loaded[at]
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
