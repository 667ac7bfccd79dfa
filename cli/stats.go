package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

func (p *program) stats() *cobra.Command {
	return &cobra.Command{
		Use:   "stats [QUEUE...]",
		Short: "Count the tasks of each queue",
		Long: `Count the tasks of each queue by status and by profile, and show how long the oldest
has waited and how many workers are live. What a broker cannot tell is shown as
"-", and left out of JSON. A queue that cannot be read is shown with "?". The last
column tells of tasks that are held back, spooled, or without a worker.`,
		Example: `  slmq stats
  slmq stats mail --json`,
		Args:              arguments(0, -1),
		ValidArgsFunction: p.completeQueues,
		RunE:              p.inspecting(p.printStats),
	}
}

// queuesAtOnce is how many queues are read together, so that a broker that hangs is not waited for again and again.
const queuesAtOnce = 32

// printStats shows all that it can: one broker that is down does not hide the others.
func (p *program) printStats(ctx context.Context, app *application, names []string) (err error) {
	inspector := inspect.New(app.queues)
	if len(names) == 0 {
		names, err = inspector.Queues(ctx)
		if err != nil && len(names) > 0 {
			err = fmt.Errorf("there may be more queues than these: %w", err)
		} else if err == nil && len(names) == 0 {
			p.tell(zap.InfoLevel, "there is no queue yet")
		}
	}
	header := []string{"QUEUE"}
	for _, status := range adapters.Statuses() {
		header = append(header, strings.ToUpper(string(status)))
	}
	table := p.out.table(append(header, "OLDEST", "WORKERS", "NOTE")...)

	errs := []error{err}
	for some := range slices.Chunk(names, queuesAtOnce) {
		reports := make([]queueReport, len(some))
		var reading sync.WaitGroup
		for i, name := range some {
			reading.Go(func() { reports[i] = readQueue(ctx, inspector, name) })
		}
		reading.Wait()
		for _, report := range reports {
			errs = append(errs, report.err, report.addTo(table))
		}
	}
	return errors.Join(append(errs, table.flush())...)
}

// queueReport is what could be read of a queue.
type queueReport struct {
	inspect.Stats
	queue   *inspect.Queue   // nil if it could not be opened
	backlog *inspect.Backlog // nil if it is unknown
	err     error
}

func readQueue(ctx context.Context, inspector *inspect.Inspector, name string) (report queueReport) {
	if report.queue, report.err = inspector.Queue(name); report.err != nil {
		return report
	}
	report.Stats, report.backlog, report.err = jsonview.ReadStats(ctx, report.queue)
	return report
}

func (r queueReport) addTo(table *table) error {
	if r.queue == nil || errors.Is(r.err, adapters.ErrNotFound) && r.Spooled+r.SpoolRefused == 0 {
		return nil // there is no such queue, as the error says
	}
	name := r.queue.Name()
	if table.out.json {
		object := jsonview.NewStats(name, r.Stats)
		if object.Backlog = r.backlog; r.err != nil {
			object.Error = r.err.Error()
		}
		return table.out.object(object)
	}

	oldest, workers := "-", "-"
	if r.Counts == nil {
		oldest = "?"
	} else if r.Oldest > 0 {
		oldest = r.Oldest.Round(time.Second).String()
	}
	if r.Workers != nil {
		workers = strconv.Itoa(len(r.Workers))
	} else if r.queue.Offers().Workers {
		workers = "?"
	}
	if r.Paused {
		name += " (paused)"
	}
	table.add(append(countCells(name, r.Counts), oldest, workers, strings.Join(r.notes(), "; "))...)
	if profiles := slices.Sorted(maps.Keys(r.Profiles)); !slices.Equal(profiles, []string{adapters.DefaultProfile}) {
		for _, profile := range profiles {
			table.add(countCells("  profile "+profile, r.Profiles[profile])...)
		}
	}
	return nil
}

// notes tells why tasks do not run, where the counts do not.
func (r queueReport) notes() (notes []string) {
	note := func(n int64, what string) {
		if n > 0 {
			notes = append(notes, humanize.Comma(n)+" "+what)
		}
	}
	if r.Estimated {
		notes = append(notes, "pending and waiting are estimates until a worker catches up")
	}
	if b := r.backlog; b != nil {
		note(b.Limited, "held by a limit")
		if !r.Paused {
			note(b.Paused, "with a paused key")
		}
		note(b.Blocked, "waiting for a parent or sibling")
		note(b.InGroup, "behind others of a group")
	}
	note(r.Spooled, "in the spool")
	note(r.SpoolRefused, "refused, and left in the spool")
	for _, profile := range r.UnservedProfiles() {
		notes = append(notes, "no worker for profile "+profile)
	}
	return notes
}

func countCells(name string, counts adapters.Counts) []string {
	cells := []string{name}
	for _, status := range adapters.Statuses() {
		cell := "-"
		if n, known := counts[status]; known {
			cell = strconv.FormatInt(n, 10)
		} else if counts == nil {
			cell = "?"
		}
		cells = append(cells, cell)
	}
	return cells
}
