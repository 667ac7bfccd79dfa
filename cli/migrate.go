package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func (p *program) migrate() *cobra.Command {
	var printOnly bool
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Create a Postgres schema, or bring the data of an earlier slmq up to date",
		Long: `Bring the SQLite files, Redis keys and Postgres schemas of every broker, store, spool
and outbox of the configuration up to date. Programs of an earlier release cannot use
them afterwards, so stop those first. A Postgres schema that is missing is created.

A worker or a push does this by itself; the commands that look at queues never do.
It is safe to interrupt, to repeat, and to run from several places at once.`,
		Example: `  slmq migrate
  slmq migrate --url redis://localhost:6379
  slmq migrate --url postgres://localhost/app --print > slmq.sql`,
		Args: arguments(0, 0),
		RunE: p.inspecting(func(ctx context.Context, app *application, _ []string) error {
			if printOnly {
				return p.printSchemas(app)
			}
			done, err := app.queues.Migrate(ctx)
			if err == nil && len(done) == 0 {
				app.log.Info("nothing to migrate: the configuration names no SQLite file, Redis server or Postgres database")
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
	command.Flags().BoolVar(&printOnly, "print", false, "print the SQL for Postgres, and change nothing")
	return command
}

func (p *program) printSchemas(app *application) error {
	schemas, err := app.queues.Schemas()
	if err == nil && len(schemas) == 0 {
		return misused("--print is for Postgres, and the configuration names no postgres:// URL")
	}
	for _, sql := range schemas {
		if p.out.json {
			err = errors.Join(err, p.out.object(map[string]string{"sql": sql}))
		} else {
			fmt.Fprint(p.out, sql) // slmq's own text, with no user's but a schema name that is checked
		}
	}
	return err
}
