package slmq

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/allowance"
	"github.com/slmq/go-slmq/internal/support/combiner"
	"github.com/slmq/go-slmq/internal/support/listen"
	"github.com/slmq/go-slmq/internal/support/nowait"
	"github.com/slmq/go-slmq/internal/text/codec"
)

// PusherConfig is what a [Pusher] is made of. Only Queues is required.
type PusherConfig struct {
	Queues Resolver

	// Jobs lets a push by name use the job's options and check its payload.
	Jobs []Declaration

	Strategies []events.Strategy
	Logger     *zap.Logger
}

// Pusher sends tasks to queues. It is safe for concurrent use, and pushes that
// overlap share one write to the broker.
type Pusher struct {
	*pusherState
	tx Tx // nil but for a pusher from InTx
}

// pusherState is what a pusher shares with those that InTx makes of it.
type pusherState struct {
	config  PusherConfig
	jobs    map[string]declaration
	onPanic func(any)

	opening sync.Mutex
	routes  sync.Map // queue name to *route

	// encrypts tells whether any route has a keyring. A tree may go from a queue that has none to that one.
	encrypts atomic.Bool
}

// NewPusher returns a pusher. It opens each queue at its first use.
func NewPusher(config PusherConfig) *Pusher {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	p := &Pusher{pusherState: &pusherState{config: config, jobs: map[string]declaration{}, onPanic: listen.LogPanics(config.Logger)}}
	for _, job := range config.Jobs {
		for _, name := range append(job.Aliases(), job.Name()) {
			p.jobs[name] = job.declared()
		}
	}
	return p
}

// Queue returns a handle on the queue of that name, and changes nothing.
func (p *Pusher) Queue(name string) Queue { return Queue{pusher: p, name: name} }

// route is the way to one queue.
type route struct {
	*Backend
	name  string
	can   adapters.Capabilities
	codec adapters.Codec
	bus   *events.Bus

	// Trees and unique tasks have a writer of their own, so that a store that hangs holds up no plain push.
	writer, planWriter *combiner.Combiner[adapters.Message]
}

// maxWrite is the most tasks of different pushes that share one write.
const maxWrite = 1000

func (p *Pusher) route(name string) (*route, error) {
	if r, ok := p.routes.Load(name); ok {
		return r.(*route), nil
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	if r, ok := p.routes.Load(name); ok {
		return r.(*route), nil
	}
	if err := checkName("queue name", name); err != nil {
		return nil, err
	}
	backend, err := p.config.Queues.Resolve(name)
	if err != nil {
		return nil, err
	}

	r := &route{Backend: backend, name: name, can: backend.Driver.Capabilities(), codec: codec.JSON{}}
	if c, ok := backend.Format.(adapters.Codec); ok {
		r.codec = c
	}
	r.bus, _ = listen.Attach(p.config.Strategies, []listen.Scope{{Queue: name, Strategies: backend.Strategies}})
	r.writer, r.planWriter = combiner.New(maxWrite, r.write), combiner.New(maxWrite, r.writeWithoutWaiting)
	if backend.Keyring != nil {
		p.encrypts.Store(true)
	}
	p.routes.Store(name, r)
	return r, nil
}

// sendTimeout bounds a write, on top of what its size allows for.
const sendTimeout = 15 * time.Second

// writeWithoutWaiting keeps one task whose unique key or group an open transaction has taken from holding up the others.
func (r *route) writeWithoutWaiting(ctx context.Context, messages []adapters.Message) []error {
	return r.write(nowait.With(ctx), messages)
}

func (r *route) write(ctx context.Context, messages []adapters.Message) []error {
	timeout := sendTimeout
	for i := range messages {
		timeout += allowance.For(&messages[i])
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return r.Driver.Send(ctx, messages)
}
