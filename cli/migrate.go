package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

func (p *program) migrate() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Bring the data of an earlier slmq up to date",
		Long: `Bring the SQLite files and Redis keys of every broker, store and spool of the
configuration up to date. Programs of the earlier release cannot use them afterwards,
so stop those first.

A worker or a push does this by itself; the commands that look at queues never do.
It is safe to interrupt, to repeat, and to run from several places at once.`,
		Example: `  slmq migrate
  slmq migrate --url redis://localhost:6379`,
		Args: arguments(0, 0),
		RunE: p.inspecting(func(ctx context.Context, app *application, _ []string) error {
			done, err := app.queues.Migrate(ctx)
			if err == nil && len(done) == 0 {
				app.log.Info("nothing to migrate: the configuration names no SQLite file or Redis server")
			}
			for _, m := range done {
				outcome := "up to date"
				if m.Migrated {
					outcome = "migrated"
				} else if m.Missing {
					outcome = "no such file, so nothing to migrate"
				}
				err = errors.Join(err, p.out.result(map[string]any{"setting": m.Location, "migrated": m.Migrated, "missing": m.Missing}, m.Location+": "+outcome))
			}
			return err
		}),
	}
}
