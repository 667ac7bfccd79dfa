package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
)

func (p *program) pause() *cobra.Command {
	var length time.Duration
	cmd := p.switching(true, &length, &cobra.Command{
		Use:   "pause QUEUE [--key K --for D]",
		Short: "Stop every worker from taking a queue's tasks",
		Long: `Stop every worker from taking a queue's tasks, or on a fair queue those of one key.
Running jobs go on, and so do pushes.`,
		Example: `  slmq pause mail
  slmq pause hooks --key acme --for 2h`,
	})
	cmd.Flags().Func("for", "pause the key for `D`", assign(&length, parse.Duration))
	return cmd
}

func (p *program) resume() *cobra.Command {
	return p.switching(false, new(time.Duration), &cobra.Command{
		Use:   "resume QUEUE [--key K]",
		Short: "Let workers take a paused queue's tasks again",
		Example: `  slmq resume mail
  slmq resume hooks --key acme`,
	})
}

func (p *program) switching(paused bool, length *time.Duration, cmd *cobra.Command) *cobra.Command {
	var key string
	cmd.Flags().Func("key", "only the tasks with the key `K`, on a fair queue", assign(&key, filled))
	cmd.ValidArgsFunction = p.completeQueue
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if paused && (key != "") != (*length > 0) {
			return errors.New("give --key together with a time above zero in --for, or neither")
		}
		return arguments(1, 1)(cmd, args)
	}
	cmd.RunE = p.onQueue(func(ctx context.Context, q *inspect.Queue, _ []string) error {
		if key != "" {
			return p.switchKey(ctx, q, key, *length)
		}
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

// switchKey pauses a key, or with no length resumes it.
func (p *program) switchKey(ctx context.Context, q *inspect.Queue, key string, length time.Duration) (err error) {
	done := "resumed"
	if length > 0 {
		done, err = "paused", q.PauseKey(ctx, key, length)
	} else {
		err = q.ResumeKey(ctx, key)
	}
	if err != nil {
		return err
	}
	return p.out.result(map[string]any{"queue": q.Name(), "key": key, "paused": length > 0}, fmt.Sprintf("%s key %q of %s", done, key, q.Name()))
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
