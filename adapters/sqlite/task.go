package sqlite

import (
	"cmp"
	"iter"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// state is where a task stands in the database.
type state string

const (
	dormant   state = "dormant"
	blocked   state = "blocked"
	inGroup   state = "in group"
	delayed   state = "delayed"
	waiting   state = "waiting"
	held      state = "held" // by a limit, or until its key's turn
	running   state = "running"
	forwarded state = "forwarded"
	failed    state = "failed"

	// A task that has run is in one of these.
	success  state = "success"  // it has not finished
	kept     state = "kept"     // it has finished, and has not retired
	awaited  state = "awaited"  // it has retired, and only its age counts against the history
	finished state = "finished" // it has retired
)

// public returns the state as the contract has it.
func (s state) public() adapters.State {
	switch s {
	case dormant:
		return adapters.StateDormant
	case blocked:
		return adapters.StateBlocked
	case inGroup:
		return adapters.StateInGroup
	case delayed:
		return adapters.StateDelayed
	case waiting, held:
		return adapters.StateReady
	case running:
		return adapters.StateLeased
	case forwarded:
		return adapters.StateForwarded
	case failed:
		return adapters.StateBuried
	default:
		return adapters.StateRan
	}
}

func (s state) hasRun() bool      { return s == success || s.hasFinished() }
func (s state) hasFinished() bool { return s == kept || s.hasRetired() }
func (s state) hasRetired() bool  { return s == awaited || s == finished }

// status returns "" for a state that is not counted.
func (s state) status() adapters.Status {
	switch s {
	case dormant, forwarded:
		return ""
	case success:
		return adapters.Success
	}
	return (&adapters.Row{State: s.public()}).Status()
}

// task is a row of task_states, without its result.
type task struct {
	seq                  int64
	queue, profile, lane string
	state                state
	priority             int32
	due, at              instant
	size                 int64
	lease                int64
	recovered, awaited   bool
	tally                adapters.Tally
	progress             float64
	error                string
	waits                int
	delay                time.Duration
	noJob                bool
	heldIn               string
	membership
	relations
}

const taskColumns = `seq, task_states.queue, profile, lane, state, priority, due, at, size, lease, recovered, awaited,
	attempts, lost, unknown, retrying, progress, error, waits, delay, no_job, held_in, task_states.group_key, ahead, debounce,
	irreplaceable, superseded, ` + relationColumns

func (r *row) task() task {
	return task{
		seq: r.int(), queue: r.text(), profile: r.text(), lane: r.text(), state: state(r.text()), priority: int32(r.int()),
		due: r.instant(), at: r.instant(), size: r.int(), lease: r.int(), recovered: r.bool(), awaited: r.bool(),
		tally: r.tally(), progress: r.float(), error: r.text(),
		waits: int(r.int()), delay: time.Duration(r.int()), noJob: r.bool(), heldIn: r.text(),
		membership: membership{r.text(), r.int(), r.text(), r.bool(), r.bool()}, relations: decodeRelations(r.text(), r.text()),
	}
}

// profile reads nullif(profile, 'default'), since text is slow to read.
func (r *row) profile() string { return cmp.Or(r.text(), adapters.DefaultProfile) }

func (r *row) tally() adapters.Tally {
	return adapters.Tally{Attempts: int(r.int()), Lost: int(r.int()), Unknown: time.Duration(r.int()), Retrying: time.Duration(r.int())}
}

func (tx *txn) load(seq int64) (t task, found bool) {
	r, found := tx.first(`SELECT `+taskColumns+` FROM task_states WHERE seq = ?`, seq)
	return r.task(), found
}

func (tx *txn) find(queue, id string) (t task, found bool) {
	r, found := tx.first(`SELECT `+taskColumns+` FROM task_bodies JOIN task_states USING (seq)
		WHERE id = ? AND task_bodies.queue = ?`, id, queue)
	return r.task(), found
}

// withIDs selects the tasks of queue ?1 whose ids are in the list ?2.
const withIDs = ` FROM json_each(?2) AS ids CROSS JOIN task_bodies ON task_bodies.id = ids.value AND task_bodies.queue = ?1
	CROSS JOIN task_states USING (seq)`

// findAll yields those of some tasks that exist, by their ids. The caller may change them meanwhile.
func (tx *txn) findAll(queue string, ids []string) iter.Seq2[string, task] {
	return func(yield func(string, task) bool) {
		var found []string
		var tasks []task
		for r := range tx.query(`SELECT task_bodies.id, `+taskColumns+withIDs, queue, textList(ids)) {
			found, tasks = append(found, r.text()), append(tasks, r.task())
		}
		for i, t := range tasks {
			if !yield(found[i], t) {
				return
			}
		}
	}
}

// save replaces a task that was loaded as old, and sends the signals that follow.
func (tx *txn) save(old, t task) {
	t.classify()
	if t.state.hasRun() && (!old.state.hasRun() || t.hasEnded() != old.hasEnded()) {
		t.at = tx.now
	}
	if t.state != held {
		t.heldIn = ""
	}
	tx.followGroup(&old, &t)
	if changed := changedColumns(&old, &t); len(changed.names) > 0 {
		tx.exec(`UPDATE OR FAIL task_states SET `+changed.assignments()+` WHERE seq = ?`, append(changed.values, t.seq)...)
	}
	if t.links != old.links {
		tx.exec(`UPDATE OR FAIL task_bodies SET links = ? WHERE seq = ?`, []byte(t.links), t.seq)
	}
	tx.count(&old, -1)
	tx.count(&t, 1)

	switch {
	case t.unique && t.hasEnded() && !old.hasEnded():
		tx.freeKeys(t.seq)
	case t.unique && old.hasEnded() && !t.hasEnded():
		tx.retakeKey(&t)
	}
	tx.announce(&old, &t)
}

// classify puts a task that has run in the state that its counters call for.
func (t *task) classify() {
	switch {
	case !t.state.hasRun():
	case t.Open > 0 || t.Failed > 0:
		t.state = success
	case t.member || t.Holds > 0:
		t.state = kept
	case t.awaited:
		t.state = awaited
	default:
		t.state = finished
	}
}

func (t *task) hasFailed() bool { return t.state == failed || t.Failed > 0 }
func (t *task) hasEnded() bool  { return t.hasFailed() || t.state.hasFinished() }

func (t *task) isStuck() bool {
	return (&adapters.Row{State: t.state.public(), Counters: t.Counters}).IsStuck()
}

// counted returns the state under which the task is counted.
func (t *task) counted() state {
	if t.Failed > 0 && t.state.status() != "" {
		return failed
	}
	return t.state
}

// enqueue has the task wait for whatever it has to: other tasks, its due time, or a worker.
func (t *task) enqueue(now instant) {
	t.at = t.due
	switch {
	case t.waits > 0:
		t.state = blocked
	case t.noJob:
		t.state, t.at, t.progress = success, now, 1
	case t.due > now:
		t.state = delayed
	default:
		t.state = waiting
	}
}

// release starts the delay of a task that waits for no other.
func (t *task) release(now instant) {
	t.due, t.delay = max(t.due, now.add(t.delay)), 0
}

// catchUp makes the task wait if its delay or its lease has run out.
func (t *task) catchUp(now instant) {
	if t.state != delayed && t.state != running || t.at > now {
		return
	}
	if t.state == running {
		t.tally.Lost++
		t.recovered, t.lease, t.progress = true, 0, 0
	}
	t.state = waiting
}
