package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func (p *program) schedules() *cobra.Command {
	var query schedules.Query
	cmd := &cobra.Command{
		Use:   "schedules",
		Short: "List schedules, or set, delete, pause, resume or run one",
		Long: `List the stored schedules, and those of this configuration and of workers', each with
its last and its next tick. Schedules tick only while a worker runs.`,
		Example: `  slmq schedules
  slmq schedules --prefix acme/ --json`,
		Args:              noUnknownCommand,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: p.scheduling(inspecting, func(ctx context.Context, s *schedules.Scheduler, _ []string) error {
			return p.printSchedules(ctx, s, query)
		}),
	}
	cmd.Flags().Func("prefix", "only schedules whose names start with `TEXT`", assign(&query.Prefix, filled))
	remove := p.changeSchedule("delete", "deleted", "Delete a stored schedule", (*schedules.Scheduler).Remove)
	remove.Aliases = []string{"rm", "remove"}
	cmd.AddCommand(
		p.setSchedule(),
		remove,
		p.changeSchedule("pause", "paused", "Stop a schedule's ticks, on every worker", (*schedules.Scheduler).Pause),
		p.changeSchedule("resume", "resumed", "Let a paused schedule tick again, from now on", (*schedules.Scheduler).Resume),
		p.runSchedule(),
	)
	return cmd
}

// noUnknownCommand refuses any argument of a command that has others below it, and suggests one of those.
func noUnknownCommand(cmd *cobra.Command, args []string) error {
	if err := arguments(0, -1)(cmd, args); err != nil || len(args) == 0 {
		return err
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return parse.Unknown("command", args[0], names)
}

// scheduling returns the action of a command that needs the scheduler.
func (p *program) scheduling(purpose purpose, do func(context.Context, *schedules.Scheduler, []string) error) action {
	return func(cmd *cobra.Command, args []string) error {
		app, err := p.open(purpose)
		if err != nil {
			return err
		}
		defer app.close()
		scheduler, err := app.queues.Schedules()
		if err != nil {
			return err
		}
		err = do(cmd.Context(), scheduler, args)
		if errors.Is(err, schedules.ErrInvalid) {
			return usageError{err}
		}
		return err
	}
}

type scheduleObject struct {
	Name     string            `json:"name"`
	Schedule string            `json:"schedule"`
	Queue    string            `json:"queue"`
	Job      string            `json:"job"`
	Stored   bool              `json:"stored"`
	Paused   *bool             `json:"paused,omitempty"` // nil if it is unknown
	Overlap  schedules.Overlap `json:"overlap"`
	Last     time.Time         `json:"last,omitzero"`
	LastTask string            `json:"last_task,omitempty"`
	Skipped  time.Time         `json:"skipped,omitzero"`
	Next     time.Time         `json:"next,omitzero"`
	Overdue  time.Time         `json:"overdue,omitzero"`
	Error    string            `json:"error,omitempty"`

	Published time.Time `json:"published,omitzero"`
	Abandoned bool      `json:"abandoned,omitempty"`
	Unknown   bool      `json:"unknown,omitempty"`
}

func newScheduleObject(s schedules.State) scheduleObject {
	object := scheduleObject{
		Name: s.Name, Schedule: s.String(), Queue: s.Queue, Job: s.Task.Job(),
		Stored: s.Stored, Overlap: cmp.Or(s.Overlap, schedules.OverlapAllow),
		Last: s.Last.UTC(), LastTask: s.TaskID, Skipped: s.Skipped.UTC(), Next: s.Next.UTC(), Error: s.Error,
		Overdue: s.Overdue.UTC(), Published: s.Published.UTC(), Abandoned: s.Abandoned, Unknown: s.Unknown,
	}
	if !s.Unknown {
		object.Paused = &s.Paused
	}
	return object
}

func (p *program) printSchedules(ctx context.Context, scheduler *schedules.Scheduler, query schedules.Query) error {
	table := p.out.table("NAME", "SCHEDULE", "QUEUE", "JOB", "LAST", "LAST TASK", "NEXT", "NOTES")
	var incomplete error
	for {
		page, err := scheduler.List(ctx, query)
		incomplete = cmp.Or(incomplete, err)
		if len(page.States) == 0 && query == (schedules.Query{}) && err == nil {
			p.tell(zap.InfoLevel, `there is no schedule; add one with "schedules set", or under "schedules" in slmq.yaml`)
		}
		for _, s := range page.States {
			last, next := cmp.Or(moment(s.Last), "never"), cmp.Or(moment(s.Next), "-")
			if s.Unknown {
				last, next = "unknown", "unknown"
			}
			err := table.result(newScheduleObject(s), s.Name, cmp.Or(s.String(), "-"), cmp.Or(s.Queue, "-"), cmp.Or(s.Task.Job(), "-"),
				last, cmp.Or(s.TaskID, "-"), next, scheduleNotes(s))
			if err != nil {
				return err
			}
		}
		if page.Next == "" {
			return errors.Join(table.flush(), incomplete)
		}
		query.After = page.Next
	}
}

func scheduleNotes(s schedules.State) string {
	var notes []string
	if !s.Overdue.IsZero() {
		notes = append(notes, "OVERDUE since "+moment(s.Overdue))
	}
	switch {
	case s.Stored:
		notes = append(notes, "stored")
	case s.Abandoned:
		notes = append(notes, "on no worker since "+moment(s.Published))
	case !s.Published.IsZero():
		notes = append(notes, "from a worker")
	}
	if s.Paused {
		notes = append(notes, "paused")
	}
	if s.Skipped.After(s.Last) {
		notes = append(notes, "skipped "+moment(s.Skipped))
	}
	if s.Error != "" {
		notes = append(notes, "error: "+s.Error)
	}
	return strings.Join(notes, ", ")
}

// onOneSchedule completes a command that acts on the schedule that its argument names.
func (p *program) onOneSchedule(cmd *cobra.Command, purpose purpose, do func(context.Context, *schedules.Scheduler, string) error) *cobra.Command {
	var queue string
	cmd.Flags().Func("queue", "if several schedules have the name, take the one on queue `Q`", assign(&queue, filled))
	cmd.Args, cmd.ValidArgsFunction = arguments(1, 1), cobra.NoFileCompletions
	cmd.RunE = p.scheduling(purpose, func(ctx context.Context, s *schedules.Scheduler, args []string) error {
		if queue == "" {
			return do(ctx, s, args[0])
		}
		scope := schedules.Scope{Queue: queue}
		if _, err := s.Only(scope).Get(ctx, args[0]); errors.Is(err, slmq.ErrNotFound) {
			scope.Stored = true
		}
		return do(ctx, s.Only(scope), args[0])
	})
	return cmd
}

func (p *program) changeSchedule(verb, done, short string, change func(*schedules.Scheduler, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Example: "  slmq schedules " + verb + " acme/report"}
	return p.onOneSchedule(cmd, inspecting, func(ctx context.Context, s *schedules.Scheduler, name string) error {
		if err := change(s, ctx, name); err != nil {
			return err
		}
		return p.out.result(map[string]any{"name": name, done: true}, done+" "+name)
	})
}

func (p *program) runSchedule() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run NAME",
		Short:   "Push a schedule's task now, and print its id",
		Long:    `Push a schedule's task now, even if it is paused, and print its id. Its next tick stays as it is.`,
		Example: `  slmq schedules run acme/report`,
	}
	return p.onOneSchedule(cmd, pushing, func(ctx context.Context, s *schedules.Scheduler, name string) error {
		state, err := s.Get(ctx, name)
		if err != nil {
			return err
		}
		id, err := s.Run(ctx, name)
		if errors.Is(err, slmq.ErrDuplicate) {
			p.tell(zap.InfoLevel, "nothing was pushed: "+err.Error())
		} else if err != nil {
			return err
		}
		return p.out.result(receipt{ID: id, Queue: state.Queue, Duplicate: err != nil}, id)
	})
}
