package inspect

import (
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

func (q *Queue) checkChange(change adapters.Change) error {
	switch edits := change.Priority != nil || change.Profile != nil || change.Delay != nil; {
	case (change.Action == adapters.Cancel || change.Action == adapters.Skip) && !q.offers.Allows(change.Action, ""):
		return q.named(adapters.Unsupported(`this broker cannot %s a task; set "store" on the queue`, change.Action))
	case !q.offers.Allows(change.Action, ""):
		return q.named(adapters.Unsupported("this broker cannot %.40s a task; SQLite, Postgres and Redis can retry, cancel, edit and delete", change.Action))
	case change.Action == adapters.Edit && !edits:
		return invalid("an edit needs a priority, a profile or a time")
	case change.Action != adapters.Edit && edits:
		return invalid("only an edit takes a priority, a profile or a time")
	case change.Profile != nil && !isProfile(*change.Profile):
		return invalid("%.40q cannot be a profile: write from 1 to 200 bytes of text, without commas", *change.Profile)
	case change.Delay != nil && *change.Delay < 0:
		return invalid("the delay %v is negative", *change.Delay)
	}
	return nil
}

func isProfile(name string) bool {
	return name != "" && len(name) <= 200 && utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == ',' || unicode.IsControl(r) })
}

// apply changes one chunk. After a full one it rests, because a process that asks
// for SQLite's lock again at once keeps all others out.
func (q *Queue) apply(ctx context.Context, change adapters.Change, ids []string) []error {
	start := time.Now()
	call, cancel := q.bounded(ctx)
	defer cancel()
	errs := q.broker.Change(call, change, ids)
	if len(ids) == chunk {
		backoff.Sleep(ctx, min(time.Since(start)/2, maxRest))
	}
	return errs
}

// Outcome is what came of a change to many tasks.
type Outcome struct {
	Changed int

	// Skipped counts the tasks that had gone, or to which the action did not apply.
	Skipped int

	// Estimated means that the broker emptied the queue in one step,
	// and Changed is what it counted before.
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
		case failure == nil:
			failure = fmt.Errorf("task %.200q: %w", id, err)
		}
	}
	return failure
}

// ChangeAll applies a change to every task that the filter selects: a purge is a
// deletion, and a retry or a skip without a status takes the failed tasks. It works in
// chunks, calls progress after each unless that is nil, and ends even while
// others add tasks. With an error, the outcome tells what was done before it.
func (q *Queue) ChangeAll(ctx context.Context, change adapters.Change, filter Filter, progress func(Outcome)) (Outcome, error) {
	if (change.Action == adapters.Retry || change.Action == adapters.Skip) && filter.Status == "" {
		filter.Status = adapters.Failed
	}
	if change.Action == adapters.Delete && filter == (Filter{}) && !q.offers.Lists("") {
		return q.purge(ctx)
	}
	if err := q.checkChange(change); err != nil {
		return Outcome{}, err
	}
	if err := q.check(filter); err != nil {
		return Outcome{}, err
	}
	if !q.offers.Allows(change.Action, filter.Status) {
		return Outcome{}, invalid("cannot %s tasks that are %s", change.Action, filter.Status)
	}
	b := bulk{queue: q, change: change, progress: progress}
	err := b.run(ctx, filter)
	return b.Outcome, err
}

// purge empties a queue whose broker cannot list it.
func (q *Queue) purge(ctx context.Context) (Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*longCall)
	defer cancel()
	outcome, err := q.estimate(ctx)
	if err != nil {
		return Outcome{}, err
	}
	if err := q.broker.Purge(ctx); err != nil {
		return Outcome{}, q.named(err)
	}
	return outcome, nil
}

// estimate returns the outcome of a deletion of all that the queue now holds.
func (q *Queue) estimate(ctx context.Context) (Outcome, error) {
	stats, err := q.Stats(ctx)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Estimated: true}
	for _, n := range stats.Counts {
		outcome.Changed += int(n)
	}
	return outcome, nil
}
