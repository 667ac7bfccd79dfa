package sqlite

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/envelope"
)

// task is a row of the tasks table, without its result.
type task struct {
	line
	seq       int64
	state     state
	priority  int32
	due, at   instant
	lease     int64
	recovered bool
	awaited   bool
	tally     adapters.Tally
	progress  float64
	error     string
}

func (tx *txn) load(seq int64) (t task, found bool) {
	r, found := tx.first(`SELECT queue, profile, lane, state, priority, due, at, lease, recovered, awaited,
		attempts, lost, unknown, progress, error FROM tasks WHERE seq = ?`, seq)
	return task{
		seq: seq, line: line{r.text(), r.text(), r.text()}, state: state(r.text()), priority: int32(r.int()),
		due: r.instant(), at: r.instant(), lease: r.int(), recovered: r.bool(), awaited: r.bool(),
		tally: r.tally(), progress: r.float(), error: r.text(),
	}, found
}

func (tx *txn) find(queue, id string) (t task, found bool) {
	r, found := tx.first(`SELECT seq FROM bodies WHERE id = ? AND queue = ?`, id, queue)
	if !found {
		return task{}, false
	}
	return tx.load(r.int())
}

// save replaces a task that was loaded as old.
func (tx *txn) save(old, t task) {
	if old.state == finished {
		tx.countBytes(t.queue, t.seq, t.seq, -1)
	}
	tx.exec(`UPDATE OR FAIL tasks SET profile = ?, state = ?, priority = ?, due = ?, at = ?, lease = ?, recovered = ?,
		awaited = ?, attempts = ?, lost = ?, unknown = ?, progress = ?, error = ? WHERE seq = ?`,
		t.profile, t.state, t.priority, t.due, t.at, t.lease, t.recovered,
		t.awaited, t.tally.Attempts, t.tally.Lost, t.tally.Unknown, t.progress, t.error, t.seq)
	tx.count(old.line, old.state, -1)
	tx.count(t.line, t.state, 1)
	if t.state == finished {
		tx.countBytes(t.queue, t.seq, t.seq, 1)
	}
}

// schedule makes the task due after a delay.
func (t *task) schedule(now instant, delay time.Duration) {
	t.state, t.due, t.at = waiting, now, now
	if delay > 0 {
		t.state, t.due, t.at = pending, now.add(delay), now.add(delay)
	}
}

// catchUp makes the task wait if its delay or its lease has run out.
func (t *task) catchUp(now instant) {
	if t.state != pending && t.state != running || t.at > now {
		return
	}
	if t.state == running {
		t.tally.Lost++
		t.recovered, t.lease, t.progress = true, 0, 0
	}
	t.state = waiting
}

func (r *row) tally() adapters.Tally {
	return adapters.Tally{Attempts: int(r.int()), Lost: int(r.int()), Unknown: time.Duration(r.int())}
}

// appendHeader appends the fields of a message that have no column.
func appendHeader(dst []byte, m adapters.Message) []byte {
	m.ID, m.Payload, m.Delay, m.Priority, m.Profile = "", nil, 0, 0, adapters.DefaultProfile
	m.Awaited, m.Tally, m.Error = false, adapters.Tally{}, ""
	return envelope.Append(dst, &m)
}

// message puts a task together with its body. If the body cannot be decoded, all
// of it is the payload.
func (t *task) message(id string, header, payload []byte) (adapters.Message, error) {
	m, err := envelope.Format{}.Decode(header)
	switch {
	case err != nil:
		m.Payload = slices.Concat(header, payload)
	case len(m.Payload) == 0:
		m.Payload = payload
	}
	m.ID, m.Priority, m.Profile = id, t.priority, t.profile
	m.Awaited, m.Tally, m.Error = t.awaited, t.tally, t.error
	return m, err
}
