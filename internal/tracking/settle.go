package tracking

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/relay"
)

// settlement is a batch of settles after the store has had its say. Each slice
// is nil or has an entry for each settle.
type settlement struct {
	passed    []adapters.Settle // what the broker is to hear
	unwritten []error           // why it is to hear nothing yet
	refusals  []error           // why the worker no longer holds the task
	succeeded []bool            // the store has the success, whatever the broker says
}

// record writes settles into the records of their tasks, and sends what follows
// from them. It allocates nothing if no record governs any of them.
func (d *Driver) record(ctx context.Context, settles []adapters.Settle, length time.Duration) settlement {
	if !d.leases.any() && !slices.ContainsFunc(settles, addsChildren) {
		return settlement{passed: settles}
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	s := settlement{passed: slices.Clone(settles), succeeded: make([]bool, len(settles))}
	s.unwritten = d.fence(ctx, settles, length)

	var refs []ref
	var positions []int
	for i, settle := range settles {
		l := d.leases.get(settle.Delivery)
		if settle.Verb == adapters.Forget {
			d.leases.set(settle.Delivery, nil)
			if l != nil && l.founding {
				s.passed[i] = asLost(settle.Delivery)
			}
		} else if l != nil {
			refs, positions = append(refs, l.ref), append(positions, i)
		}
	}
	errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) (err error) {
		settle := settles[positions[i]]
		s.passed[positions[i]], err = t.settle(d.leases.get(settle.Delivery), settle, length)
		return err
	})
	d.chores.putOff(unpaid)
	for i, position := range positions {
		d.judge(&s, position, settles[position], batch.At(errs, i))
	}
	for i := range s.passed {
		s.passed[i].Children = nil
	}
	spareBlobs(s.passed)
	return s
}

// asLost hands back a task that may have founded a tree. Only a lost lease makes
// its next holder look for one, rather than run the job again.
func asLost(d *adapters.Delivery) adapters.Settle {
	s := relay.Postpone(d)
	s.Tally.Lost++
	return s
}

func addsChildren(s adapters.Settle) bool { return s.Verb == adapters.Done && len(s.Children) > 0 }

// fence lets tasks without a record found a tree, if the broker confirms that
// they are still held: children are committed with a success, and only then.
func (d *Driver) fence(ctx context.Context, settles []adapters.Settle, length time.Duration) (errs []error) {
	var renewals []adapters.Settle
	var positions []int
	for i, s := range settles {
		if addsChildren(s) && d.leases.get(s.Delivery) == nil {
			renewals, positions = append(renewals, adapters.Settle{Delivery: s.Delivery, Verb: adapters.Renew}), append(positions, i)
		}
	}
	if len(renewals) == 0 {
		return nil
	}
	reply, err := d.Driver.Exchange(ctx, renewals, adapters.Claim{Lease: length})
	for i, s := range renewals {
		if err := cmp.Or(err, batch.At(reply.Errors, i)); err != nil {
			errs = batch.Set(errs, len(settles), positions[i], err)
		} else {
			d.leases.set(s.Delivery, &lease{ref: ref{root: s.Delivery.ID}, holder: newToken(), founding: true})
		}
	}
	return errs
}

// judge files the store's answer to one settle.
func (d *Driver) judge(s *settlement, i int, asked adapters.Settle, err error) {
	switch {
	case err == nil:
		s.succeeded[i] = s.passed[i].Verb == adapters.Done
		if asked.Verb == adapters.Done && s.passed[i].Verb == adapters.Bury {
			d.config.Logger.Error("task buried although its job succeeded",
				zap.String("id", asked.Delivery.ID), zap.String("error", s.passed[i].Error))
		}
	case errors.Is(err, adapters.ErrLeaseLost):
		s.refusals = batch.Set(s.refusals, len(s.passed), i, err)
	case asked.Verb == adapters.Done || asked.Verb == adapters.Bury || asked.Error != "" && !d.broker.Records:
		s.unwritten = batch.Set(s.unwritten, len(s.passed), i, err)
	default: // no attempt is at stake, so the record can catch up at its next delivery
		s.passed[i] = asked
		d.warn("cannot record running tasks in the store", err)
	}
}

// answer merges the broker's errors with the store's verdicts.
func (s *settlement) answer(errs []error) []error {
	for i, succeeded := range s.succeeded {
		err := batch.At(errs, i)
		if err != nil && !errors.Is(err, adapters.ErrLeaseLost) {
			continue // it is to be repeated
		}
		if refusal := batch.At(s.refusals, i); refusal != nil || succeeded {
			errs = batch.Set(errs, len(s.passed), i, refusal)
		}
	}
	return batch.Part(errs, 0, len(s.passed))
}

// settle applies a settle to its task's record, and returns what the broker is
// to hear, even with an error. A repeat changes nothing, and gives the same answer.
func (t *tree) settle(l *lease, s adapters.Settle, length time.Duration) (adapters.Settle, error) {
	if l.founding {
		if err := t.found(l, s); err != nil {
			return adapters.Settle{Delivery: s.Delivery, Verb: adapters.Bury, Tally: s.Tally, Error: err.Error()}, nil
		}
	}
	n := t.task(l.number)
	switch {
	case n == nil && !s.Delivery.Tracked && !addsChildren(s):
		return s, nil // a plain task does without
	case n != nil && n.Deleted:
		return turnAway(s.Delivery, "deleted"), adapters.ErrCancelled
	case n != nil && n.Cancelled:
		return t.bury(n, s.Delivery), adapters.ErrCancelled
	case n == nil || n.Holder != l.holder:
		return adapters.Settle{Delivery: s.Delivery, Verb: adapters.Forget}, adapters.ErrLeaseLost
	case n.State == running:
		t.apply(n, s, length)
	}
	switch n.State {
	case failed:
		return t.bury(n, s.Delivery), nil
	case parked:
		return turnAway(s.Delivery, string(parked)), nil
	}
	return s, nil
}

// found makes a running task the root of a tree, unless it is that already.
func (t *tree) found(l *lease, s adapters.Settle) error {
	if t.root != nil {
		if t.root.Queue != t.driver.config.Queue {
			return errors.New("the job added children, but a task in another queue has the same id: give tasks ids of their own")
		}
		return nil
	}
	if err := checkGrowth(1, 1, s.Children); err != nil {
		return err
	}
	root := newPlain(t.driver.config.Queue, s.Delivery.Message, t.now)
	root.State, root.Holder = running, l.holder
	t.add(root)
	return nil
}

// apply changes the record of a running task.
func (t *tree) apply(n *node, s adapters.Settle, length time.Duration) {
	t.save(n)
	if s.Verb == adapters.Renew {
		n.LeaseEnd = t.now.add(max(length, s.Delivery.Lease))
		if s.Progress > 0 { // also false for NaN
			t.setProgress(n, int64(min(s.Progress, 1)*whole))
		}
		return
	}
	if s.Verb != adapters.Leave {
		n.message.Tally = s.Tally
	}
	switch {
	case s.Verb == adapters.Done:
		t.succeed(n, s)
	case s.Verb == adapters.Bury:
		t.fail(n, s.Error)
	case s.Verb == adapters.Leave && n.isPlain():
		t.erase() // another framework runs it, and will not say so
	default:
		n.State, n.DueAt = queued, t.now.add(s.Delay)
		n.addFailure(t.now, s.Error)
		t.setProgress(n, 0)
	}
}

func (t *tree) succeed(n *node, s adapters.Settle) {
	if err := checkGrowth(t.root.Ledger.Last+1, n.Depth+1, s.Children); err != nil {
		t.fail(n, err.Error())
		return
	}
	n.Result = s.Result
	t.credit(n, t.graft(n, s.Children))
	t.setProgress(n, whole)
	t.owe(sending, n.Children...)
	t.move(n, ran)
}

// bury has the broker bury its copy of a failed task.
func (t *tree) bury(n *node, d *adapters.Delivery) adapters.Settle {
	n.Stopped, n.Unsent = true, false
	t.save(n)
	return adapters.Settle{Delivery: d, Verb: adapters.Bury, Tally: n.message.Tally, Error: n.message.Error}
}

// turnAway has the broker drop a copy of a task. The error says that it did not run.
func turnAway(d *adapters.Delivery, reason string) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Done, Tally: d.Tally, Error: reason}
}
