package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
"-", and left out of JSON.`,
		Example: `  slmq stats
  slmq stats mail --json`,
		Args:              arguments(0, -1),
		ValidArgsFunction: p.completeQueues,
		RunE:              p.inspecting(p.printStats),
	}
}

func (p *program) printStats(ctx context.Context, app *application, names []string) (err error) {
	inspector := inspect.New(app.queues)
	if len(names) == 0 {
		if names, err = inspector.Queues(ctx); err != nil {
			return err
		} else if len(names) == 0 {
			p.tell(zap.InfoLevel, "there is no queue yet")
		}
	}
	header := []string{"QUEUE"}
	for _, status := range adapters.Statuses() {
		header = append(header, strings.ToUpper(string(status)))
	}
	table := p.out.table(append(header, "OLDEST", "WORKERS")...)

	var errs []error // one broker that is down does not hide the others
	for _, name := range names {
		errs = append(errs, addStats(ctx, table, inspector, name))
	}
	return errors.Join(append(errs, table.flush())...)
}

func addStats(ctx context.Context, table *table, inspector *inspect.Inspector, name string) error {
	q, err := inspector.Queue(name)
	if err != nil {
		return err
	}
	stats, err := q.Stats(ctx)
	if err != nil {
		return err
	}
	if table.out.json {
		return table.out.object(jsonview.NewStats(name, stats))
	}

	oldest, workers := "-", "-"
	if stats.Oldest > 0 {
		oldest = stats.Oldest.Round(time.Second).String()
	}
	if stats.Workers != nil {
		workers = strconv.Itoa(len(stats.Workers))
	}
	if stats.Paused {
		name += " (paused)"
	}
	table.add(append(countCells(name, stats.Counts), oldest, workers)...)
	if profiles := slices.Sorted(maps.Keys(stats.Profiles)); !slices.Equal(profiles, []string{adapters.DefaultProfile}) {
		for _, profile := range profiles {
			table.add(countCells("  profile "+profile, stats.Profiles[profile])...)
		}
	}
	return nil
}

func countCells(name string, counts adapters.Counts) []string {
	cells := []string{name}
	for _, status := range adapters.Statuses() {
		cell := "-"
		if n, known := counts[status]; known {
			cell = strconv.FormatInt(n, 10)
		}
		cells = append(cells, cell)
	}
	return cells
}
