package sqlite

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// The work that one page may take: the most tasks that it sorts out of an index,
// and the most rows that it reads in the order of their push.
const (
	maxSorted  = 20_000
	maxScanned = 100_000
)

func (q *queue) Find(ctx context.Context, id string) (adapters.Task, error) {
	var result adapters.Task
	var found bool
	err := q.db.read(ctx, func(tx *txn) {
		var t task
		if t, found = tx.find(q.name, id); !found {
			return
		}
		result = describe(tx, t, true)
		r, _ := tx.first(`SELECT result FROM tasks WHERE seq = ?`, t.seq)
		result.Result = r.bytes()
		for r := range tx.query(`SELECT attempt, at, error FROM failures WHERE seq = ? ORDER BY n`, t.seq) {
			result.Failures = append(result.Failures, adapters.Failure{Attempt: int(r.int()), At: r.instant().time(), Error: r.text()})
		}
	})
	if err == nil && !found {
		err = adapters.ErrNotFound
	}
	return result, err
}

func describe(tx *txn, t task, withPayload bool) adapters.Task {
	t.catchUp(tx.now)
	r, _ := tx.first(`SELECT pushed, id, header, CASE WHEN ? THEN payload END FROM bodies WHERE seq = ?`, withPayload, t.seq)
	result := adapters.Task{Status: t.state.status(), Progress: t.progress, PushedAt: r.instant().time(), DueAt: t.due.time()}
	var err error
	result.Message, err = t.message(r.text(), r.bytes(), r.bytes())
	if err != nil && !withPayload {
		return describe(tx, t, true)
	}
	if result.Status == adapters.Finished || result.Status == adapters.Failed {
		result.EndedAt = t.at.time()
	}
	return result
}

func (q *queue) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	l, err := newListing(q.name, query)
	if err != nil {
		return adapters.Page{}, err
	}
	var page adapters.Page
	err = q.db.read(ctx, func(tx *txn) {
		page = adapters.Page{}
		seqs, next := l.search(tx)
		if len(seqs) > l.Limit {
			seqs, next = seqs[:l.Limit], seqs[l.Limit-1]
		}
		if next != 0 {
			page.Next = strconv.FormatInt(next, 10)
		}
		for _, seq := range seqs {
			t, _ := tx.load(seq)
			page.Tasks = append(page.Tasks, describe(tx, t, false))
		}
	})
	return page, err
}

// listing is a query for the tasks numbered from low to high.
type listing struct {
	adapters.Query
	queue     string
	low, high int64
}

func newListing(queue string, query adapters.Query) (listing, error) {
	l := listing{query, queue, 1, math.MaxInt64}
	switch {
	case l.Parent != "" || l.Tree != "":
		return l, adapters.Unsupported("the SQLite driver keeps no trees; they are in the queue's store")
	case l.Limit < 1 || l.Limit > adapters.MaxPage:
		return l, fmt.Errorf("a page holds from 1 to %d tasks, not %d", adapters.MaxPage, l.Limit)
	case l.Order != adapters.Oldest && l.Order != adapters.Newest:
		return l, adapters.Unsupported("tasks are listed oldest or newest first, not by %q", l.Order)
	case l.Status != "" && !slices.Contains(statuses(), l.Status):
		return l, adapters.Unsupported("the SQLite driver lists %v, not %q", statuses(), l.Status)
	case l.Cursor == "":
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
	inLine = `tasks INDEXED BY tasks_in_line WHERE state = 'waiting' AND queue = ?1`
	byTime = `tasks INDEXED BY tasks_by_time WHERE state <> 'waiting' AND queue = ?1`
)

// conditions returns what selects a status from the tasks that are not in line.
func conditions(status adapters.Status) string {
	switch status {
	case "":
		return `state <> 'waiting'`
	case adapters.Waiting:
		return `state IN ('pending', 'running') AND at <= ?2`
	case adapters.Pending, adapters.Running:
		return `state = '` + string(status) + `' AND at > ?2`
	case adapters.Finished:
		return `state IN ('finished', 'kept')`
	default:
		return `state = '` + string(status) + `'`
	}
}

// search returns up to one task more than fits the page, and the last number that
// it looked at if it gave up early.
//
// No index has the order of a listing, since it would slow every claim. Few tasks
// are sorted out of the indexes that there are; many are found by reading the table.
func (l listing) search(tx *txn) (seqs []int64, stopped int64) {
	const filter = ` AND (?3 = '' OR profile = ?3) AND (?4 = '' OR lane = ?4 OR lane > ?4 || char(10) AND lane < ?4 || char(11))`
	condition, alsoInLine := conditions(l.Status), l.Status == "" || l.Status == adapters.Waiting

	var sql string
	if l.candidates(tx, condition, alsoInLine) <= maxSorted {
		const between = ` AND +seq BETWEEN ?5 AND ?6`
		sql = `SELECT seq FROM ` + byTime + ` AND ` + condition + between + filter
		if alsoInLine {
			sql += ` UNION ALL SELECT seq FROM ` + inLine + between + filter
		}
	} else {
		if alsoInLine {
			condition = `(state = 'waiting' OR ` + condition + `)`
		}
		sql = `SELECT seq FROM tasks NOT INDEXED WHERE seq BETWEEN ?5 AND ?6 AND ` + condition + ` AND queue = ?1` + filter
		stopped = l.narrow(tx)
	}
	sql += ` ORDER BY 1`
	if l.Order == adapters.Newest {
		sql += ` DESC`
	}
	for r := range tx.query(sql+` LIMIT ?7 + 0`, l.queue, tx.now, l.Profile, l.Job, l.low, l.high, l.Limit+1) {
		seqs = append(seqs, r.int())
	}
	return seqs, stopped
}

// candidates counts the tasks that have the status, until there are too many to sort.
func (l listing) candidates(tx *txn, condition string, alsoInLine bool) (n int64) {
	if alsoInLine {
		n = tx.number(`SELECT sum(n) FROM counts WHERE queue = ? AND state = 'waiting'`, l.queue)
	}
	return n + tx.number(`SELECT count(*) FROM (SELECT 1 FROM `+byTime+` AND `+condition+` LIMIT ?3 + 0)`,
		l.queue, tx.now, max(maxSorted+1-n, 0))
}

// narrow cuts the range to what one page may read. It returns the new end, or zero
// if nothing lies beyond it.
func (l *listing) narrow(tx *txn) int64 {
	r, _ := tx.first(`SELECT (SELECT min(seq) FROM tasks WHERE seq >= ?), (SELECT max(seq) FROM tasks WHERE seq <= ?)`, l.low, l.high)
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
