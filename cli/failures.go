package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

// countingStep is how long failures are read between two updates of the progress bar.
const countingStep = 250 * time.Millisecond

func (p *program) failures() *cobra.Command {
	return &cobra.Command{
		Use:   "failures QUEUE",
		Short: "Group the failed tasks of a queue by job and cause",
		Long: `Group the failed tasks of a queue by job and cause, the largest group first. Give a
group's ID to the --cause of list, retry or purge to select its tasks.`,
		Example: `  slmq failures mail
  slmq retry mail --all --cause 3f9a1c07be42`,
		Args:              arguments(1, 1),
		ValidArgsFunction: p.completeQueue,
		RunE: p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
			failures, err := p.countFailures(ctx, q)
			if err = cmp.Or(err, failures.OutOfReach); err != nil && failures.Tasks > 0 {
				err = fmt.Errorf("only %s of about %s were read: %w", humanize.Comma(int64(failures.Tasks)), count(failures.Total, "failed task"), err)
			}
			return errors.Join(p.printFailures(q.Name(), failures), err)
		}),
	}
}

// countFailures returns what it has counted even if it fails or is interrupted.
func (p *program) countFailures(ctx context.Context, q *inspect.Queue) (inspect.Failures, error) {
	ctx, stop := untilSignal(ctx)
	defer stop()
	var read, total atomic.Int64
	defer p.console.showProgress(ctx, func(context.Context) (float64, string) {
		return fraction(read.Load(), total.Load()), "read " + count(int(read.Load()), "failed task")
	})()
	for counter := q.CountFailures(); ; {
		failures, err := counter.Continue(ctx, countingStep)
		if err != nil || !failures.More {
			return failures, err
		}
		read.Store(int64(failures.Tasks))
		total.Store(int64(failures.Total))
	}
}

// fraction is negative, which is unknown, without a total.
func fraction(done, total int64) float64 {
	if total == 0 {
		return -1
	}
	return float64(done) / float64(total)
}

type failureGroupObject struct {
	Queue   string         `json:"queue"`
	ID      string         `json:"id"`
	Job     string         `json:"job"`
	Cause   string         `json:"cause"`
	Count   int            `json:"count"`
	Partial bool           `json:"partial,omitempty"`
	Latest  *jsonview.Task `json:"latest"`
}

func (p *program) printFailures(queue string, failures inspect.Failures) error {
	table := p.out.table("ID", "TASKS", "JOB", "LATEST", "CAUSE")
	for _, group := range failures.Groups {
		tasks, cause := humanize.Comma(int64(group.Count)), group.Cause
		if failures.Partial {
			tasks += "+"
		}
		if group.Count == 1 {
			cause = cmp.Or(inspect.Summary(group.Latest.Error), cause)
		}
		object := failureGroupObject{queue, group.ID, group.Job, group.Cause, group.Count, failures.Partial, jsonview.NewTask(queue, group.Latest)}
		if err := table.result(object, group.ID, tasks, group.Job, moment(group.Latest.EndedAt), cause); err != nil {
			return err
		}
	}
	err := table.flush()
	switch {
	case failures.Others > 0:
		p.tell(zap.InfoLevel, "smaller groups, which are left out, have "+count(failures.Others, "task"), zap.Int("others", failures.Others))
	case failures.Tasks == 0 && !failures.Partial && !p.out.json:
		p.tell(zap.InfoLevel, "no task has failed")
	}
	return err
}
