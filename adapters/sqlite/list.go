package sqlite

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// The work that one page may take: the most tasks that it sorts out of an index,
// and the most rows that it reads in the order of their push.
const (
	maxSorted  = 20_000
	maxScanned = 100_000
)

func (q *table) List(ctx context.Context, query adapters.Query) (rows []adapters.Row, next string, err error) {
	l, err := newListing(q.name, query)
	if err != nil {
		return nil, "", err
	}
	err = q.db.read(ctx, func(tx *txn) {
		rows, next = nil, ""
		seqs, last := l.search(tx)
		if last != 0 {
			next = strconv.FormatInt(last, 10)
		}
		for _, seq := range seqs {
			t, _ := tx.load(seq)
			rows = append(rows, tx.describe(t, false))
		}
	})
	return rows, next, err
}

// listing is a query for the tasks numbered from low to high.
type listing struct {
	adapters.Query
	queue     string
	low, high int64
}

func newListing(queue string, query adapters.Query) (listing, error) {
	l := listing{query, queue, 1, math.MaxInt64}
	if l.Cursor == "" {
		return l, nil
	}
	last, err := strconv.ParseUint(l.Cursor, 10, 62)
	if err != nil {
		return l, fmt.Errorf("cursor %.40q is not from this listing; start again without it", l.Cursor)
	}
	if l.Order == adapters.Newest {
		l.high = int64(last) - 1
	} else {
		l.low = int64(last) + 1
	}
	return l, nil
}

// The parameters of the conditions below are ?1 the queue and ?2 the time.
const (
	inLine  = `task_states INDEXED BY states_in_line WHERE state = 'waiting' AND queue = ?1`
	byTime  = `task_states INDEXED BY states_by_time WHERE state <> 'waiting' AND queue = ?1`
	failing = `task_states INDEXED BY states_failing WHERE failing AND queue = ?1`
)

// source is some of the tasks that have a status: those in an index that meet a condition.
type source struct{ index, condition string }

var heldTasks = source{byTime, `state = 'held' AND NOT failing`}

// sources returns where the tasks of a status are. No task is in two of them.
func sources(status adapters.Status) []source {
	switch status {
	case "":
		return []source{{inLine, `state = 'waiting'`}, {byTime, `state NOT IN ('waiting', 'dormant')`}}
	case adapters.Pending:
		return []source{{byTime, `state IN ('blocked', 'in group') AND NOT failing`}, {byTime, `state = 'delayed' AND at > ?2 AND NOT failing`}}
	case adapters.Waiting:
		return []source{
			{inLine, `state = 'waiting' AND NOT failing`}, heldTasks,
			{byTime, `state IN ('delayed', 'running') AND at <= ?2 AND NOT failing`},
		}
	case adapters.Running:
		return []source{{byTime, `state = 'running' AND at > ?2 AND NOT failing`}}
	case adapters.Success:
		return []source{{byTime, `state = 'success' AND NOT failing`}}
	case adapters.Finished:
		return []source{{byTime, `state IN ('kept', 'awaited', 'finished')`}}
	default:
		return []source{{byTime, `state = 'failed' AND NOT failing`}, {failing, `failing AND state NOT IN ('dormant', 'forwarded')`}}
	}
}

// search returns the tasks of a page, and the last number that it covers unless that is the end.
//
// No index has the order of a listing, since it would slow every claim. Few tasks
// are sorted out of the indexes that there are; many are found by reading the table.
func (l listing) search(tx *txn) (seqs []int64, last int64) {
	if l.Tree != "" {
		for r := range tx.query(`SELECT seq FROM `+byTime+` AND state = 'running' AND at > ?2 AND progress > 0
			AND (SELECT substr(id, 1, length(?3)) FROM task_bodies WHERE seq = task_states.seq) = ?3`, l.queue, tx.now, l.Tree) {
			seqs = append(seqs, r.int())
		}
		return seqs, 0
	}
	const filter = ` AND (?3 = '' OR profile = ?3) AND (?4 = '' OR lane = ?4 OR lane > ?4 || char(10) AND lane < ?4 || char(11))
		AND (?8 = '' OR substr(lane, -length(?8) - 1) = char(10) || ?8) AND (?9 = '' OR group_key = ?9)`
	var selects, conditions []string
	for _, s := range sources(l.Status) {
		selects = append(selects, `SELECT seq FROM `+s.index+` AND `+s.condition+` AND +seq BETWEEN ?5 AND ?6`+filter)
		conditions = append(conditions, s.condition)
	}
	sql := strings.Join(selects, ` UNION ALL `)
	if l.candidates(tx) > maxSorted {
		sql = `SELECT seq FROM task_states NOT INDEXED
			WHERE seq BETWEEN ?5 AND ?6 AND (` + strings.Join(conditions, ` OR `) + `) AND queue = ?1` + filter
		last = l.narrow(tx)
	}
	sql += ` ORDER BY 1`
	if l.Order == adapters.Newest {
		sql += ` DESC`
	}
	for r := range tx.query(sql+` LIMIT ?7 + 0`, l.queue, tx.now, l.Profile, l.Job, l.low, l.high, l.Limit+1, l.Key, l.Group) {
		seqs = append(seqs, r.int())
	}
	if len(seqs) > l.Limit {
		return seqs[:l.Limit], seqs[l.Limit-1]
	}
	return seqs, last
}

// candidates counts the tasks that have the status, until there are too many to sort.
func (l listing) candidates(tx *txn) (n int64) {
	for _, s := range sources(l.Status) {
		if s.index == inLine {
			n += tx.number(`SELECT sum(n) FROM task_counts WHERE queue = ? AND state = 'waiting'`, l.queue)
			continue
		}
		n += tx.number(`SELECT count(*) FROM (SELECT 1 FROM `+s.index+` AND `+s.condition+` LIMIT ?3 + 0)`,
			l.queue, tx.now, max(maxSorted+1-n, 0))
	}
	return n
}

// narrow cuts the range to what one page may read. It returns the new end, or zero
// if nothing lies beyond it.
func (l *listing) narrow(tx *txn) int64 {
	r, _ := tx.first(`SELECT (SELECT min(seq) FROM task_states WHERE seq >= ?), (SELECT max(seq) FROM task_states WHERE seq <= ?)`, l.low, l.high)
	switch first, last := r.int(), r.int(); {
	case first == 0 || last-first < maxScanned:
		return 0
	case l.Order == adapters.Newest:
		l.low = last - maxScanned + 1
		return l.low
	default:
		l.high = first + maxScanned - 1
		return l.high
	}
}
