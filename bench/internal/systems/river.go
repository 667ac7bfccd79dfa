package systems

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// riverSystem is River on a database whose transactions are of type T.
type riverSystem[T any] struct {
	load.Spec
	driver riverdriver.Driver[T]
	client *river.Client[T] // only inserts
}

type riverLetter load.Letter

func (riverLetter) Kind() string { return Job }

func openRiver(ctx context.Context, spec load.Spec) (load.System, error) {
	if spec.Broker == "postgres" {
		pool, err := pgxpool.New(ctx, URL(spec.Broker, spec.Address)+"&pool_max_conns=64")
		if err != nil {
			return nil, err
		}
		return migrateRiver(ctx, spec, riverpgxv5.New(pool))
	}
	db, err := openSQLite(spec.Address)
	if err != nil {
		return nil, err
	}
	return migrateRiver(ctx, spec, riversqlite.New(db))
}

func migrateRiver[T any](ctx context.Context, spec load.Spec, driver riverdriver.Driver[T]) (load.System, error) {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	if spec.Broker == "postgres" && spec.Work {
		if err := driver.GetExecutor().Exec(ctx, "ANALYZE river_job"); err != nil {
			return nil, err
		}
	}
	client, err := river.NewClient(driver, riverConfig())
	return riverSystem[T]{spec, driver, client}, err
}

// riverConfig is for producers too: the cooldown spaces their notifications.
func riverConfig() *river.Config {
	return &river.Config{FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond}
}

func (s riverSystem[T]) Producer() (load.Push, error) {
	if s.FromSQL { // this wakes no worker, unlike slmq.push
		return fromSQL(s.Database, `INSERT INTO river_job (queue, kind, args, max_attempts)
			SELECT $1, $2, payload::jsonb, 25 FROM unnest($3::text[]) payload`)
	}
	if s.InTx {
		return inTransactions(s.Database, func(ctx context.Context, tx pgx.Tx, letter load.Letter) error {
			_, err := s.client.InsertTx(ctx, tx.(T), riverLetter(letter), nil)
			return err
		})
	}
	return func(ctx context.Context, letters []load.Letter) (err error) {
		if s.Batch == 0 {
			_, err = s.client.Insert(ctx, riverLetter(letters[0]), s.options(letters[0]))
			return err
		}
		params := make([]river.InsertManyParams, len(letters))
		for i, letter := range letters {
			params[i] = river.InsertManyParams{Args: riverLetter(letter), InsertOpts: s.options(letter)}
		}
		_, err = s.client.InsertManyFast(ctx, params)
		return err
	}, nil
}

func (s riverSystem[T]) options(letter load.Letter) *river.InsertOpts {
	switch {
	case s.Delayed:
		return &river.InsertOpts{ScheduledAt: time.Now().Add(letter.Delay())}
	case s.Priorities > 0:
		return &river.InsertOpts{Priority: s.Priority(letter)}
	case s.Unique:
		return &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
	}
	return nil
}

// retryAtOnce is a retry policy with the backoff that slmq is given.
type retryAtOnce struct{}

func (retryAtOnce) NextRetry(*rivertype.JobRow) time.Time { return time.Now().Add(time.Millisecond) }

// oneTick is a schedule.
type oneTick struct{ at time.Time }

func (o oneTick) Next(now time.Time) time.Time {
	if now.Before(o.at) {
		return o.at
	}
	return o.at.AddDate(1, 0, 0)
}

func (s riverSystem[T]) periodicJobs() (jobs []*river.PeriodicJob) {
	if s.Tick.IsZero() {
		return nil
	}
	letter := s.Letters()
	for id := range s.Tasks {
		task := func() (river.JobArgs, *river.InsertOpts) { return riverLetter(letter(id)), nil }
		jobs = append(jobs, river.NewPeriodicJob(oneTick{s.Tick}, task, nil))
	}
	return jobs
}

func (s riverSystem[T]) worker(ctx context.Context, job func(load.Letter) error) (river.Worker[riverLetter], error) {
	if !s.Complete {
		return river.WorkFunc(func(_ context.Context, task *river.Job[riverLetter]) error { return job(load.Letter(task.Args)) }), nil
	}
	orders, err := openOrders(ctx, s.Database, s.Concurrency)
	return river.WorkFunc(func(ctx context.Context, task *river.Job[riverLetter]) error {
		err := orders.add(ctx, load.Letter(task.Args), func(tx pgx.Tx) error {
			_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, task)
			return err
		})
		if err != nil {
			return err
		}
		return job(load.Letter(task.Args))
	}), err
}

func (s riverSystem[T]) Start(ctx context.Context, job func(load.Letter) error) (func() error, error) {
	config := riverConfig()
	config.Queues = map[string]river.QueueConfig{Queue: {MaxWorkers: s.Concurrency}}
	config.Workers = river.NewWorkers()
	config.RetryPolicy, config.PeriodicJobs = retryAtOnce{}, s.periodicJobs()
	config.TestOnly = s.Delayed // or else its scheduler starts after a random wait
	worker, err := s.worker(ctx, job)
	if err != nil {
		return nil, err
	}
	river.AddWorker(config.Workers, worker)
	client, err := river.NewClient(s.driver, config)
	if err != nil {
		return nil, err
	}
	return func() error { return client.Stop(ctx) }, client.Start(ctx)
}

func (s riverSystem[T]) CountFinished(ctx context.Context) (count int, err error) {
	err = s.driver.GetExecutor().QueryRow(ctx, "SELECT count(*) FROM river_job WHERE state = 'completed'").Scan(&count)
	return count, err
}

func (s riverSystem[T]) Count(ctx context.Context) (counts load.Counts, err error) {
	err = s.driver.GetExecutor().QueryRow(ctx, `SELECT
		(SELECT count(*) FROM river_job WHERE state IN ('available', 'scheduled')),
		(SELECT count(*) FROM river_job WHERE state = 'running')`).Scan(&counts.Queued, &counts.Running)
	return counts, err
}
