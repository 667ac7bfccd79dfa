package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/slmq/go-slmq/adapters"
)

// Preview is what a change would do if it were made now.
type Preview struct {
	// Tasks is how many would change, and so what [Outcome.Changed] will be. The next three count parts of it.
	Tasks       int
	Descendants int            // not selected themselves, but below a task that is
	Running     int            // being run by a worker
	OtherQueues map[string]int // in other queues, by name

	// Skipped counts the selected tasks to which the change does not apply.
	Skipped int

	// Roots counts the trees that stay, but can never finish, because an unfinished task of theirs is deleted.
	// Root is the id of one of them.
	Roots int
	Root  string

	Unsearched Unsearched

	// Until is for [Filter.Until]: with it, the change leaves alone the tasks that come after the preview.
	// It is zero for a preview that is partial, and on a broker that cannot list every task.
	Until time.Time

	Estimated bool // the numbers are the broker's counts, since it cannot list the tasks
	Partial   bool // the count is not finished, or the broker cannot show the rest: there may be more

	mayHaveTrees bool // an estimate lacks their tasks in other queues
}

// PreviewAll counts what [Queue.ChangeAll] would do, and changes nothing. An edit needs no values yet. It reads every
// selected task, and calls progress after each chunk unless that is nil. With an error, such as the end of the
// context, it returns a partial preview.
//
//	preview, err := q.PreviewAll(ctx, change, filter, nil)
//	fmt.Println("Delete", preview.Count(), "?", filter.Describe(), preview.Notes())
//	filter.Until = preview.Until
//	outcome, err := q.ChangeAll(ctx, change, filter, nil)
func (q *Queue) PreviewAll(ctx context.Context, change adapters.Change, filter Filter, progress func(Preview)) (Preview, error) {
	filter = filter.For(change.Action)
	if q.purges(change, filter) {
		return q.previewPurge(ctx)
	}
	if err := cmp.Or(q.checkAction(change.Action), q.checkSelection(change, filter)); err != nil {
		return Preview{Partial: true}, err
	}
	dry := newDryRun(q, change, filter, progress)
	err := newBulk(q, change, dry).runFilter(ctx, filter)
	if err != nil {
		if errors.Is(err, adapters.ErrIncomplete) {
			err = nil
		}
		return dry.snapshot(), err
	}
	dry.Partial = false
	if q.offers.Lists("") {
		dry.Until = dry.newest
	}
	return dry.Preview, nil
}

// PreviewTasks counts what [Queue.ChangeTasks] would do, and changes nothing.
func (q *Queue) PreviewTasks(ctx context.Context, change adapters.Change, ids ...string) (Preview, error) {
	if err := q.checkAction(change.Action); err != nil {
		return Preview{Partial: true}, err
	}
	dry := newDryRun(q, change, Filter{}, nil)
	err := newBulk(q, change, dry).runIDs(ctx, ids)
	dry.Partial = err != nil
	return dry.Preview, err
}

// Count returns the number of tasks as a confirmation says it: "1 task", "about 20 tasks" or "at least 500 tasks".
func (p Preview) Count() string {
	switch {
	case p.Partial && p.Tasks == 0:
		return "an unknown number of tasks"
	case p.Partial:
		return "at least " + plural(p.Tasks, "task")
	case p.Estimated:
		return "about " + plural(p.Tasks, "task")
	}
	return plural(p.Tasks, "task")
}

// Notes says in sentences what a person should know beside the count. They may hold the names of queues.
func (p Preview) Notes() (notes []string) {
	note := func(n int, one, several string, args ...any) {
		if n > 0 {
			notes = append(notes, comma(n)+" "+fmt.Sprintf(english.PluralWord(n, one, several), args...))
		}
	}
	note(p.Descendants, "is a descendant of the selected tasks.", "are descendants of the selected tasks.")
	for _, queue := range slices.Sorted(maps.Keys(p.OtherQueues)) {
		note(p.OtherQueues[queue], "is in queue %q.", "are in queue %q.", queue)
	}
	if p.Estimated {
		note(p.Running, "is running, and may run to its end.", "are running, and may run to their end.")
	} else {
		note(p.Running, "is running, and will be stopped.", "are running, and will be stopped.")
	}
	if p.mayHaveTrees {
		notes = append(notes, "Any descendants in other queues are deleted too, and are not in this count.")
	}
	note(p.Skipped, "selected task is left as it is, since this does not apply to it.",
		"selected tasks are left as they are, since this does not apply to them.")
	const advice = " Any on-failed follow-up that has not run is queued. " +
		"To let a tree go on, skip its failed task instead; to remove a tree, delete its root."
	note(p.Roots,
		"tree loses an unfinished task, so its root, %s, counts as failed and can never finish."+advice,
		"trees lose unfinished tasks, so their roots, such as %s, count as failed and can never finish."+advice, p.Root)
	return append(notes, p.Unsearched.Notes()...)
}

// dryRun is the executor that only counts.
type dryRun struct {
	Preview
	queue    string
	change   adapters.Change
	filter   Filter
	progress func(Preview)

	roots  map[string]bool
	newest time.Time
}

func newDryRun(q *Queue, change adapters.Change, filter Filter, progress func(Preview)) *dryRun {
	return &dryRun{
		Preview: Preview{Partial: true}, queue: q.name, change: change, filter: filter, progress: progress,
		roots: map[string]bool{}, newest: time.Unix(0, 0), // not the zero time, which is no bound
	}
}

func (d *dryRun) execute(_ context.Context, targets []target) (done []bool, err error) {
	done = make([]bool, len(targets))
	for i, t := range targets {
		if done[i] = t.admitted; !t.admitted {
			d.Skipped++
			continue
		}
		d.count(t)
		for _, below := range t.below {
			d.count(below)
		}
		if d.change.Action == adapters.Delete && t.root != "" && t.status != adapters.Finished {
			d.roots[t.root] = true
			d.Roots, d.Root = len(d.roots), t.root
		}
	}
	return done, nil
}

func (d *dryRun) count(t target) {
	d.Tasks++
	if t.indirect {
		d.Descendants++
	}
	if t.status == adapters.Running {
		d.Running++
	}
	if t.queue != "" && t.queue != d.queue {
		if d.OtherQueues == nil {
			d.OtherQueues = map[string]int{}
		}
		d.OtherQueues[t.queue]++
	}
}

func (d *dryRun) saw(task *adapters.Task) {
	if joined := d.filter.joined(task); joined.After(d.newest) {
		d.newest = joined
	}
}

func (d *dryRun) skip(error) { d.Skipped++ }

func (d *dryRun) report(unsearched Unsearched) {
	d.Unsearched = d.Unsearched.Plus(unsearched)
	if d.progress != nil {
		d.progress(d.snapshot())
	}
}

// snapshot returns a preview that shares no memory with the count.
func (d *dryRun) snapshot() Preview {
	preview := d.Preview
	preview.OtherQueues = maps.Clone(preview.OtherQueues)
	return preview
}
