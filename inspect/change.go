package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// maxRest caps the pause between two chunks.
const maxRest = 200 * time.Millisecond

// Change retries, skips, cancels, edits or deletes tasks by their ids. A deletion takes
// the descendants too. It returns nil, or an entry for each id, which is nil,
// [adapters.ErrNotFound], [adapters.ErrWrongStatus] or a failure.
func (q *Queue) Change(ctx context.Context, change adapters.Change, ids ...string) (errs []error) {
	err := q.checkChange(change)
	for first := 0; first < len(ids); first += chunk {
		part := ids[first:min(first+chunk, len(ids))]
		answers := batch.Fail(len(part), err)
		if err == nil {
			answers = q.apply(ctx, change, part)
		}
		for i, answer := range answers {
			if errors.Is(answer, adapters.ErrUnreachable) {
				err = answer // each further chunk would wait out its own deadline
			}
			errs = batch.Set(errs, len(ids), first+i, answer)
		}
	}
	return errs
}

func (q *Queue) checkAction(action adapters.Action) error {
	switch {
	case q.offers.Allows(action, ""):
		return nil
	case action == adapters.Cancel || action == adapters.Skip:
		return q.named(adapters.Unsupported(`this broker cannot %s a task; set "store" on the queue`, action))
	}
	return q.named(adapters.Unsupported("this broker cannot %.40s a task; SQLite, Postgres and Redis can retry, cancel, edit and delete", action))
}

func (q *Queue) checkChange(change adapters.Change) error {
	if err := q.checkAction(change.Action); err != nil {
		return err
	}
	switch edits := change.Priority != nil || change.Profile != nil || change.Delay != nil; {
	case change.Action == adapters.Edit && !edits:
		return invalid("an edit needs a priority, a profile or a time")
	case change.Action != adapters.Edit && edits:
		return invalid("only an edit takes a priority, a profile or a time")
	case change.Profile != nil && !isProfile(*change.Profile):
		return CheckProfile(*change.Profile)
	case change.Delay != nil && *change.Delay < 0:
		return invalid("the delay %v is negative", *change.Delay)
	}
	return nil
}

// CheckProfile tells why an edit would refuse a profile, or returns nil.
func CheckProfile(name string) error {
	if isProfile(name) {
		return nil
	}
	return invalid("%.40q cannot be a profile: write from 1 to 200 bytes of text, without commas", name)
}

func isProfile(name string) bool {
	return name != "" && len(name) <= 200 && utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == ',' || unicode.IsControl(r) })
}

// apply changes one chunk. After a full one it rests, because a process that asks
// for SQLite's lock again at once keeps all others out.
func (q *Queue) apply(ctx context.Context, change adapters.Change, ids []string) []error {
	start := time.Now()
	if err := context.Cause(ctx); err != nil {
		return batch.Fail(len(ids), err)
	}
	// A call that is cut off may have had its effect, and nobody could count it. So a chunk that has begun is finished.
	call, cancel := q.bounded(context.WithoutCancel(ctx))
	defer cancel()
	errs := q.broker.Change(call, change, ids)
	if len(ids) == chunk {
		backoff.Sleep(ctx, min(time.Since(start)/2, maxRest))
	}
	return errs
}

// Outcome is what came of a change to many tasks.
type Outcome struct {
	Changed int // descendants included

	// Descendants counts those of them that were not selected themselves, but are below a task that was.
	Descendants int

	// Unconfirmed counts the tasks that may have changed too, descendants included: the broker was lost before
	// it answered for them.
	Unconfirmed int

	// Skipped counts the tasks that had gone, or to which the action did not apply.
	Skipped int

	// Estimated means that the broker emptied the queue in one call, and the numbers come from its counts.
	Estimated bool
}

// Add counts what [Queue.Change] answered for the ids, and returns the first
// error that is no reason to skip a task.
func (o *Outcome) Add(ids []string, errs []error) (failure error) {
	for i, id := range ids {
		switch err := batch.At(errs, i); {
		case err == nil:
			o.Changed++
		case errors.Is(err, adapters.ErrNotFound), errors.Is(err, adapters.ErrWrongStatus), errors.Is(err, adapters.ErrDuplicate):
			o.Skipped++
		default:
			failure = cmp.Or(failure, fmt.Errorf("task %.200q: %w", id, err))
			if isUnconfirmed(err) {
				o.Unconfirmed++
			}
		}
	}
	return failure
}

// isUnconfirmed tells whether a call that failed may have had its effect.
func isUnconfirmed(err error) bool {
	return errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent)
}

// ChangeAll applies a change to every task that the filter selects: a purge is a
// deletion, and a retry or a skip without a status takes the failed tasks. It works in
// chunks, calls progress after each unless that is nil, and ends even while
// others add tasks. With an error, the outcome tells what was done before it.
func (q *Queue) ChangeAll(ctx context.Context, change adapters.Change, filter Filter, progress func(Outcome)) (Outcome, error) {
	filter = filter.For(change.Action)
	if q.purges(change, filter) {
		return q.purge(ctx, progress)
	}
	if err := cmp.Or(q.checkChange(change), q.checkSelection(change, filter)); err != nil {
		return Outcome{}, err
	}
	changer := &changer{queue: q, change: change, progress: progress}
	changer.change.Status, changer.change.Alone = filter.Status, true
	err := newBulk(q, change, changer).runFilter(ctx, filter)
	return changer.Outcome, err
}

// ChangeTasks is [Queue.Change] with a count in place of the answers: that of all the tasks that changed,
// descendants included. If none did, the error says why.
func (q *Queue) ChangeTasks(ctx context.Context, change adapters.Change, ids ...string) (Outcome, error) {
	if err := q.checkChange(change); err != nil {
		return Outcome{}, err
	}
	changer := &changer{queue: q, change: change}
	changer.change.Alone = true
	err := newBulk(q, change, changer).runIDs(ctx, ids)
	if err == nil && changer.Changed == 0 {
		err = changer.refusal
	}
	return changer.Outcome, err
}

func (q *Queue) checkSelection(change adapters.Change, filter Filter) error {
	switch err := q.check(filter); {
	case err != nil:
		return err
	case !q.offers.Allows(change.Action, filter.Status):
		return invalid("cannot %s tasks that are %s", change.Action, filter.Status)
	case filter.Status == adapters.Failed && change.Delay != nil && change.Priority == nil && change.Profile == nil:
		return invalid("a failed task has no time to run at; retry it first")
	}
	return nil
}

// changer is the executor that makes a change. It leaves it to the broker to tell whether that applies to a task.
type changer struct {
	Outcome
	queue    *Queue
	change   adapters.Change
	progress func(Outcome)
	refusal  error // the first
}

func (c *changer) execute(ctx context.Context, targets []target) (done []bool, err error) {
	ids := make([]string, len(targets))
	for i, t := range targets {
		ids[i] = t.id
	}
	errs := c.queue.apply(ctx, c.change, ids)
	done = make([]bool, len(targets))
	for i, t := range targets {
		if done[i] = batch.At(errs, i) == nil; done[i] {
			c.Changed += len(t.below)
			c.Descendants += t.descendants()
		} else if isUnconfirmed(batch.At(errs, i)) {
			c.Unconfirmed += len(t.below)
		}
	}
	c.refusal = cmp.Or(c.refusal, batch.First(errs))
	return done, c.Add(ids, errs)
}

func (*changer) saw(*adapters.Task) {}

func (c *changer) skip(reason error) {
	c.Skipped++
	c.refusal = cmp.Or(c.refusal, reason)
}

func (c *changer) report(Unsearched) {
	if c.progress != nil {
		c.progress(c.Outcome)
	}
}
