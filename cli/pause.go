package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/inspect"
)

func (p *program) pause() *cobra.Command {
	return p.switching(true, &cobra.Command{
		Use:     "pause QUEUE",
		Short:   "Stop every worker from taking a queue's tasks",
		Long:    `Stop every worker from taking a queue's tasks. Running jobs go on, and so do pushes.`,
		Example: `  slmq pause mail`,
	})
}

func (p *program) resume() *cobra.Command {
	return p.switching(false, &cobra.Command{
		Use:     "resume QUEUE",
		Short:   "Let workers take a paused queue's tasks again",
		Example: `  slmq resume mail`,
	})
}

func (p *program) switching(paused bool, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments(1, 1), p.completeQueue
	cmd.RunE = p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
		act, done := q.Resume, "resumed "
		if paused {
			act, done = q.Pause, "paused "
		}
		if err := act(ctx); err != nil {
			return err
		}
		if stats, err := q.Stats(ctx); paused && err == nil && unused(stats) {
			p.tell(zap.WarnLevel, fmt.Sprintf("queue %q has no task and no worker; is that its name?", q.Name()))
		}
		return p.out.result(map[string]any{"queue": q.Name(), "paused": paused}, done+q.Name())
	})
	return cmd
}

// unused spots a mistyped name, as any name is a queue unless the file lists them.
func unused(stats inspect.Stats) bool {
	for _, n := range stats.Counts {
		if n > 0 {
			return false
		}
	}
	return len(stats.Workers) == 0
}
