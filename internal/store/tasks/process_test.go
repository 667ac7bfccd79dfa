package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
)

var errDown = fmt.Errorf("%w: down", adapters.ErrUnreachable)

// process is one program's connection to a world.
type process struct {
	*world
	store adapters.Store
	redis goredis.UniversalClient // nil but for Redis
	close func()
	hook  atomic.Pointer[scriptHook]
}

// scriptHook stands in for each script that a process sends to Redis, on any goroutine.
type scriptHook func(ctx context.Context, send func() error) error

func (w *world) start() *process {
	p := &process{world: w}
	var adapter adapters.Adapter = sqlite.Adapter{}
	if w.postgresURL != "" {
		adapter = postgres.Adapter{}
	}
	if w.redisNodes != nil {
		p.redis = w.client()
		p.redis.AddHook(p)
		adapter = redis.Adapter{Client: p.redis}
	}
	broker, err := adapter.Connect(w.url, adapters.ConnectOptions{})
	w.must(err)
	p.store = broker.(adapters.Store)
	p.close = sync.OnceFunc(func() {
		if err := broker.Close(); err != nil {
			w.Error(err)
		}
		if p.redis != nil {
			_ = p.redis.Close()
		}
	})
	w.processes = append(w.processes, p)
	return p
}

func (p *process) intercept(hook scriptHook) { p.hook.Store(&hook) }

func (*process) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (*process) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (p *process) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		hook := p.hook.Load()
		if hook == nil || cmd.Name() != "evalsha" {
			return next(ctx, cmd)
		}
		return (*hook)(ctx, func() error { return next(ctx, cmd) })
	}
}

func (p *process) queue(name string) *tasks.Driver {
	return tasks.Open(p.store, adapters.QueueSpec{Name: name, History: p.history})
}

func (w *world) newID() string {
	w.pushed++
	return fmt.Sprintf("task%016d", w.pushed)
}

func (p *process) send(n adapters.Node) error {
	return batch.First(p.queue(n.Queue).Send(p.Context(), []adapters.Message{n.Message}))
}

func (p *process) push(n adapters.Node) string {
	p.Helper()
	n.ID = p.newID()
	p.must(p.send(n))
	return n.ID
}

func (p *process) claim(queue string, limit int) []*adapters.Delivery {
	p.Helper()
	reply, err := p.queue(queue).Exchange(p.Context(), nil, adapters.Claim{Max: limit, Lease: lease})
	p.must(err)
	return reply.Deliveries
}

func (p *process) settle(queue string, settles ...adapters.Settle) error {
	reply, err := p.queue(queue).Exchange(p.Context(), settles, adapters.Claim{Lease: lease})
	return errors.Join(err, batch.First(reply.Errors))
}

// drain lets every task succeed that can, and counts the runs of each job.
func (p *process) drain() map[string]int {
	p.Helper()
	runs := map[string]int{}
	for busy := true; busy; {
		busy = false
		for _, queue := range queues {
			p.flushOutboxes()
			var settles []adapters.Settle
			for _, d := range p.claim(queue, 500) {
				runs[d.Job]++
				settles, busy = append(settles, attempt.Done(d)), true
			}
			p.must(p.settle(queue, settles...))
		}
	}
	return runs
}

func (p *process) change(queue string, action adapters.Action, id string) error {
	return batch.First(p.queue(queue).Change(p.Context(), adapters.Change{Action: action}, []string{id}))
}

func (p *process) find(id string) adapters.Task {
	p.Helper()
	found, err := p.queue("a").Find(p.Context(), id)
	p.must(err)
	return found
}

// list reads every page of a query.
func (p *process) list(queue string, query adapters.Query) (found []adapters.Task) {
	p.Helper()
	for {
		page, err := p.queue(queue).List(p.Context(), query)
		p.must(err)
		found = append(found, page.Tasks...)
		if page.Next == "" {
			return found
		}
		query.Cursor = page.Next
	}
}

func (p *process) stats(queue string) adapters.Stats {
	p.Helper()
	stats, err := p.queue(queue).Stats(p.Context())
	p.must(err)
	return stats
}
