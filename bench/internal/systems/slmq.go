package systems

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Slmq is slmq with its default settings, but for those that the load names.
type Slmq struct {
	load.Spec
	manager *queuemanager.Manager
	job     slmq.Definition[load.Letter]
	queues  []string
}

// URL returns slmq's name for a broker at an address.
func URL(broker, address string) string {
	if broker == "postgres" {
		return testserver.PostgresURL(address)
	}
	return map[string]string{"redis": "redis://", "sqlite": "sqlite:", "beanstalkd": "beanstalk://"}[broker] + address
}

// OpenSlmq is [Open] for a caller that outlives the broker.
func OpenSlmq(spec load.Spec) (*Slmq, error) {
	var options []slmq.Option
	if spec.Failing {
		options = append(options, slmq.Backoff(time.Millisecond))
	}
	if spec.Running > 0 {
		options = append(options, slmq.Limit{Running: spec.Running, PerKey: spec.Keys > 0})
	}
	s := &Slmq{Spec: spec, job: slmq.Define[load.Letter](Job, options...), queues: []string{Queue}}
	for i := 1; i < spec.Queues; i++ {
		s.queues = append(s.queues, Queue+strconv.Itoa(i))
	}
	config := queuemanager.Config{URL: URL(spec.Broker, spec.Address), Store: spec.Store}
	config.Defaults.Concurrency = spec.Concurrency
	config.Defaults.Fair = new(spec.FairKeys > 0)
	if spec.Encrypted {
		config.Defaults.Encrypt = &queuemanager.EncryptConfig{Keys: []string{base64.StdEncoding.EncodeToString(make([]byte, encryption.KeySize))}}
	}
	if spec.Keep {
		config.Defaults.History = queuemanager.HistoryConfig{Count: 2 * spec.Tasks, Bytes: 1 << 40}
	}
	if spec.Prefetch > 0 {
		config.Defaults.Prefetch = &spec.Prefetch
	}
	var err error
	s.manager, err = queuemanager.New(config, queuemanager.Options{
		Adapters: []adapters.Adapter{sqlite.Adapter{}, postgres.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}},
	})
	return s, err
}

// Close ends the connections.
func (s *Slmq) Close() error { return s.manager.Close() }

// Producer implements [load.System].
func (s *Slmq) Producer() (load.Push, error) {
	queue := s.manager.Pusher().Queue(Queue)
	if s.InTx {
		return inTransactions(s.Address, func(ctx context.Context, tx pgx.Tx, letter load.Letter) error {
			_, err := queue.InTx(postgres.Tx(tx)).PushTask(ctx, s.task(letter))
			return err
		})
	}
	return func(ctx context.Context, letters []load.Letter) (err error) {
		if s.Batch == 0 {
			_, err = queue.PushTask(ctx, s.task(letters[0]))
			return err
		}
		tasks := make([]slmq.Task, len(letters))
		for i, letter := range letters {
			tasks[i] = s.task(letter)
		}
		if s.Tree > 0 {
			var roots []slmq.Task
			for tree := range slices.Chunk(tasks, s.Tree) {
				roots = append(roots, tree[0].With(slmq.Children(s.inLayers(tree[1:])...)))
			}
			tasks = roots
		}
		_, err = queue.PushTasks(ctx, tasks...)
		return err
	}, s.holdKeysBack(context.Background())
}

// inLayers makes a graph of siblings, if the load asks for that.
func (s *Slmq) inLayers(children []slmq.Task) []slmq.Task {
	if s.Layer == 0 {
		return children
	}
	for i := range children {
		options := []slmq.Option{slmq.Name(strconv.Itoa(i))}
		if above := i - s.Layer; above >= 0 {
			beside := above/s.Layer*s.Layer + (above+1)%s.Layer
			options = append(options, slmq.After(strconv.Itoa(above), strconv.Itoa(beside)))
		}
		children[i] = children[i].With(options...)
	}
	return children
}

// heldJob has a rate that lets one task of each key start.
var heldJob = slmq.Define[bool]("held", slmq.Limit{Starts: 1, Period: time.Hour, PerKey: true})

// holdKeysBack pushes two tasks for each of the keys that are to be held back, and works
// the queue until it has passed over all the second ones.
func (s *Slmq) holdKeysBack(ctx context.Context) error {
	if s.HeldKeys == 0 {
		return nil
	}
	var tasks []slmq.Task
	for i := range 2 * s.HeldKeys {
		tasks = append(tasks, heldJob.Task(false, slmq.Key(strconv.Itoa(i%s.HeldKeys))))
	}
	if _, err := s.manager.Pusher().Queue(Queue).PushTasks(ctx, append(tasks, heldJob.Task(true))...); err != nil {
		return err
	}
	ctx, passed := context.WithCancel(ctx)
	defer passed()
	worker, err := s.manager.Worker([]slmq.Handler{slmq.Handle(heldJob, slmq.JobFunc[bool](func(_ context.Context, last bool) error {
		if last {
			passed()
		}
		return nil
	}))}, Queue)
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func (s *Slmq) task(letter load.Letter) slmq.Task {
	switch {
	case letter.ID >= s.Tasks+s.Backlog:
		return s.job.Task(letter, slmq.Delay(time.Hour+time.Duration(letter.ID)*time.Millisecond))
	case s.Unique:
		return s.job.Task(letter, slmq.Unique("letter:"+strconv.Itoa(letter.ID)))
	case s.Keys > 0:
		return s.job.Task(letter, slmq.Key(strconv.Itoa(letter.ID%s.Keys)))
	case s.Groups > 0:
		return s.job.Task(letter, slmq.Group(strconv.Itoa(letter.ID%s.Groups)))
	case s.FairKeys > 0:
		return s.job.Task(letter, slmq.Key(strconv.Itoa(letter.ID*s.FairKeys/s.Tasks)))
	case s.Debounce > 0:
		return s.job.Task(letter, slmq.Debounce(strconv.Itoa(letter.ID%s.DebounceKeys()), time.Hour))
	case s.Queues > 0:
		return s.job.Task(letter, slmq.InQueue(s.queues[letter.ID%s.Queues]))
	}
	return s.job.Task(letter)
}

// Start implements [load.System].
func (s *Slmq) Start(ctx context.Context, job func(load.Letter) error) (func() error, error) {
	execute := slmq.JobFunc[load.Letter](func(_ context.Context, letter load.Letter) error { return job(letter) })
	jobs := []slmq.Handler{slmq.Handle(s.job, execute)}
	if s.HeldKeys > 0 {
		jobs = append(jobs, slmq.Handle(heldJob, slmq.JobFunc[bool](func(context.Context, bool) error { return nil })))
	}
	worker, err := s.manager.Worker(jobs, s.queues...)
	if err != nil {
		return nil, err
	}
	return func() error { return worker.Shutdown(ctx) }, worker.Start(ctx)
}

func (s *Slmq) stats(ctx context.Context, name string) (inspect.Stats, error) {
	queue, err := inspect.New(s.manager).Queue(name)
	if err != nil {
		return inspect.Stats{}, err
	}
	return queue.Stats(ctx)
}

// CountFinished implements [load.Keeper].
func (s *Slmq) CountFinished(ctx context.Context) (int, error) {
	stats, err := s.stats(ctx, Queue)
	return int(stats.Counts[slmq.StatusFinished]), err
}

// Count implements [load.System].
func (s *Slmq) Count(ctx context.Context) (counts load.Counts, err error) {
	for _, name := range s.queues {
		stats, err := s.stats(ctx, name)
		if err != nil {
			return counts, err
		}
		n := stats.Counts
		counts.Queued += int(n[slmq.StatusPending] + n[slmq.StatusWaiting] + n[slmq.StatusSuccess] + n[slmq.StatusFailed])
		counts.Running += int(n[slmq.StatusRunning])
	}
	counts.Queued -= s.HeldKeys
	return counts, nil
}
