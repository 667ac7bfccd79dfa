package sqlite

import (
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// events is a set of [adapters.Event].
type events [adapters.EventCount]bool

// sender is what a signal carries of the tasks that send it. They have the same links.
type sender struct {
	tasks int
	bytes int64
	cause adapters.Cause
}

// inbox is the sum of the signals for one task.
type inbox struct {
	adapters.Counters
	unblocks      int
	cause         *adapters.Cause
	remove        bool
	removeDormant bool
}

// wave is the signals for one queue that are yet to be applied.
type wave struct {
	ids     []string // in the order of their first signal
	inboxes map[string]*inbox
}

// announce sends the signals of a change to one task.
func (tx *txn) announce(old, t *task) {
	if t.links == "" {
		return
	}
	happened := events{
		adapters.OnRan:      t.state.hasRun() && !old.state.hasRun(),
		adapters.OnFinished: t.state.hasFinished() && !old.state.hasFinished(),
		adapters.OnFailed:   t.hasFailed() && !old.hasFailed(),
		adapters.OnReopened: old.hasFailed() && !t.hasFailed(),
		adapters.OnRetired:  t.state.hasRetired() && !old.state.hasRetired(),
		adapters.OnStuck:    t.isStuck() && !old.isStuck(),
		adapters.OnUnstuck:  old.isStuck() && !t.isStuck(),
	}
	from := sender{tasks: 1, bytes: t.size, cause: t.cause}
	if happened[adapters.OnFailed] && t.state == failed {
		from.cause = adapters.Cause{ID: tx.idOf(t), Error: strings.ToValidUTF8(t.error[:min(len(t.error), adapters.MaxCause)], "")}
	}
	tx.send(t.links, happened, from)
}

func (tx *txn) idOf(t *task) string {
	r, _ := tx.first(`SELECT id FROM task_bodies WHERE seq = ?`, t.seq)
	return r.text()
}

// send notes signals, for propagate to apply.
func (tx *txn) send(links string, happened events, from sender) {
	if happened == (events{}) {
		return
	}
	if links != tx.lastLinks { // siblings come in a row
		tx.lastLinks, tx.lastDecoded = links, packed.ReadLinks(links)
	}
	for i := range tx.lastDecoded {
		link := &tx.lastDecoded[i]
		for event, signal := range link.On {
			if signal == 0 || !happened[event] {
				continue
			}
			for number := link.First; number <= link.Last; number++ {
				tx.inboxOf(link.Queue, link.ID(number)).receive(signal, from)
			}
		}
	}
}

func (tx *txn) inboxOf(queue, id string) *inbox {
	w := tx.waves[queue]
	if w == nil {
		w = &wave{inboxes: map[string]*inbox{}}
		tx.waves[queue] = w
	}
	in := w.inboxes[id]
	if in == nil {
		in = new(inbox)
		w.ids, w.inboxes[id] = append(w.ids, id), in
	}
	return in
}

func (in *inbox) receive(signal adapters.Signal, from sender) {
	switch signal {
	case adapters.Unblock:
		in.unblocks += from.tasks
	case adapters.SubtractOpen:
		in.Open -= from.tasks
	case adapters.AddFailed:
		in.Failed, in.cause = in.Failed+from.tasks, new(from.cause)
	case adapters.SubtractFailed:
		in.Failed, in.cause = in.Failed-from.tasks, new(adapters.Cause)
	case adapters.SubtractHold:
		in.Holds -= from.tasks
	case adapters.AddRun:
		in.Runs, in.Bytes = in.Runs+from.tasks, in.Bytes+from.bytes
	case adapters.Remove:
		in.remove = true
	case adapters.RemoveDormant:
		in.removeDormant = true
	case adapters.AddStuckOpen:
		in.StuckOpen += from.tasks
	case adapters.SubtractStuckOpen:
		in.StuckOpen -= from.tasks
	case adapters.AddStuckWait:
		in.StuckWaits += from.tasks
	case adapters.SubtractStuckWait:
		in.StuckWaits -= from.tasks
	}
}

// propagate applies the signals that were sent, and those that follow from them. Groups then move up.
func (tx *txn) propagate() {
	for len(tx.waves) > 0 && tx.err == nil {
		waves := tx.waves
		tx.waves = map[string]*wave{}
		for queue, w := range waves {
			tx.apply(queue, w)
		}
	}
	tx.advanceGroups()
}

// apply takes a short way for the two signals that go to wide ranges.
func (tx *txn) apply(queue string, w *wave) {
	var removed, unblocked, others []string
	for _, id := range w.ids {
		switch in := w.inboxes[id]; {
		case in.remove:
			removed = append(removed, id)
		case *in == inbox{unblocks: in.unblocks}:
			unblocked = append(unblocked, id)
		default:
			others = append(others, id)
		}
	}
	if len(removed) > 0 {
		tx.remove(tx.toRemove(`SELECT `+removalColumns+withIDs, queue, textList(removed)))
	}
	if len(unblocked) > 0 {
		others = append(others, tx.unblockTogether(queue, unblocked, w)...)
	}
	if len(others) == 0 {
		return
	}
	for id, old := range tx.findAll(queue, others) {
		in := w.inboxes[id]
		if in.removeDormant && old.state == dormant && in.unblocks < old.waits {
			tx.remove([]task{old})
		} else if t := in.applyTo(old, tx.now); t != old {
			tx.save(old, t)
		}
	}
}

// unblockTogether gives their signals to those of some tasks that, once released, wait for nothing
// but a worker. It returns the ids of the rest.
func (tx *txn) unblockTogether(queue string, ids []string, w *wave) (rest []string) {
	byWaits := map[int][]int64{} // the tasks, by how many signals they then lack
	for r := range tx.query(`SELECT ids.key, seq, waits, nullif(profile, 'default')`+withIDs+`
		WHERE +state = 'blocked' AND delay = 0 AND due <= ?3 AND NOT failing AND NOT no_job AND task_states.group_key IS NULL`,
		queue, textList(ids), tx.now) {
		i, seq := r.int(), r.int()
		waits := max(int(r.int())-w.inboxes[ids[i]].unblocks, 0)
		if waits == 0 {
			tx.move(queue, r.profile(), blocked, waiting, 1)
		}
		byWaits[waits], ids[i] = append(byWaits[waits], seq), ""
	}
	for waits, seqs := range byWaits {
		if waits == 0 {
			tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states SET waits = 0, state = 'waiting', due = ?3, at = ?3 WHERE seq IN ()`, tx.now)
		} else {
			tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states SET waits = ?3 WHERE seq IN ()`, waits)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

func (in *inbox) applyTo(t task, now instant) task {
	t.Add(in.Counters)
	if in.cause != nil {
		t.cause = *in.cause
	}
	if in.unblocks == 0 || t.waits == 0 {
		return t
	}
	t.waits = max(t.waits-in.unblocks, 0)
	if t.waits == 0 && (t.state == blocked || t.state == dormant) {
		t.release(now)
		t.enqueue(now)
	}
	return t
}
