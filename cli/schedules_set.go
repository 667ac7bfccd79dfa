package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/taskfile"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// setCommand is a run of "schedules set".
type setCommand struct {
	*program
	schedule schedules.Schedule
	job      string
	payload  any // nil, or JSON
	flagged  taskfile.Options
}

func (p *program) setSchedule() *cobra.Command {
	c := &setCommand{program: p}
	cmd := &cobra.Command{
		Use:   "set NAME (--cron EXPR | --every D) --queue Q --job J",
		Short: "Store a schedule, or replace the one of that name",
		Long: `Store a schedule, or replace the whole of the one that has that name. Every worker
of its queue ticks it within seconds. A paused schedule stays paused.`,
		Example: `  slmq schedules set acme/report --cron "0 9 * * MON" --zone Europe/Amsterdam \
      --queue reports --job report --payload '{"tenant": "acme"}'
  slmq schedules set poll --every 5m --queue feeds --job poll --overlap skip`,
		Args:              c.checkArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              p.scheduling(pushing, c.run),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("cron", "tick at the times of `EXPR`, such as \"0 3 * * *\" or @hourly", assign(&c.schedule.Cron, filled))
	flags.Func("zone", "read --cron in zone `Z`, such as Europe/Amsterdam (default UTC)", assign(&c.schedule.Zone, filled))
	flags.Func("every", "tick at the multiples of `D`, such as 90s or 2h", assign(&c.schedule.Every, parse.Duration))
	flags.Func("queue", "push to queue `Q`", assign(&c.schedule.Queue, filled))
	flags.Func("job", "push a task of job `J`", assign(&c.job, filled))
	flags.Func("payload", "give the task this `JSON`", c.setPayload)
	flags.Func("overlap", "`skip` a tick while the last one's tree is unfinished (default allow)", func(text string) error {
		c.schedule.Overlap = schedules.Overlap(parse.Key(text))
		_, err := filled(text)
		return err
	})
	offer(cmd, "overlap", schedules.OverlapAllow, schedules.OverlapSkip)
	for _, option := range taskfile.Known() {
		if option.Name != "at" && option.Name != "dedup" { // these suit one task, and not each of many
			flags.Func(option.Name, option.Usage, func(text string) error { return c.flagged.Set(option, text) })
		}
	}
	metadataFlag(flags, &c.flagged)
	return cmd
}

func (c *setCommand) setPayload(text string) error {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return fmt.Errorf("it is not JSON: %w; put it in single quotes, and a text in double quotes within those", err)
	}
	c.payload = json.RawMessage(text)
	return nil
}

func (c *setCommand) checkArguments(cmd *cobra.Command, args []string) error {
	if err := arguments(1, 1)(cmd, args); err != nil {
		return err
	}
	options, err := c.flagged.List()
	switch {
	case err != nil:
		return err
	case cmd.Flags().Changed("cron") == cmd.Flags().Changed("every"):
		return errors.New("give either --cron or --every")
	case cmd.Flags().Changed("every") && c.schedule.Every <= 0:
		return errors.New("--every needs an interval above zero")
	case c.schedule.Queue == "" || c.job == "":
		return errors.New("give --queue and --job")
	}
	c.schedule.Name, c.schedule.Task = args[0], slmq.NewTask(c.job, c.payload, options...)
	return nil
}

func (c *setCommand) run(ctx context.Context, scheduler *schedules.Scheduler, _ []string) error {
	if err := scheduler.Put(ctx, c.schedule); err != nil {
		return err
	}
	state, err := scheduler.Get(ctx, c.schedule.Name)
	if err != nil {
		return fmt.Errorf("it was stored, but reading it back failed: %w", err)
	}
	text := "set " + state.Name + "; its next tick is at " + moment(state.Next)
	if state.Paused {
		text = "set " + state.Name + ", which is paused"
	}
	return c.out.result(newScheduleObject(state), text)
}
