package events_test

import (
	"context"
	"errors"
	"fmt"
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
