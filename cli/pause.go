package cli

import (
	"context"

	"github.com/spf13/cobra"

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
		return p.out.result(map[string]any{"queue": q.Name(), "paused": paused}, done+q.Name())
	})
	return cmd
}
