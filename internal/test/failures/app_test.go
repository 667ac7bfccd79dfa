//go:build unix

package failures

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/cli"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies"
)

// app is a worker if it has queues, the command line if it has arguments, and
// otherwise a producer.
type app struct {
	Name   string
	Dir    string
	Config queuemanager.Config

	Args []string

	Queues []string
	Old    bool // it lacks the newer job

	Pushes      []push // made one by one, up to the first that fails
	Pace        time.Duration
	LastAfter   string // a file that must exist before the last push
	MaxFileSize uint32

	journal *testapp.Journal[entry]
	fetches atomic.Int64
}

type push struct {
	Queue  string
	Order  order
	Delay  time.Duration
	Unique string
}

func journalPath(dir string) string    { return filepath.Join(dir, "journal") }
func gatePath(dir, name string) string { return filepath.Join(dir, name+".gate") }

func (a *app) run() (err error) {
	if len(a.Args) > 0 {
		commandLine(a.Args)
		return nil
	}
	if a.journal, err = testapp.OpenJournal[entry](journalPath(a.Dir)); err != nil {
		return err
	}
	logging := zap.NewProductionConfig()
	logging.Sampling = nil // the tests count lines
	log, err := logging.Build()
	if err != nil {
		return err
	}
	manager, err := queuemanager.New(a.Config, queuemanager.Options{
		Adapters:   allAdapters(),
		Formats:    allFormats(),
		Strategies: []events.Strategy{strategies.Interrupt(), a.vitalsOnSignal()},
		Logger:     log,
	})
	if err != nil {
		return err
	}
	if len(a.Queues) == 0 {
		return errors.Join(a.produce(manager.Pusher()), manager.Close())
	}
	return errors.Join(a.work(manager), manager.Close())
}

func (a *app) record(e entry) {
	e.At, e.Process = time.Now(), a.Name
	a.journal.Write(e)
}

func commandLine(args []string) {
	options := []fx.Option{slmqfx.Module}
	for _, adapter := range allAdapters() {
		options = append(options, slmqfx.Adapter(adapter))
	}
	os.Args = append(os.Args[:1], args...)
	cli.Main(options...)
}

func (a *app) work(manager *queuemanager.Manager) error {
	worker, err := manager.Worker(a.jobs(), a.Queues...)
	if err != nil {
		return err
	}
	if err := worker.Start(context.Background()); err != nil {
		return err
	}
	a.record(entry{Event: ready})
	return worker.Wait()
}

// produce makes the pushes, and then stays until SIGTERM, as a web server would.
func (a *app) produce(pusher *slmq.Pusher) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if a.MaxFileSize > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(a.MaxFileSize), Max: uint64(a.MaxFileSize)}); err != nil {
			return err
		}
	}
	for i, p := range a.Pushes {
		for i == len(a.Pushes)-1 && a.LastAfter != "" && ctx.Err() == nil {
			if _, err := os.Stat(a.LastAfter); err == nil {
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
		e := p.make(ctx, pusher)
		if a.record(e); e.Event == refused {
			break
		}
		time.Sleep(a.Pace)
	}
	a.record(entry{Event: ready})
	<-ctx.Done()
	return nil
}

func (p push) make(ctx context.Context, pusher *slmq.Pusher) entry {
	task := obey.Task(p.Order, slmq.Delay(p.Delay))
	if p.Unique != "" {
		task = task.With(slmq.Unique(p.Unique))
	}
	e := entry{Event: pushed, Queue: p.Queue, Note: p.Order.Label, Began: time.Now()}
	var err error
	switch e.ID, err = pusher.Queue(p.Queue).PushTask(ctx, task); {
	case errors.Is(err, slmq.ErrDuplicate):
		e.Event = duplicate
	case err != nil:
		e.Event, e.Note = refused, err.Error()
	}
	return e
}

// vitals is what a worker has used.
type vitals struct {
	CPU                     time.Duration
	Heap, Goroutines, Files int
	Fetches                 int
}

// vitalsOnSignal answers SIGUSR1 in the journal.
func (a *app) vitalsOnSignal() events.Strategy {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			a.record(entry{Event: measured, Vitals: a.measure()})
		}
	}()
	return events.NewStrategy("vitals", func(bus *events.Bus) {
		bus.ProcessQueue.On(func(context.Context, *events.ProcessQueue) { a.fetches.Add(1) })
	})
}

func (a *app) measure() vitals {
	var usage syscall.Rusage
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	files, err := os.ReadDir("/dev/fd")
	if err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &usage)); err != nil {
		panic(err)
	}
	return vitals{
		CPU:        time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
		Heap:       int(heap.HeapAlloc),
		Goroutines: runtime.NumGoroutine(),
		Files:      len(files),
		Fetches:    int(a.fetches.Load()),
	}
}

// fatalAdapter serves "fatal:", where a send ends the process before it has any
// effect. That places a crash exactly.
type fatalAdapter struct{}

func (fatalAdapter) Schemes() []string { return []string{"fatal"} }

func (fatalAdapter) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) {
	return fatalBroker{new(memory.Server)}, nil
}

type fatalBroker struct{ adapters.Broker }

func (b fatalBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := b.Broker.Open(spec)
	return fatalDriver{driver}, err
}

type fatalDriver struct{ adapters.Driver }

func (fatalDriver) Send(context.Context, []adapters.Message) []error {
	return []error{withExit.happen()}
}
