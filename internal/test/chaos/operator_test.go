//go:build unix

package chaos

import (
	"context"
	"errors"
	"hash/crc32"
	"log"
	"math/rand/v2"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
)

const (
	// There is more than one, so that they also race with each other.
	operators = 2

	// operatorRest is the time between two steps of an operator.
	operatorRest = 60 * time.Millisecond
)

// operatorApp is the state of the operator's process, which mends and upsets the queues through package inspect.
// It takes its targets from the end of the journal, so that it races with the workers.
type operatorApp struct {
	*app
	*rand.Rand
	queues    map[string]*inspect.Queue
	scheduler *schedules.Scheduler

	written *testapp.Journal[entry] // the file, which unlike the pipe can be read
	recent  []entry                 // pushes and deliveries
	names   map[string]string       // by id, of the tasks that this step has seen
}

// target is a task to act on.
type target struct {
	*task
	id string
}

// operate works until SIGTERM. It then leaves nothing paused.
func (a *app) operate(manager *queuemanager.Manager) (err error) {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	log.Print(`"working"`)

	o := &operatorApp{
		app: a, Rand: rand.New(rand.NewPCG(a.Workload.Seed, uint64(crc32.ChecksumIEEE([]byte(a.Name))))),
		queues: map[string]*inspect.Queue{}, names: map[string]string{},
	}
	if o.written, err = testapp.OpenJournal[entry](journalFile(filepath.Dir(a.Journal))); err != nil {
		return err
	}
	for _, queue := range queues {
		backend, err := manager.Resolve(queue)
		if err != nil {
			return err
		}
		backend.Driver = &actionLog{backend.Driver, adapters.Inspect(backend.Driver), o, queue}
		if o.queues[queue], err = inspect.New(manager).Queue(queue); err != nil {
			return err
		}
	}
	if o.scheduler, err = manager.Schedules(); err != nil {
		return err
	}

	ctx := context.Background()
	for restored := false; backoff.Sleep(stopping, operatorRest); {
		if err := o.readJournal(); err != nil {
			return err
		}
		switch {
		case len(o.recent) == 0:
			continue
		case restored:
			err = o.step(ctx)
		default: // the operator before this one may have died during a pause
			err, restored = o.restore(ctx), true
		}
		if answerTo(err) == "" {
			return err
		}
	}
	return o.restore(ctx)
}

// answerTo sorts the error of an action. It returns nothing for one that no fault and no race explains.
func answerTo(err error) event {
	switch {
	case err == nil:
		return accepted
	case errors.Is(err, adapters.ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
		return doubted
	case errors.Is(err, adapters.ErrNotFound), errors.Is(err, adapters.ErrWrongStatus),
		errors.Is(err, adapters.ErrDuplicate), errors.Is(err, errors.ErrUnsupported):
		return refused
	}
	return ""
}

// insist repeats a call until it has an answer.
func insist(ctx context.Context, call func(context.Context) error) error {
	for {
		if err := call(ctx); answerTo(err) != doubted {
			return err
		}
		time.Sleep(operatorRest)
	}
}

// restore resumes the queues, and sees that every schedule ticks.
func (o *operatorApp) restore(ctx context.Context) (err error) {
	if !o.Workload.hasSchedules() {
		return nil
	}
	for _, q := range o.queues {
		err = errors.Join(err, insist(ctx, q.Resume))
	}
	return errors.Join(err, insist(ctx, o.putSchedule))
}

func (o *operatorApp) putSchedule(ctx context.Context) error {
	return o.scheduler.Put(ctx, o.Workload.schedule(storedSchedule))
}

// readJournal keeps the last targets if there are no new ones.
func (o *operatorApp) readJournal() error {
	entries, err := o.written.Last(16 << 10)
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.Event != accepted && e.Event != delivered || !o.Workload.mixes(e.Task)
	})
	if len(entries) > 0 {
		o.recent = entries
	}
	return err
}

func (o *operatorApp) step(ctx context.Context) error {
	clear(o.names)
	e := o.recent[o.IntN(len(o.recent))]
	t := target{o.Workload.find(e.Task), e.ID}
	q := o.queues[t.queue]
	o.names[t.id] = t.name

	switch luck := o.IntN(100); {
	case luck < 25 || !o.Workload.Store && luck < 90:
		return o.mendFailure(ctx, q)
	case luck < 50:
		return o.act(ctx, t)
	case luck < 90:
		return o.actInTree(ctx)
	case luck < 96:
		return o.changeAll(ctx, q, t.task)
	case luck < 98:
		return o.pause(ctx, q)
	case luck < 99 && o.Workload.isFair(t.queue) && t.key != "":
		return q.PauseKey(ctx, t.key, between(o.Rand, 100*time.Millisecond, time.Second))
	case o.Workload.Store:
		return o.putSchedule(ctx)
	}
	return nil
}

func oneOf[T any](o *operatorApp, choices ...T) T { return choices[o.IntN(len(choices))] }

// act does anything to a task, whatever its status. It often mends what it has just cancelled.
func (o *operatorApp) act(ctx context.Context, t target) error {
	action := oneOf(o, adapters.Cancel, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Retry, adapters.Skip)
	if err := o.change(ctx, t, action); err != nil || action != adapters.Cancel || o.IntN(3) == 0 {
		return err
	}
	time.Sleep(between(o.Rand, 0, operatorRest))
	return o.change(ctx, t, oneOf(o, adapters.Retry, adapters.Retry, adapters.Skip))
}

// change takes either of the two ways to a task with its descendants.
func (o *operatorApp) change(ctx context.Context, t target, action adapters.Action) error {
	change := adapters.Change{Action: action}
	if action == adapters.Edit && o.IntN(2) == 0 {
		change.Priority = new(o.Int32N(5) - 2)
	} else if action == adapters.Edit {
		change.Delay = new(oneOf(o, 0, 500*time.Millisecond, 2*time.Second))
	}
	if o.IntN(2) == 0 {
		return batch.First(o.queues[t.queue].Change(ctx, change, t.id))
	}
	_, err := o.queues[t.queue].ChangeTasks(ctx, change, t.id)
	return err
}

// actInTree reaches the tasks that have not been delivered, and are thus in no journal.
func (o *operatorApp) actInTree(ctx context.Context) error {
	for _, i := range o.Perm(len(o.recent)) {
		e := o.recent[i]
		t := o.Workload.find(e.Task)
		if len(t.children) == 0 {
			continue
		}
		nodes, _, err := o.queues[t.queue].Descendants(ctx, e.ID, 100)
		if err != nil || len(nodes) == 0 {
			return err
		}
		return o.act(ctx, o.targetOf(oneOf(o, nodes...).Task))
	}
	return nil
}

func (o *operatorApp) targetOf(listed adapters.Task) target {
	return target{o.Workload.find(nameOf(listed.Metadata)), listed.ID}
}

func (o *operatorApp) mendFailure(ctx context.Context, q *inspect.Queue) error {
	page, err := q.List(ctx, inspect.Query{Filter: inspect.Filter{Status: adapters.Failed}, Order: inspect.Newest, Limit: 10})
	if err != nil || len(page.Tasks) == 0 {
		return err
	}
	t := o.targetOf(oneOf(o, page.Tasks...))
	if !o.Workload.mixes(t.name) {
		return nil
	}
	return o.change(ctx, t, oneOf(o, adapters.Retry, adapters.Skip, adapters.Delete))
}

// changeAll purges, cancels, retries or skips the tasks that share a key with one.
func (o *operatorApp) changeAll(ctx context.Context, q *inspect.Queue, t *task) error {
	action := oneOf(o, adapters.Delete, adapters.Delete, adapters.Cancel, adapters.Retry, adapters.Skip)
	filter := inspect.Filter{Status: oneOf(o, q.Offers().Statuses...), Key: t.key}
	if action == adapters.Retry || action == adapters.Skip {
		filter.Status = adapters.Failed
	}
	if t.key == "" || !q.Offers().Allows(action, filter.Status) {
		return nil
	}
	_, err := q.ChangeAll(ctx, adapters.Change{Action: action}, filter, nil)
	return err
}

func (o *operatorApp) pause(ctx context.Context, q *inspect.Queue) error {
	if err := q.Pause(ctx); answerTo(err) != accepted && answerTo(err) != doubted {
		return err
	}
	time.Sleep(between(o.Rand, 100*time.Millisecond, 500*time.Millisecond))
	return insist(ctx, q.Resume)
}

// actionLog stands between the operator and a queue's drivers. It writes each change in the journal, task by
// task, so that the checker knows which ones a purge has reached.
type actionLog struct {
	adapters.Driver
	adapters.Inspector
	operator *operatorApp
	queue    string
}

func (l *actionLog) Find(ctx context.Context, id string) (adapters.Task, error) {
	task, err := l.Inspector.Find(ctx, id)
	if err == nil {
		l.operator.names[id] = nameOf(task.Metadata)
	}
	return task, err
}

func (l *actionLog) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := l.Inspector.List(ctx, query)
	for _, task := range page.Tasks {
		l.operator.names[task.ID] = nameOf(task.Metadata)
	}
	return page, err
}

func (l *actionLog) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	targets := ids
	if change.Action == adapters.PauseKey {
		targets = []string{keyTarget(l.queue, ids[0])}
	}
	return l.record(change, targets, func() []error { return l.Inspector.Change(ctx, change, ids) })
}

func (l *actionLog) Pause(ctx context.Context, paused bool) error {
	change := adapters.Change{Action: resumeQueue}
	if paused {
		change.Action = pauseQueue
	}
	return batch.First(l.record(change, []string{l.queue}, func() []error { return []error{l.Inspector.Pause(ctx, paused)} }))
}

func (l *actionLog) record(change adapters.Change, targets []string, call func() []error) []error {
	for _, id := range targets {
		l.operator.write(entry{Event: acting, Task: l.operator.names[id], ID: id, Change: &change})
	}
	errs := call()
	for i, id := range targets {
		err := batch.At(errs, i)
		if answerTo(err) == "" {
			log.Fatalf("%s of %s: %v", change.Action, id, err)
		}
		l.operator.write(entry{Event: acted, ID: id, Answer: answerTo(err)})
	}
	return errs
}
