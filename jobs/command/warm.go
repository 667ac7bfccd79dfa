package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/jobs/internal/protocol"
	"github.com/slmq/go-slmq/slmq"
)

const defaultStartTimeout = 10 * time.Minute

// WarmConfig is what a [Warm] job is made of.
type WarmConfig struct {
	// Command is the program and its arguments.
	Command []string

	// StartTimeout is how long a process may take to say that it is ready; ten minutes by default.
	StartTimeout time.Duration

	// A process is replaced after RecycleRuns tasks, or after a task that leaves it and its descendants with
	// more than RecycleMemory bytes resident, which only Linux can tell. Zero is no limit.
	RecycleRuns   int
	RecycleMemory int64

	// Stdout and Stderr get the output as it comes, from several processes at once. Nil is this process's own.
	Stdout, Stderr io.Writer
}

// Warm runs tasks on processes that stay alive between them. Each takes one task at a time, as a line of JSON on
// the descriptor that SLMQ_FD names, and answers there. It is a slmq.Job[slmq.RawPayload] and a [slmq.Pool].
//
// Its processes live as long as a worker runs it. Without one, as on an offline queue, they end with their tasks.
type Warm struct {
	config  WarmConfig
	program program

	mu    sync.Mutex
	pool  *pool // nil without users
	users int   // the workers, and the tasks that have or await a process
}

// NewWarm finds the program, and starts no process yet. The program inherits the environment as it is at this call.
func NewWarm(config WarmConfig) (*Warm, error) {
	switch {
	case runtime.GOOS == "windows":
		return nil, errNoWarmOnWindows
	case len(config.Command) == 0:
		return nil, errors.New("the command is empty")
	case config.StartTimeout < 0 || config.RecycleRuns < 0 || config.RecycleMemory < 0:
		return nil, errors.New("the limits of a warm process cannot be negative")
	case config.RecycleMemory > 0 && runtime.GOOS != "linux":
		return nil, errors.New("only Linux can recycle a process by its memory; recycle it by runs")
	}
	config.StartTimeout = cmp.Or(config.StartTimeout, defaultStartTimeout)
	if config.Stdout == nil {
		config.Stdout = os.Stdout
	}
	if config.Stderr == nil {
		config.Stderr = os.Stderr
	}
	program, err := findProgram(config.Command)
	if err != nil {
		return nil, err
	}
	return &Warm{config: config, program: program}, nil
}

var errNoWarmOnWindows = fmt.Errorf("%w: a process on Windows inherits no descriptor to talk over, so it cannot be warm; "+
	"use a plain command or an HTTP job", errors.ErrUnsupported)

// OpenPool implements [slmq.Pool]. It returns when the first process is ready, or has failed to start.
func (w *Warm) OpenPool(ctx context.Context, log *zap.Logger) (closePool func()) {
	p := w.join(log)
	select {
	case <-p.tried:
	case <-ctx.Done():
	}
	return sync.OnceFunc(w.leave)
}

// join counts a user in. The first one opens the pool.
func (w *Warm) join(log *zap.Logger) *pool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users == 0 {
		w.pool = openPool(w.config, w.program, log)
	}
	w.users++
	return w.pool
}

// leave counts a user out. The last one closes the pool, and waits for its processes.
func (w *Warm) leave() {
	w.mu.Lock()
	w.users--
	p, last := w.pool, w.users == 0
	if last {
		w.pool = nil
	}
	w.mu.Unlock()
	if last {
		p.close()
	}
}

// reservationKey finds, in a context, the reservation that one job has made.
type reservationKey struct{ job *Warm }

// reservation holds a process until it is used or released, whichever is first.
type reservation chan *process

func (r reservation) take() *process {
	select {
	case proc := <-r:
		return proc
	default:
		return nil
	}
}

// Reserve implements [slmq.Pool]. It waits for a free process, and starts one if all are busy.
// After a failed start, its error uses no attempt.
func (w *Warm) Reserve(ctx context.Context) (reserved context.Context, release func(), err error) {
	p := w.join(zap.NewNop())
	proc, err := p.get(ctx)
	if err != nil {
		w.leave()
		return nil, nil, err
	}
	held := make(reservation, 1)
	held <- proc
	return context.WithValue(ctx, reservationKey{w}, held), func() {
		if unused := held.take(); unused != nil {
			unused.giveBack()
		}
		w.leave()
	}, nil
}

// Execute implements [slmq.Job]. When the context ends, the process's group gets TERM, and KILL
// two seconds later at most.
func (w *Warm) Execute(ctx context.Context, payload slmq.RawPayload) error {
	held, _ := ctx.Value(reservationKey{w}).(reservation)
	proc := held.take()
	if proc == nil { // the caller is no worker, or runs the job a second time
		reserved, release, err := w.Reserve(ctx)
		if err != nil {
			return err
		}
		defer release()
		return w.Execute(reserved, payload)
	}
	defer proc.giveBack()

	line, err := protocol.EncodeTask(ctx, payload)
	if err != nil {
		return err
	}
	reply, err := proc.exchange(ctx, line)
	if err != nil {
		return err
	}
	return reply.Apply(ctx)
}
