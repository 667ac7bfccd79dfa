package sqlite

import (
	"cmp"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// place is where a task stands among those that wait.
type place struct {
	priority int64
	due      instant
	seq      int64
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(other.priority, p.priority), cmp.Compare(p.due, other.due), cmp.Compare(p.seq, other.seq))
}

func (r *row) place() place { return place{r.int(), r.instant(), r.int()} }

// places yields the waiting tasks of a line in order, after the first few.
func (tx *txn) places(l line, skip int) iter.Seq[place] {
	return func(yield func(place) bool) {
		for r := range tx.query(`SELECT priority, due, seq FROM tasks INDEXED BY tasks_in_line
			WHERE state = 'waiting' AND queue = ? AND profile = ? AND lane = ?
			ORDER BY priority DESC, due, seq LIMIT -1 OFFSET ? + 0`, l.queue, l.profile, l.lane, skip) {
			if !yield(r.place()) {
				return
			}
		}
	}
}

// front is how far a claim has got in a line.
type front struct {
	line
	next  place
	taken int
}

func byPlace(a, b front) int { return a.next.compare(b.next) }

// receipt is the proof of a lease.
type receipt struct {
	seq, lease int64
	profile    string
}

// claim leases the best tasks.
func (q *queue) claim(tx *txn, c adapters.Claim) []*adapters.Delivery {
	seqs := choose(tx, q.fronts(tx, c), c)
	deliveries := make([]*adapters.Delivery, len(seqs))
	lease := 1 + rand.Int64N(math.MaxInt64)

	sorted := slices.Clone(seqs)
	loaded := make([]*adapters.Delivery, 0, len(seqs))
	for first, last := range ranges(sorted) {
		for r := range tx.query(`SELECT seq, profile, priority, due, recovered, awaited, attempts, lost, unknown, error,
			id, header, payload FROM tasks LEFT JOIN bodies USING (seq) WHERE tasks.seq BETWEEN ? AND ?`, first, last) {
			t := task{
				seq: r.int(), line: line{profile: r.text()}, priority: int32(r.int()), due: r.instant(),
				recovered: r.bool(), awaited: r.bool(), tally: r.tally(), error: r.text(),
			}
			d := &adapters.Delivery{
				Recovered: t.recovered, Lease: c.Lease, Waited: tx.now.since(t.due),
				Receipt: receipt{t.seq, lease, t.profile},
			}
			d.Message, d.Err = t.message(r.text(), r.bytes(), r.bytes())
			loaded = append(loaded, d)
		}
		tx.exec(`UPDATE OR FAIL tasks SET state = 'running', at = ?, lease = ?, recovered = 0, progress = 0
			WHERE seq BETWEEN ? AND ?`, tx.now.add(c.Lease), lease, first, last)
	}
	if tx.err != nil {
		return nil
	}
	for i, seq := range seqs {
		at, _ := slices.BinarySearch(sorted, seq)
		deliveries[i] = loaded[at]
	}
	return deliveries
}

// fronts returns, best first, every line that the claim might take from.
func (q *queue) fronts(tx *txn, c adapters.Claim) []front {
	tx.flush()
	var fronts []front
	for r := range tx.query(`SELECT profile FROM counts WHERE queue = ? AND state = 'waiting' AND n > 0`, q.name) {
		profile := r.text()
		if len(c.Profiles) > 0 && !slices.Contains(c.Profiles, profile) {
			continue
		}
		found, used := 0, map[string]int{}
		for r := range tx.query(`SELECT lane, priority, due, seq FROM heads INDEXED BY heads_in_line
			WHERE queue = ? AND profile = ? ORDER BY priority DESC, due, seq`, q.name, profile) {
			lane := r.text()
			if name, limited := quotaOf(c, lane); limited {
				if used[name]++; used[name] > c.Quota[name] {
					continue
				}
			}
			fronts = append(fronts, front{line: line{q.name, profile, lane}, next: r.place()})
			if found++; found == c.Max {
				break
			}
		}
	}
	slices.SortFunc(fronts, byPlace)
	return fronts
}

// quotaOf names the quota that a lane draws on.
func quotaOf(c adapters.Claim, lane string) (name string, limited bool) {
	if _, own := c.Quota[lane]; own || len(c.Quota) == 0 {
		return lane, own
	}
	name = adapters.OtherLanes(lane)
	_, limited = c.Quota[name]
	return name, limited
}

// choose merges the lines, and counts the tasks that it returns as running.
func choose(tx *txn, fronts []front, c adapters.Claim) []int64 {
	var seqs []int64
	used := map[string]int{} // of each quota, which the profiles share
	for len(fronts) > 0 && len(seqs) < c.Max {
		f := fronts[0]
		fronts = fronts[1:]
		room := c.Max - len(seqs)
		name, limited := quotaOf(c, f.lane)
		if limited {
			room = min(room, c.Quota[name]-used[name])
		}
		taken := 0
		for p := range tx.places(f.line, f.taken) {
			if taken == room {
				break
			}
			if len(fronts) > 0 && taken > 0 && p.compare(fronts[0].next) > 0 {
				rest := front{f.line, p, f.taken + taken}
				at, _ := slices.BinarySearchFunc(fronts, rest, byPlace)
				fronts = slices.Insert(fronts, at, rest)
				break
			}
			seqs = append(seqs, p.seq)
			taken++
		}
		used[name] += taken
		tx.move(f.line, waiting, running, int64(taken))
	}
	return seqs
}
