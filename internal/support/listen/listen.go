// Package listen attaches strategies to the buses of a worker or a pusher.
package listen

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/events"
)

// Scope is a queue with its own strategies.
type Scope struct {
	Queue      string
	Strategies []events.Strategy
}

// Attach attaches each strategy once. It returns a bus with every listener, for
// events about the whole, and one for each scope. A common strategy stays out of
// a scope that has its own of that name.
func Attach(common []events.Strategy, scopes []Scope) (whole *events.Bus, scoped []*events.Bus) {
	whole = &events.Bus{}
	for range scopes {
		scoped = append(scoped, &events.Bus{})
	}
	attach := func(strategy events.Strategy, hears func(scope int) bool) {
		own := &events.Bus{}
		for i, scope := range scopes {
			if hears(i) {
				own.Queues = append(own.Queues, scope.Queue)
			}
		}
		if own.Queues == nil {
			return
		}
		strategy.Attach(own)
		whole.Include(own)
		for i := range scopes {
			if hears(i) {
				scoped[i].Include(own)
			}
		}
	}

	for _, strategy := range common {
		attach(strategy, func(i int) bool { return !Has(scopes[i].Strategies, strategy.Name()) })
	}
	for owner, scope := range scopes {
		for _, strategy := range scope.Strategies {
			attach(strategy, func(i int) bool { return i == owner })
		}
	}
	return whole, scoped
}

// Has tells whether one of the strategies has the name.
func Has(strategies []events.Strategy, name string) bool {
	return slices.ContainsFunc(strategies, func(s events.Strategy) bool { return s.Name() == name })
}

// LogPanics returns what an emitter does about the panic of a listener that only observes.
func LogPanics(log *zap.Logger) func(value any) {
	return func(value any) { logPanic(log, value) }
}

// EmitOrFail emits an event whose listeners have a say in what happens next. If
// one panics, that is logged and returned as an error: the listener may be a
// guard, so the caller must not go on without it.
func EmitOrFail[E any](ctx context.Context, topic *events.Topic[E], event *E, log *zap.Logger) (err error) {
	topic.Emit(ctx, event, func(value any) {
		logPanic(log, value)
		if err == nil {
			err = fmt.Errorf("a listener panicked: %v", value)
		}
	})
	return err
}

func logPanic(log *zap.Logger, value any) {
	log.Error("a listener panicked", zap.Any("panic", value), zap.StackSkip("stack", 3))
}
