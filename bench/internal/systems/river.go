package systems

import (
	"context"
	"database/sql"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/slmq/go-slmq/bench/internal/load"
)

type riverSystem struct {
	load.Spec
	db     *sql.DB
	client *river.Client[*sql.Tx] // only inserts
}

type riverLetter load.Letter

func (riverLetter) Kind() string { return Job }

func openRiver(ctx context.Context, spec load.Spec) (load.System, error) {
	db, err := openSQLite(spec.Address)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(riversqlite.New(db), nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	client, err := river.NewClient(riversqlite.New(db), riverConfig())
	return riverSystem{spec, db, client}, err
}

// riverConfig is for producers too: the cooldown spaces their notifications.
func riverConfig() *river.Config {
	return &river.Config{FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond}
}

func (s riverSystem) Producer() (load.Push, error) {
	return func(ctx context.Context, letters []load.Letter) (err error) {
		if s.Batch == 0 {
			_, err = s.client.Insert(ctx, riverLetter(letters[0]), nil)
			return err
		}
		params := make([]river.InsertManyParams, len(letters))
		for i, letter := range letters {
			params[i].Args = riverLetter(letter)
		}
		_, err = s.client.InsertManyFast(ctx, params)
		return err
	}, nil
}

func (s riverSystem) Start(ctx context.Context, job func(load.Letter) error) (func() error, error) {
	config := riverConfig()
	config.Queues = map[string]river.QueueConfig{Queue: {MaxWorkers: s.Concurrency}}
	config.Workers = river.NewWorkers()
	river.AddWorker(config.Workers, river.WorkFunc(func(_ context.Context, task *river.Job[riverLetter]) error {
		return job(load.Letter(task.Args))
	}))
	client, err := river.NewClient(riversqlite.New(s.db), config)
	if err != nil {
		return nil, err
	}
	return func() error { return client.Stop(ctx) }, client.Start(ctx)
}

func (s riverSystem) Count(ctx context.Context) (counts load.Counts, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT
		(SELECT count(*) FROM river_job WHERE state = 'available'),
		(SELECT count(*) FROM river_job WHERE state = 'running')`).Scan(&counts.Queued, &counts.Running)
	return counts, err
}
