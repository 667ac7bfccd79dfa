//go:build unix

package chaos

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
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
	operator role = "operator"
)

// app is a producer, a worker or the operator.
type app struct {
	Name     string
	Role     role
	Workload workload
	Config   queuemanager.Config
	Journal  string
	Buggy    bool // it has the planted bugs: in its transactions if it makes any, or else in its SQLite adapter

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
	runtime.GOMAXPROCS(1) // dozens of these share the machine, and idle threads would spin
	if a.journal, err = testapp.OpenJournal[entry](a.Journal); err != nil {
		return err
	}
	if a.Workload.Transactions && a.Role != operator {
		url := cmp.Or(a.Config.Defaults.Outbox, a.Config.URL)
		if a.bank, err = pgxpool.New(context.Background(), url+"&pool_max_conns=10"); err != nil {
			return err
		}
		defer a.bank.Close()
	}
	logger, err := zap.NewProduction()
	if err != nil {
		return err
	}
	manager, err := a.newManager(logger)
	if err != nil {
		return err
	}
	a.pusher = manager.Pusher()
	play := map[role]func(*queuemanager.Manager) error{producer: a.produce, worker: a.work, operator: a.operate}
	return errors.Join(play[a.Role](manager), manager.Close())
}

func (a *app) newManager(logger *zap.Logger) (*queuemanager.Manager, error) {
	dir := filepath.Dir(a.Journal)
	config := a.Workload.configure(a.Config, dir)
	options := queuemanager.Options{
		Adapters: allAdapters(), Schedules: a.Workload.configuredSchedules(), Logger: logger, Inspecting: a.Role == operator,
		Strategies: []events.Strategy{strategies.Interrupt(), events.NewStrategy("large-pushes", a.noteLargePushes)},
	}
	if a.Buggy && !a.Workload.Transactions {
		options.Adapters[0] = buggyAdapter{sqlite.Adapter{}, a.Workload}
	}
	if a.Role == producer && a.Workload.isMixed() && !a.Workload.FIFO {
		config.Defaults.Fallback = "sqlite:" + filepath.Join(dir, "spool.db") // the producers share it
		options.Adapters[0] = watchedSpool{options.Adapters[0], config.Defaults.Fallback, a}
	}
	return queuemanager.New(config, options)
}

// noteLargePushes tells whose blob is whose, even if the push never returns.
func (a *app) noteLargePushes(bus *events.Bus) {
	bus.Push.On(func(_ context.Context, e *events.Push) {
		if len(e.Payload) > a.Workload.MaxPayload {
			a.write(entry{Event: offloading, Task: nameOf(e.Metadata), ID: e.ID})
		}
	})
}

func (a *app) write(e entry) {
	e.Process, e.At = a.Name, now()
	a.journal.Write(e)
}

// produce carries out orders until its input ends.
func (a *app) produce(manager *queuemanager.Manager) error {
	for {
		var o order
		if err := binary.Read(os.Stdin, binary.BigEndian, &o); errors.Is(err, io.EOF) {
			return awaitForwarding(manager)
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
	a.offer(roots, false)
	ids, errs := pushAll(context.Background(), a.pusher, roots)
	for i, root := range roots {
		var answer event
		switch err := errs[i]; {
		case err == nil:
			answer = accepted
		case errors.Is(err, slmq.ErrDuplicate):
			answer = duplicate
		case errors.Is(err, adapters.ErrNotSent), errors.Is(err, syscall.EFBIG): // a blob on the campaign's full disk
			answer = refused
		case errors.Is(err, slmq.ErrUnreachable):
			answer = doubted
		default:
			return err
		}
		a.write(entry{Event: answer, Task: root.name, ID: ids[i]})
	}
	return nil
}

// offer notes that a push begins. Its roots have the same time, by which the checker knows them.
func (a *app) offer(roots []*task, inTx bool) {
	at := now()
	for _, root := range roots {
		mayNotRun := !root.hasJob() || root.debounce != "" || root.unique != "" && a.Workload.Outbox
		a.journal.Write(entry{Event: offered, At: at, Process: a.Name, Task: root.name, InTx: inTx, MayNotRun: mayNotRun})
	}
}

// pushAll returns an id and an error for each root.
func pushAll(ctx context.Context, pusher *slmq.Pusher, roots []*task) ([]string, []error) {
	ids, err := pusher.Queue(queues[0]).PushTasks(ctx, composeAll(roots)...)
	if partial, ok := errors.AsType[*slmq.BatchError](err); ok {
		return ids, partial.Errors
	}
	return ids, slices.Repeat([]error{err}, len(roots))
}

func (a *app) work(manager *queuemanager.Manager) error {
	for _, queue := range queues {
		backend, err := manager.Resolve(queue)
		if err != nil {
			return err
		}
		backend.Driver = &recorder{Driver: backend.Driver, Inspector: adapters.Inspect(backend.Driver), app: a, queue: queue}
	}
	handlers := []slmq.Handler{slmq.HandleBatch(jobs[batchJob], slmq.BatchJobFunc[[]byte](a.executeBatch))}
	for _, name := range []string{"", limitedJob, ratedJob} {
		handlers = append(handlers, slmq.Handle(jobs[name], slmq.JobFunc[[]byte](a.execute)))
	}
	w, err := manager.Worker(handlers, queues...)
	if err != nil {
		return err
	}
	return w.Run(context.Background())
}

func (a *app) executeBatch(_ context.Context, entries []*slmq.Entry[[]byte]) error {
	var all sync.WaitGroup
	for _, e := range entries {
		all.Go(func() { e.Fail(a.execute(e.Context(), e.Payload)) })
	}
	all.Wait()
	return nil
}

func (a *app) execute(ctx context.Context, payload []byte) error {
	run := slmq.Current(ctx)
	metadata := run.Metadata()
	a.write(entry{Event: started, Hold: metadata[holdKey], Attempt: run.Attempt(), Sum: crc32.ChecksumIEEE(payload)})
	ending, err := a.perform(ctx, run, a.Workload.find(nameOf(metadata)))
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
	if !t.spawns || len(t.children) == 0 {
		return nil
	}
	return run.AddChildren(ctx, t.composeChildren()...)
}

// outcome returns how an attempt is to end.
func (t *task) outcome(attempt int) (event, error) {
	switch {
	case attempt <= t.failures:
		return failed, slmq.RetryAfter(retryDelay, errPlanned)
	case t.buries:
		return gaveUp, slmq.Bury(errPlanned)
	}
	return succeeded, nil
}

// instant is a time on the machine's clock, in nanoseconds. Zero means that there is none.
type instant int64

// never comes after every other instant, even with a duration added.
const never = instant(1 << 62)

func now() instant { return instant(time.Now().UnixNano()) }

func (i instant) add(d time.Duration) instant { return i + instant(d) }

func (i instant) String() string {
	if i == 0 || i >= never {
		return "never"
	}
	return time.Unix(0, int64(i)).Format("15:04:05.000")
}
