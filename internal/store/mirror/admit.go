package mirror

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/relay"
)

const (
	// earliness is how far ahead of its record an ordered queue may find a task due,
	// as their clocks do not tick alike. To put the task back there uses an attempt.
	earliness = 100 * time.Millisecond

	// tries is how often a step is decided afresh on a task that others keep changing.
	tries = 4

	noRow = "the store has no record of this task: either its tree has expired, " +
		"or this worker's store is not the one that the task was pushed with"
)

// admission is the store's answer to a delivery. With no settle, the task runs.
type admission struct {
	step
	settle *adapters.Settle
	lease  *lease

	attempts  int
	recovered bool

	// waitsFor is set for a copy that is put back until another's lease has run out.
	waitsFor time.Duration
}

// arrivals is what one claim has brought, and is yet to be admitted.
type arrivals struct {
	deliveries []*adapters.Delivery
	asked      time.Time // when that claim began
}

// mustMove tells whether a delivery is under a limit or must take turns, which only the store can see to.
func (s *source) mustMove(d *adapters.Delivery, claim adapters.Claim) bool {
	return !s.isLocal && (claim.Fair || claim.Limits.Cover(d.Job)) && (claim.Leaves == nil || !claim.Leaves(d.Job))
}

// mayHaveRow tells whether a delivery may be a mere copy. A task that lost its lease may
// have become a row just before, which only a record would tell.
func (s *source) mayHaveRow(d *adapters.Delivery) bool {
	return d.Tracked || s.can.Records && !s.isLocal && d.Tally.Lost > 0
}

// admit returns the deliveries that may run, and settles the others. The store may have less time than the source.
func (d *Driver) admit(ctx, storeCtx context.Context, from *source, taken arrivals, claim adapters.Claim) []*adapters.Delivery {
	var admitted, open []*adapters.Delivery
	for _, delivery := range taken.deliveries {
		if delivery.Err == nil && (!from.can.Records || from.mayHaveRow(delivery) || from.mustMove(delivery, claim)) {
			open = append(open, delivery)
		} else {
			d.leases.add(delivery, &lease{source: from})
		}
	}
	diverted := d.decideAll(storeCtx, from, arrivals{open, taken.asked}, claim)
	d.divert(ctx, from, diverted, claim.Lease)
	for _, delivery := range taken.deliveries {
		if d.leases.has(delivery) {
			admitted = append(admitted, delivery)
		}
	}
	return admitted
}

// decideAll enters the leases of the deliveries that may run, and returns the settles of the others.
func (d *Driver) decideAll(ctx context.Context, from *source, taken arrivals, claim adapters.Claim) (diverted []adapters.Settle) {
	open := taken.deliveries
	if len(open) == 0 {
		return nil
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	var failure error
	for try := 0; try < tries && len(open) > 0 && failure == nil; try++ {
		snapshots, err := d.readSnapshots(ctx, open, from.mayHaveRow)
		if err != nil {
			failure = err
			break
		}
		answers, steps := make([]admission, len(open)), make([]step, len(open))
		for i, delivery := range open {
			answers[i] = d.decide(from, delivery, &snapshots[i], taken.asked, claim)
			steps[i] = answers[i].step
		}
		var again []*adapters.Delivery
		for i, err := range d.commit(ctx, steps) {
			switch a := answers[i]; {
			case mayHaveHappened(err) && a.insertion != nil && from.can.Records:
				diverted, failure = append(diverted, postponeAsLost(open[i])), err
			case err != nil:
				again = append(again, open[i])
				if !isRace(err) {
					failure = err
				}
			case a.settle != nil:
				diverted = append(diverted, *a.settle)
			default:
				open[i].Tally.Attempts, open[i].Recovered = a.attempts, a.recovered
				d.leases.add(open[i], a.lease)
			}
		}
		d.noteWaitingCopies(ctx, answers)
		open = again
	}
	d.warn("cannot check tasks against the store; they wait", failure)
	for _, delivery := range open {
		diverted = append(diverted, relay.Postpone(delivery))
	}
	return diverted
}

// isRace tells whether a step failed because someone else changed its task first.
func isRace(err error) bool {
	return errors.Is(err, adapters.ErrConflict) || errors.Is(err, adapters.ErrWrongStatus) || errors.Is(err, adapters.ErrNotFound)
}

func (d *Driver) decide(from *source, delivery *adapters.Delivery, s *snapshot, asked time.Time, claim adapters.Claim) admission {
	if a, refused := d.checkRow(from, delivery, s); refused {
		return a
	}
	length, r := cmp.Or(delivery.Lease, claim.Lease), &s.record
	if r.State == "" || delivery.Tracked && r.isOutdatedBy(&s.row) {
		fresh := newRecord(delivery.Message, s.now)
		fresh.version = r.version
		*r = fresh
	}
	if !from.can.Records {
		if a, refused := d.checkRecord(delivery, s, asked); refused {
			return a
		}
	}
	if from.mustMove(delivery, claim) {
		return d.move(delivery, s, length)
	}
	if from.can.Records {
		return admission{lease: &lease{source: from}, attempts: delivery.Tally.Attempts, recovered: delivery.Recovered}
	}

	// A copy that had to wait out its dead holder's lease has lost the mark.
	a := admission{recovered: delivery.Recovered || r.State == Running && delivery.Tally.Lost > 0}
	a.attempts = max(r.Message.Tally.Attempts, delivery.Tally.Attempts)
	r.State, r.CopyBuried, r.Holder, r.LeaseEnd, r.Progress = Running, false, newToken(), after(s.now, length), 0
	r.Message.Tally = delivery.Tally
	r.Message.Tally.Attempts = a.attempts
	a.record = d.write(r, s.now, length)
	a.lease = &lease{source: from, record: *r, clock: newClock(s.now)}
	return a
}

// isOutdatedBy tells whether a record is of an earlier life of a row that is to run, as when a
// person has retried that. The row has the last word.
func (r *Record) isOutdatedBy(row *adapters.Row) bool {
	retriedSince := row.Error != "" && r.PushedAt < row.DueAt.UnixMilli()
	return retriedSince || r.State == Deleted || r.State == Done || r.State == Failed
}

// checkRow turns away a copy of a task whose row does not expect it.
func (d *Driver) checkRow(from *source, delivery *adapters.Delivery, s *snapshot) (a admission, refused bool) {
	switch row := &s.row; {
	case row.State == 0 && !delivery.Tracked:
		return a, false
	case row.State == 0 && s.record.State == "" && !from.isLocal:
		a.settle = &adapters.Settle{Delivery: delivery, Verb: adapters.Bury, Tally: delivery.Tally, Error: noRow}
	case row.State != 0 && row.Queue != d.outbox: // a worker claims such a row itself
		a.settle = new(dropCopy(delivery, row))
		if row.State == adapters.StateForwarded { // as a migration leaves it
			a.update, a.table = &adapters.Update{ID: row.ID, From: row.State, To: adapters.StateReady}, row.Queue
		}
	case !expectsOutcome(row):
		a.settle, a.record = new(dropCopy(delivery, row)), d.markDeleted(s)
	default:
		d.rows.Announce(row.Tree)
	}
	return a, a.settle != nil
}

// markDeleted returns the write that closes the record of a row that will not run as it stands, if one
// is needed. What is left tells any further copy from a task that the store has never had.
func (d *Driver) markDeleted(s *snapshot) *adapters.Write {
	if s.record.State == "" || s.record.State == Done || s.record.State == Deleted {
		return nil
	}
	s.record.end(Deleted, nil)
	return d.write(&s.record, s.now, 0)
}

// expectsOutcome tells whether a row of the outbox may have been sent. Its message can
// arrive before the row is marked as forwarded.
func expectsOutcome(row *adapters.Row) bool {
	return row.State == adapters.StateForwarded || row.State == adapters.StateLeased ||
		row.State == adapters.StateReady || row.State == adapters.StateDelayed
}

// checkRecord turns away a copy that may not run now.
func (d *Driver) checkRecord(delivery *adapters.Delivery, s *snapshot, asked time.Time) (a admission, refused bool) {
	switch r := &s.record; {
	case r.State == Moved:
		a.settle = new(moved(delivery))
	case r.isOver():
		a.settle = new(drop(delivery))
	case r.State == Failed && r.CopyBuried && !r.Cancelled && r.retriedAs(delivery):
		if r.EndedAt <= s.now-time.Since(asked).Milliseconds() {
			r.revive(s.now)
		} else {
			// It may have been handed out before the burial, to a worker that then stalled. Only a
			// retried one comes again.
			a.settle = new(putBack(delivery, 0))
		}
	case r.State == Failed:
		if delivery.Recovered { // so that retriedAs knows this copy again
			r.Message.Tally.Lost = delivery.Tally.Lost
		}
		a.settle = new(r.buryCopy(delivery))
		a.record = d.write(r, s.now, 0)
	case r.State == Running && r.LeaseEnd > s.now:
		// Another copy runs, or its worker has died. This one may be the last, so it stays.
		a.waitsFor = until(s.now, r.LeaseEnd)
		a.settle = new(putBack(delivery, a.waitsFor))
	case r.State == Queued && d.premature(r, s.now):
		a.settle = new(putBack(delivery, until(s.now, r.DueAt))) // a second copy does not cut a backoff short
	}
	return a, a.settle != nil
}

// retriedAs tells whether a delivery is the buried task, which someone has retried
// with the broker's own tools. That keeps or resets its tally, while of two copies
// that a fault has left, the older has lost one more lease.
func (r *Record) retriedAs(d *adapters.Delivery) bool {
	return !d.Recovered && (d.Tally.Lost == r.Message.Tally.Lost || d.Tally == adapters.Tally{})
}

func (r *Record) revive(now int64) {
	r.State, r.Cancelled, r.Holder, r.DueAt, r.EndedAt = Queued, false, 0, now, 0
	r.Message.Tally = adapters.Tally{}
}

// buryCopy has the broker bury its copy of a failed task.
func (r *Record) buryCopy(d *adapters.Delivery) adapters.Settle {
	r.CopyBuried = true
	return adapters.Settle{Delivery: d, Verb: adapters.Bury, Tally: r.Message.Tally, Error: r.Message.Error}
}

// premature tells whether a delivery has come before its record is due. Until a task
// has been leased, that time is by its producer's clock, and only informs.
func (d *Driver) premature(r *Record, now int64) bool {
	wait := until(now, r.DueAt)
	return r.Holder != 0 && (wait > earliness || wait > 0 && !d.broker.can.Ordered)
}

// move makes a row of a task that is under a limit, since only a store can pass over
// the tasks that have no room. A copy of a forwarded row stays a copy.
func (d *Driver) move(delivery *adapters.Delivery, s *snapshot, lease time.Duration) admission {
	r := &s.record
	row := adapters.Row{
		Queue: d.config.Queue, Message: delivery.Message, State: adapters.StateReady,
		PushedAt: timeOf(r.PushedAt), Failures: r.failures(),
	}
	row.Awaited, row.Tally.Attempts = row.Awaited || r.Message.Awaited, max(row.Tally.Attempts, r.Message.Tally.Attempts)
	a := admission{step: step{insertion: &adapters.Insertion{Rows: []adapters.Row{row}}}, settle: new(moved(delivery))}
	if !d.broker.can.Records {
		r.end(Moved, nil)
		a.record = d.write(r, s.now, lease)
	}
	return a
}

func putBack(d *adapters.Delivery, delay time.Duration) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Release, Tally: d.Tally, Delay: delay}
}

// postponeAsLost hands back a task that may have become a row, so that its next holder looks
// for one: see mayHaveRow. One lost lease is enough for that, so outages do not add up to a burial.
func postponeAsLost(d *adapters.Delivery) adapters.Settle {
	s := relay.Postpone(d)
	s.Tally.Lost = max(s.Tally.Lost, 1)
	return s
}

// drop removes a copy of a task that is over.
func drop(d *adapters.Delivery) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Done, Tally: d.Tally, Unrun: true}
}

// moved removes a copy of a task that is a row now.
func moved(d *adapters.Delivery) adapters.Settle {
	s := drop(d)
	s.Moved = true
	return s
}

// dropCopy removes a copy of a row, and leaves any blob that the row may still need.
func dropCopy(d *adapters.Delivery, row *adapters.Row) adapters.Settle {
	s := drop(d)
	s.Moved = row.Blob != "" && row.Blob == d.Blob && row.State != adapters.StateRan
	return s
}

// divert settles deliveries that the worker never sees.
func (d *Driver) divert(ctx context.Context, from *source, settles []adapters.Settle, lease time.Duration) {
	from.deleteCopies(ctx, settles, nil)
	from.relay.Divert(ctx, settles, lease)
}

// deleteCopies keeps a source that has a history from taking dropped copies for finished
// tasks. It deletes them, and leaves their settles nothing to do but to free a slot. A copy
// whose outcome is unwritten stays.
func (s *source) deleteCopies(ctx context.Context, settles []adapters.Settle, unwritten []error) {
	if !s.can.Records {
		return
	}
	var over, moved []string
	for i := range settles {
		switch settle := &settles[i]; {
		case batch.At(unwritten, i) != nil:
		case settle.Unrun && settle.Moved:
			moved, settle.Verb = append(moved, settle.Delivery.ID), adapters.Forget
		case settle.Unrun:
			over, settle.Verb = append(over, settle.Delivery.ID), adapters.Forget
		}
	}
	// The status spares a row of the outbox, which has the same id. A copy that stays
	// comes back, and is turned away again.
	deletion := adapters.Change{Action: adapters.Delete, Status: adapters.Running}
	if len(over) > 0 {
		_ = s.inspector.Change(ctx, deletion, over)
	}
	if len(moved) > 0 {
		_ = s.bare.Change(ctx, deletion, moved)
	}
}

// waitingCopies names the partition and the index of the notes that noteWaitingCopies writes.
func (d *Driver) waitingCopies() string { return "waiting copies/" + d.config.Queue }

// noteWaitingCopies has Stats count as running the copies that wait out a lease, which the
// broker calls pending. The notes only inform, and expire soon after.
func (d *Driver) noteWaitingCopies(ctx context.Context, answers []admission) {
	const rounding = 2 * time.Second // of the delay, by the broker
	var txns []adapters.Txn
	for _, a := range answers {
		if a.waitsFor > 0 {
			note := adapters.Write{Name: recordName(a.settle.Delivery.ID), Expect: adapters.AnyVersion, TTL: a.waitsFor + rounding, Index: d.waitingCopies()}
			txns = append(txns, adapters.Txn{Part: d.waitingCopies(), Writes: []adapters.Write{note}})
		}
	}
	if len(txns) > 0 {
		_ = d.config.Store.Commit(ctx, txns)
	}
}
