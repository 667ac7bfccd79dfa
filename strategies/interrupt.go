package strategies

import (
	"context"
	"math"
	"os"
	"os/signal"
	"syscall"

	"github.com/slmq/go-slmq/events"
)

// Interrupt ("interrupt") stops the worker on a signal. After SIGHUP,
// running jobs may take as long as they need. After SIGTERM or SIGINT they get
// the grace period, which a second such signal cuts short.
func Interrupt() events.Strategy {
	return events.NewStrategy("interrupt", func(bus *events.Bus) {
		signals := make(chan os.Signal, 4)
		bus.Bootstrap.OnPriority(math.MaxInt, func(ctx context.Context, e *events.Bootstrap) {
			signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
			go obey(ctx, signals, e.Worker)
		})
		bus.ProcessState.OnPriority(math.MinInt, func(context.Context, *events.ProcessState) { signal.Stop(signals) })
	})
}

func obey(ctx context.Context, signals <-chan os.Signal, worker events.Worker) {
	for {
		select {
		case s := <-signals:
			if s == syscall.SIGHUP {
				worker.Stop("signal: " + s.String())
			} else {
				worker.Interrupt("signal: " + s.String())
			}
		case <-ctx.Done():
			return
		}
	}
}
