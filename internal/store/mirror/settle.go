package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// outcome is a settle on its way through the store.
type outcome struct {
	fromWorker adapters.Settle
	lease      *lease

	toSource adapters.Settle // what the source is to hear
	err      error           // why the store has not heard
	refusal  error           // why the worker no longer holds the task
	stored   bool            // the store has the task's end, whatever the source says
}

// isMirrored tells whether the store must hear of a settle before its source does.
func (o *outcome) isMirrored() bool {
	return o.fromWorker.Verb != adapters.Forget && (o.lease.record.State != "" || o.fromWorker.Delivery.Tracked || o.addsChildren())
}

// addsChildren tells whether a settle makes a tree of a task that is at the broker.
func (o *outcome) addsChildren() bool {
	return o.fromWorker.Verb == adapters.Done && len(o.fromWorker.Children) > 0 && !o.lease.source.isLocal
}

// store tells the store of settles. The first try trusts each lease's copy of its record,
// and so needs no read.
func (d *Driver) store(ctx context.Context, outcomes []*outcome, length time.Duration) {
	outcomes = d.fence(ctx, outcomes, length)
	for try := 0; try < tries && len(outcomes) > 0; try++ {
		snapshots, err := d.snapshotsOf(ctx, outcomes, try > 0)
		steps := make([]step, len(outcomes))
		for i := 0; i < len(outcomes) && err == nil; i++ {
			steps[i], err = d.settle(ctx, outcomes[i], &snapshots[i], length)
		}
		errs := batch.Fail(len(outcomes), err)
		if err == nil {
			errs = d.commit(ctx, steps)
		}
		var again []*outcome
		for i, o := range outcomes {
			o.err, o.stored = errs[i], errs[i] == nil && steps[i].ends
			switch {
			case o.err == nil && o.lease.record.State != "" && o.refusal == nil:
				o.lease.record = snapshots[i].record
			case isRace(o.err):
				again, o.err = append(again, o), fmt.Errorf("%w: the task's record keeps changing", adapters.ErrUnreachable)
			}
		}
		outcomes = again
	}
}

// fence has a source with records confirm that it still leases the tasks that are about
// to end in the store, and returns those outcomes that may go on.
func (d *Driver) fence(ctx context.Context, outcomes []*outcome, length time.Duration) (confirmed []*outcome) {
	for _, from := range []*source{d.broker, d.local} {
		var renewals []adapters.Settle
		var ending []*outcome
		for _, o := range outcomes {
			switch {
			case o.lease.source != from:
			case from.can.Records && (o.fromWorker.Verb == adapters.Done || o.fromWorker.Verb == adapters.Bury):
				renewals, ending = append(renewals, adapters.Settle{Delivery: o.fromWorker.Delivery, Verb: adapters.Renew}), append(ending, o)
			default:
				confirmed = append(confirmed, o)
			}
		}
		if len(renewals) == 0 {
			continue
		}
		reply, err := from.Exchange(ctx, renewals, adapters.Claim{Lease: length})
		for i, o := range ending {
			o.err = errors.Join(err, batch.At(reply.Errors, i))
			switch {
			case o.err == nil:
				confirmed = append(confirmed, o)
			case errors.Is(o.err, adapters.ErrLeaseLost):
				o.refuse(forget(o.fromWorker.Delivery), o.err)
				o.err = nil
			}
		}
	}
	return confirmed
}

func forget(d *adapters.Delivery) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Forget}
}

func (o *outcome) refuse(toSource adapters.Settle, reason error) {
	o.toSource, o.refusal = toSource, reason
}

// snapshotsOf returns what the store has of each task: from the lease, unless it is a row or has changed.
func (d *Driver) snapshotsOf(ctx context.Context, outcomes []*outcome, changed bool) ([]snapshot, error) {
	snapshots := make([]snapshot, len(outcomes))
	var deliveries []*adapters.Delivery
	var positions []int
	for i, o := range outcomes {
		snapshots[i] = snapshot{record: o.lease.record, now: o.lease.clock.now()}
		if changed || o.fromWorker.Delivery.Tracked {
			deliveries, positions = append(deliveries, o.fromWorker.Delivery), append(positions, i)
		}
	}
	if len(deliveries) == 0 {
		return snapshots, nil
	}
	read, err := d.readSnapshots(ctx, deliveries, func(d *adapters.Delivery) bool { return d.Tracked })
	for n, s := range read {
		snapshots[positions[n]] = s
	}
	return snapshots, err
}

// settle decides what a settle changes in the store, and what its source is to hear.
// A repeat changes nothing, and gives the same answer.
func (d *Driver) settle(ctx context.Context, o *outcome, s *snapshot, length time.Duration) (step, error) {
	o.toSource, o.refusal = o.fromWorker, nil
	o.toSource.Children = nil
	delivery, r, mirrored := o.fromWorker.Delivery, &s.record, o.lease.record.State != ""
	if mirrored && r.State == "" { // it has expired, or the store has lost it
		*r = o.lease.record
		r.version = 0
	}

	switch row := &s.row; {
	case delivery.Tracked && wasEndedBy(row, o.fromWorker):
		o.toSource = dropCopy(delivery, row)
		return step{record: d.markDeleted(s), ends: true}, nil
	case delivery.Tracked && row.State == adapters.StateRan:
		o.refuse(drop(delivery), adapters.ErrLeaseLost)
		return step{record: d.markDeleted(s)}, nil
	case delivery.Tracked && !expectsOutcome(row):
		o.refuse(dropCopy(delivery, row), adapters.ErrCancelled)
		return step{record: d.markDeleted(s)}, nil
	case !mirrored:
		return d.apply(ctx, o, s, length)
	case r.State == Deleted:
		o.refuse(drop(delivery), adapters.ErrCancelled)
	case r.Cancelled:
		o.refuse(r.buryCopy(delivery), adapters.ErrCancelled)
		return step{record: d.write(r, s.now, length)}, nil
	case r.isOver() && o.fromWorker.Verb == adapters.Done:
		return step{ends: true}, nil
	case r.isOver() || r.Holder != o.lease.record.Holder:
		o.refuse(forget(delivery), adapters.ErrLeaseLost)
	case r.State == Failed:
		o.toSource = r.buryCopy(delivery)
	case r.State == Running:
		return d.apply(ctx, o, s, length)
	}
	return step{}, nil
}

// wasEndedBy tells whether a settle is a repeat of the one that ended a row. An operator's cancel or
// skip leaves the row in the same states, but without the attempt in its tally.
func wasEndedBy(row *adapters.Row, s adapters.Settle) bool {
	sameEnd := row.State == adapters.StateRan && s.Verb == adapters.Done || row.State == adapters.StateBuried && s.Verb == adapters.Bury
	return sameEnd && row.Tally.Attempts == s.Tally.Attempts
}

// apply is settle for a task that is still the worker's.
func (d *Driver) apply(ctx context.Context, o *outcome, s *snapshot, length time.Duration) (result step, err error) {
	fromWorker, r := o.fromWorker, &s.record
	switch {
	case fromWorker.Verb != adapters.Done && fromWorker.Verb != adapters.Bury:
	case fromWorker.Delivery.Tracked:
		return d.endRow(ctx, o, s, length)
	case fromWorker.Verb == adapters.Done:
		result.insertion = d.finish(&fromWorker, s)
		if result.insertion == nil {
			o.toSource = fromWorker // its children were refused
		}
	}
	if o.lease.record.State == "" {
		result.ends = result.insertion != nil
		if result.ends {
			o.toSource = drop(fromWorker.Delivery)
		}
		return result, nil
	}

	if fromWorker.Verb != adapters.Renew && fromWorker.Verb != adapters.Leave {
		r.Message.Tally = fromWorker.Tally
	}
	switch fromWorker.Verb {
	case adapters.Renew:
		r.LeaseEnd = after(s.now, max(length, fromWorker.Delivery.Lease))
		if fromWorker.Progress > 0 { // also false for NaN
			r.Progress = min(fromWorker.Progress, 1)
		}
	case adapters.Done:
		result.ends = true
		if len(fromWorker.Children) > 0 {
			r.end(Moved, nil)
		} else {
			r.end(Done, fromWorker.Result)
		}
	case adapters.Bury:
		r.addFailure(s.now, fromWorker.Error)
		r.State, r.EndedAt, r.Progress, r.CopyBuried = Failed, s.now, 0, true
	case adapters.Leave: // another framework runs it, and will not say so
		return step{record: erase(r.Message.ID)}, nil
	default:
		r.addFailure(s.now, fromWorker.Error)
		r.State, r.DueAt, r.Progress = Queued, after(s.now, fromWorker.Delay), 0
	}
	result.record = d.write(r, s.now, length)
	return result, nil
}

// finish returns the row that a plain task has in the history, with any children that its
// job added. If those are refused, it turns the settle into a burial and returns nil.
func (d *Driver) finish(settle *adapters.Settle, s *snapshot) *adapters.Insertion {
	r := &s.record
	if r.State == "" {
		*r = newRecord(settle.Delivery.Message, 0)
	}
	row := adapters.Row{Message: r.Message, PushedAt: timeOf(r.PushedAt), DueAt: timeOf(r.DueAt), Failures: r.failures()}
	row.Delay, row.Tree = 0, ""
	rows := d.tables[0].OutcomeRows(row, settle)
	if rows == nil {
		d.logRefusal(settle)
		return nil
	}
	return &adapters.Insertion{Rows: rows, Outcome: true}
}

func (d *Driver) logRefusal(s *adapters.Settle) {
	d.config.Logger.Error("task buried although its job succeeded", zap.String("id", s.Delivery.ID), zap.String("error", s.Error))
}

// endRow brings the end of a forwarded task back to its row. The copy is of no more use.
func (d *Driver) endRow(ctx context.Context, o *outcome, s *snapshot, length time.Duration) (step, error) {
	grown, err := d.rows.WithGrowth(ctx, []adapters.Settle{o.fromWorker})
	if err != nil {
		return step{}, err
	}
	settle, r := grown[0], &s.record
	r.Message.ID, r.Message.Tally = s.row.ID, settle.Tally
	r.addFailure(s.now, settle.Error)
	u := &adapters.Update{ID: s.row.ID, From: s.row.State, Tally: &settle.Tally, Error: r.Message.Error}
	u.Failures, err = d.withEarlierFailures(ctx, &s.row, r.failures())
	if err != nil {
		return step{}, err
	}
	if settle.Verb == adapters.Bury {
		u.To, o.toSource = adapters.StateBuried, dropCopy(settle.Delivery, &s.row)
		return step{update: u, table: s.row.Queue, record: d.markDeleted(s), ends: true}, nil
	}
	u.To, u.Result, u.Growth, o.toSource = adapters.StateRan, settle.Result, settle.Growth, drop(settle.Delivery)
	r.end(Done, nil)
	record := d.write(r, s.now, length)
	record.Expect = adapters.AnyVersion
	return step{update: u, table: s.row.Queue, record: record, ends: true}, nil
}

// withEarlierFailures puts before new failures those that a row has from before a person retried it.
func (d *Driver) withEarlierFailures(ctx context.Context, row *adapters.Row, failures []adapters.Failure) ([]adapters.Failure, error) {
	if len(failures) == 0 || row.Error == "" {
		return failures, nil
	}
	whole, err := d.rows.Lookup(ctx, []string{row.ID}, true)
	if err != nil {
		return nil, err
	}
	failures = slices.Concat(whole[0].Failures, failures)
	return failures[max(len(failures)-adapters.MaxFailures, 0):], nil
}
