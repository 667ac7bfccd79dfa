package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
)

func (p *program) retry() *cobra.Command {
	var all bool
	bulk := &bulkCommand{program: p, change: adapters.Change{Action: adapters.Retry}}
	cmd := &cobra.Command{
		Use:   "retry QUEUE (ID... | --all)",
		Short: "Run failed tasks again",
		Long: `Run failed tasks again, with all their attempts. A pending task, one that is delayed
or backing off, falls due now. With --all it first says how many tasks that is.`,
		Example: `  slmq retry mail dcs9b19ksdu8vkfo64l0
  slmq retry mail --all --job send --search timeout
  slmq retry mail --all --cause 3f9a1c07be42 --dry-run`,
		Args: func(cmd *cobra.Command, args []string) error {
			if all {
				return arguments(1, 1)(cmd, args)
			} else if bulk.filter != (inspect.Filter{}) {
				return errors.New("a filter needs --all")
			} else if bulk.dryRun {
				return errors.New("--dry-run needs --all")
			}
			return arguments(2, -1)(cmd, args)
		},
		ValidArgsFunction: p.completeQueue,
		RunE: p.onQueue(func(ctx context.Context, q *inspect.Queue, ids []string) error {
			if all {
				return bulk.run(ctx, q, false)
			}
			return p.change(ctx, q, bulk.change, ids)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "retry every failed task, or those that the filters select")
	bulk.addFlags(cmd)
	return cmd
}

func (p *program) skip() *cobra.Command {
	return p.byID(&adapters.Change{Action: adapters.Skip}, &cobra.Command{
		Use:   "skip QUEUE ID...",
		Short: "Count failed tasks as done",
		Long: `Count failed tasks as done, without running them, so that the tasks that wait for them
go on. Given a task whose descendants have failed, it skips those.`,
		Example: `  slmq skip billing dcs9b19ksdu8vkfo64l0.17`,
		Args:    arguments(2, -1),
	})
}

func (p *program) cancel() *cobra.Command {
	return p.byID(&adapters.Change{Action: adapters.Cancel}, &cobra.Command{
		Use:   "cancel QUEUE ID...",
		Short: "Stop tasks, whether they wait or run",
		Long: `Stop tasks, whether they wait or run on any worker. They stay as failed, so they can
be retried.`,
		Example: `  slmq cancel reports dcs9b19ksdu8vkfo64l0`,
		Args:    arguments(2, -1),
	})
}

func (p *program) delete() *cobra.Command {
	return p.byID(&adapters.Change{Action: adapters.Delete}, &cobra.Command{
		Use:     "delete QUEUE ID...",
		Short:   "Delete tasks for good, with their descendants",
		Example: `  slmq delete mail dcs9b19ksdu8vkfo64l0`,
		Args:    arguments(2, -1),
	})
}

func (p *program) edit() *cobra.Command {
	change := &adapters.Change{Action: adapters.Edit}
	cmd := p.byID(change, &cobra.Command{
		Use:   "edit QUEUE ID...",
		Short: "Change the priority, profile or time of tasks",
		Example: `  slmq edit mail dcs9b19ksdu8vkfo64l0 --priority 100
  slmq edit reports dcs9b19ksdu8vkfo64l0 --at "2027-01-31 03:00"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("at") && cmd.Flags().Changed("delay") {
				return errors.New("give --delay or --at, not both")
			}
			return arguments(2, -1)(cmd, args)
		},
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("priority", "give it the priority `N`; higher runs first", assign(&change.Priority, readPriority))
	flags.Func("profile", "give it the profile `P`", assign(&change.Profile, func(text string) (*string, error) { return &text, nil }))
	flags.Func("at", "run it no sooner than `TIME`; local, unless it has a zone", assign(&change.Delay, func(text string) (*time.Duration, error) {
		at, err := parse.Time(text, time.Local)
		return new(max(time.Until(at), 0)), err
	}))
	flags.Func("delay", "run it no sooner than `D` from now", assign(&change.Delay, func(text string) (*time.Duration, error) {
		delay, err := parse.Duration(text)
		return &delay, err
	}))
	return cmd
}

func readPriority(text string) (*int32, error) {
	n, err := parse.Integer(text)
	if n < math.MinInt32 || n > math.MaxInt32 {
		err = errors.New("a priority must fit in 32 bits")
	}
	return new(int32(n)), err
}

// byID completes a command that changes the tasks whose ids it is given.
func (p *program) byID(change *adapters.Change, cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = p.completeQueue
	cmd.RunE = p.onQueue(func(ctx context.Context, q *inspect.Queue, ids []string) error { return p.change(ctx, q, *change, ids) })
	return cmd
}

func (p *program) change(ctx context.Context, q *inspect.Queue, change adapters.Change, ids []string) error {
	var failures []error
	seen := map[string]bool{}
	ids = slices.DeleteFunc(ids, func(id string) bool {
		again := seen[id]
		seen[id] = true
		return again
	})
	p.tellOfTrees(ctx, q, change, ids)
	errs := q.Change(ctx, change, ids...)
	for i, id := range ids {
		switch err := batch.At(errs, i); {
		case err == nil:
			object := map[string]string{"id": id, "queue": q.Name(), "action": string(change.Action)}
			failures = append(failures, p.out.result(object, pastTense(change.Action)+" "+id))
		case errors.Is(err, inspect.ErrInvalid):
			return err
		case errors.Is(err, adapters.ErrWrongStatus):
			failures = append(failures, wrongStatus(ctx, q, change.Action, id, err))
		default:
			failures = append(failures, fmt.Errorf("cannot %s task %.200q: %w", change.Action, id, err))
		}
	}
	return errors.Join(failures...)
}

// tellOfTrees says how many tasks a change reaches, if that is not plain from its ids.
func (p *program) tellOfTrees(ctx context.Context, q *inspect.Queue, change adapters.Change, ids []string) {
	if change.Action == adapters.Cancel || change.Action == adapters.Edit {
		return
	}
	preview, err := q.PreviewTasks(ctx, change, ids...) // the change itself reports a failure
	if err == nil && preview.Descendants+preview.Roots > 0 {
		p.tell(zap.InfoLevel, withNotes(fmt.Sprintf("about to %s %s", change.Action, preview.Count()), preview.Notes()))
	}
}

func wrongStatus(ctx context.Context, q *inspect.Queue, action adapters.Action, id string, err error) error {
	if task, findErr := q.Task(ctx, id); findErr == nil && !q.Offers().Allows(action, task.Status) {
		return fmt.Errorf("cannot %s task %.200q: its status is %s", action, id, task.Status)
	}
	return fmt.Errorf("cannot %s task %.200q: %w", action, id, err)
}

func pastTense(action adapters.Action) string {
	return map[adapters.Action]string{
		adapters.Retry: "retried", adapters.Skip: "skipped", adapters.Cancel: "cancelled", adapters.Delete: "deleted", adapters.Edit: "edited",
	}[action]
}
