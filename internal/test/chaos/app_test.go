//go:build unix

package chaos

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

type role string

const (
	producer role = "producer"
	worker   role = "worker"
)

// app is a producer or a worker.
type app struct {
	Name     string
	Role     role
	Workload workload
	Config   queuemanager.Config
	Journal  string
	Buggy    bool // it has the planted bugs: in its transactions if the workload has any, or else in its SQLite adapter

	journal *testapp.Journal[entry]
	pusher  *slmq.Pusher
	bank    *pgxpool.Pool // the application's own, if the workload has transactions
}

// order asks whichever producer reads it to push some roots in one call.
type order struct{ First, Count int32 }

var errPlanned = errors.New("a planned failure")

func allAdapters() []adapters.Adapter {
	return []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
}

func (a *app) run() (err error) {
	if a.journal, err = testapp.OpenJournal[entry](a.Journal); err != nil {
		return err
	}
	options := queuemanager.Options{Adapters: allAdapters(), Strategies: []events.Strategy{strategies.Interrupt()}}
	if a.Workload.Transactions {
		if a.bank, err = pgxpool.New(context.Background(), a.Config.URL+"&pool_max_conns=10"); err != nil {
			return err
		}
		defer a.bank.Close()
	} else if a.Buggy {
		options.Adapters = []adapters.Adapter{buggyAdapter{sqlite.Adapter{}}}
	}
	if options.Logger, err = zap.NewProduction(); err != nil {
		return err
	}
	manager, err := queuemanager.New(a.Config, options)
	if err != nil {
		return err
	}
	a.pusher = manager.Pusher()
	if a.Role == producer {
		return errors.Join(a.produce(), manager.Close())
	}
	return errors.Join(a.work(manager), manager.Close())
}

func (a *app) write(e entry) {
	e.Process, e.At = a.Name, now()
	a.journal.Write(e)
}

// produce carries out orders until its input ends.
func (a *app) produce() error {
	for {
		var o order
		if err := binary.Read(os.Stdin, binary.BigEndian, &o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var roots []*task
		for n := range o.Count {
			roots = append(roots, a.Workload.root(int(o.First+n)))
		}
		if plan := a.Workload.pushPlan(int(o.First)); plan.inTx {
			a.pushInTx(roots, plan)
		} else if err := a.push(roots); err != nil {
			return err
		}
	}
}

// push fails only for an error that no fault excuses.
func (a *app) push(roots []*task) error {
	for _, root := range roots {
		a.write(entry{Event: offered, Task: root.name})
	}
	ids, err := a.pusher.Queue(queues[0]).PushTasks(context.Background(), composeAll(roots)...)
	for i, root := range roots {
		err := err
		if partial, ok := errors.AsType[*slmq.BatchError](err); ok {
			err = partial.Errors[i]
		}
		e := entry{Task: root.name, ID: ids[i]}
		switch {
		case err == nil:
			e.Event = accepted
		case errors.Is(err, adapters.ErrNotSent):
			e.Event = refused
		case errors.Is(err, slmq.ErrUnreachable):
			e.Event = doubted
		default:
			return err
		}
		a.write(e)
	}
	return nil
}

func (a *app) work(manager *queuemanager.Manager) error {
	for _, queue := range queues {
		backend, err := manager.Resolve(queue)
		if err != nil {
			return err
		}
		backend.Driver = &witness{Driver: backend.Driver, Inspector: adapters.Inspect(backend.Driver), app: a, queue: queue}
	}
	w, err := manager.Worker([]slmq.Handler{slmq.Handle(job, slmq.JobFunc[[]byte](a.execute))}, queues...)
	if err != nil {
		return err
	}
	return w.Run(context.Background())
}

func (a *app) execute(ctx context.Context, payload []byte) error {
	run := slmq.Current(ctx)
	metadata := run.Metadata()
	a.write(entry{Event: started, Hold: metadata[holdKey], Attempt: run.Attempt(), Sum: crc32.ChecksumIEEE(payload)})
	ending, err := a.perform(ctx, run, a.Workload.find(metadata[nameKey]))
	a.write(entry{Event: ending, Hold: metadata[holdKey]})
	return err
}

func (a *app) perform(ctx context.Context, run *slmq.Run, t *task) (event, error) {
	if t.transfer != nil {
		return a.performTransfer(ctx, run, t)
	}
	if err := t.spawn(ctx, run); err != nil {
		return interrupted, err
	}
	if !backoff.Sleep(ctx, t.duration) {
		return interrupted, ctx.Err()
	}
	return t.outcome(run.Attempt())
}

// spawn adds the children in every attempt, though only a success may keep them.
func (t *task) spawn(ctx context.Context, run *slmq.Run) error {
	if !t.spawns {
		return nil
	}
	return run.AddChildren(ctx, composeAll(t.children)...)
}

// outcome returns how an attempt is to end.
func (t *task) outcome(attempt int) (event, error) {
	switch {
	case attempt <= t.failures:
		return failed, slmq.RetryAfter(retryDelay, errPlanned)
	case t.doomed:
		return gaveUp, slmq.Bury(errPlanned)
	}
	return succeeded, nil
}

// instant is a time on the machine's clock, in nanoseconds. Zero means never.
type instant int64

func now() instant { return instant(time.Now().UnixNano()) }

func (i instant) add(d time.Duration) instant { return i + instant(d) }

func (i instant) String() string {
	if i == 0 {
		return "never"
	}
	return time.Unix(0, int64(i)).Format("15:04:05.000")
}
