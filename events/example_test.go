package events_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/queuemanager"
)

// MaxFailures stops a worker that has buried too many tasks.
func MaxFailures(limit int64) events.Strategy {
	return events.NewStrategy("max-failures", func(bus *events.Bus) {
		var buried atomic.Int64
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			if e.Status == events.JobStatusFailure && buried.Add(1) == limit {
				e.Stop("too many failures")
			}
		})
	})
}

var MaxFailuresPlugin = queuemanager.StrategyPlugin{
	Name: "max-failures",
	New: func(setting queuemanager.Setting) (events.Strategy, error) {
		var limit int64
		err := setting.Decode(&limit)
		return MaxFailures(limit), err
	},
}

type printer struct{ events.Worker }

func (printer) Stop(reason string) { fmt.Println("stop:", reason) }

func ExampleNewStrategy() {
	strategy, _ := MaxFailuresPlugin.New("2")
	var bus events.Bus
	strategy.Attach(&bus)
	for range 2 {
		bus.JobProcessed.Emit(context.Background(), &events.JobProcessed{Worker: printer{}, Status: events.JobStatusFailure}, nil)
	}
	// Output: stop: too many failures
}

func ExampleProcessJob() {
	var bus events.Bus
	bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
		execute := e.Execute
		e.Execute = func(ctx context.Context) error {
			fmt.Println("before", e.Job)
			defer fmt.Println("after", e.Job)
			return execute(ctx)
		}
	})

	event := &events.ProcessJob{Task: events.Task{Job: "report"}, Execute: func(context.Context) error { return nil }}
	bus.ProcessJob.Emit(context.Background(), event, nil)
	fmt.Println(event.Execute(context.Background()))
	// Output:
	// before report
	// after report
	// <nil>
}

// report stands for an error tracker's client.
func report(tenant, job string, err error, stack []byte) {
	fmt.Println(tenant, job, err, len(stack) > 0)
}

func ExamplePanicError() {
	var bus events.Bus
	bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
		execute := e.Execute
		e.Execute = func(ctx context.Context) error {
			err := execute(ctx)
			_, released := errors.AsType[*events.ReleaseError](err)
			_, buried := errors.AsType[*events.BuryError](err)
			if panicked, ok := errors.AsType[*events.PanicError](err); ok {
				report(e.Key, e.Job, fmt.Errorf("%v", panicked.Value), panicked.Stack)
			} else if err != nil && !released && (buried || e.Attempt == e.MaxAttempts) {
				report(e.Key, e.Job, err, nil)
			}
			return err
		}
	})

	for _, err := range []error{
		errors.New("timeout"), &events.ReleaseError{}, &events.BuryError{Err: errors.New("no such user")},
		&events.PanicError{Value: "nil map", Stack: debug.Stack()},
	} {
		task := events.Task{Job: "mail", Key: "acme", Attempt: 1, MaxAttempts: 10}
		event := &events.ProcessJob{Task: task, Execute: func(context.Context) error { return err }}
		bus.ProcessJob.Emit(context.Background(), event, nil)
		_ = event.Execute(context.Background())
	}
	// Output:
	// acme mail no such user false
	// acme mail nil map true
}

func ExamplePush_Refuse() {
	var bus events.Bus
	bus.Push.On(func(_ context.Context, e *events.Push) {
		if e.Key == "" {
			e.Refuse(errors.New("every task needs its tenant as its key"))
		}
	})

	event := &events.Push{Task: events.Task{Job: "mail"}}
	bus.Push.Emit(context.Background(), event, nil)
	fmt.Println(event.Err())
	// Output: refused: every task needs its tenant as its key
}
