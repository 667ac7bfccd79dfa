//go:build unix

package command_test

import (
	"context"
	"path/filepath"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

const (
	coldNoOp = `import json, sys; json.load(sys.stdin)`
	warmNoOp = `
import json, os
fd = int(os.environ["SLMQ_FD"])
os.write(fd, b'{"ready": true}\n')
for line in open(fd, "rb"):
    json.loads(line)
    os.write(fd, b'{"result": null}\n')`
)

// BenchmarkPython drains a SQLite queue with a Python job that only parses its input, at the default concurrency.
// The time includes the starts of the warm processes, and their exits.
func BenchmarkPython(b *testing.B) {
	for _, name := range []string{"cold", "warm"} {
		b.Run(name, func(b *testing.B) {
			job := queuemanager.JobConfig{Command: []string{python(b), "-c", coldNoOp}}
			if name == "warm" {
				job = queuemanager.JobConfig{Command: []string{python(b), "-c", warmNoOp}, Warm: true}
			}
			manager, err := queuemanager.New(
				queuemanager.Config{URL: "sqlite:" + filepath.Join(b.TempDir(), "slmq.db"), Jobs: map[string]queuemanager.JobConfig{"job": job}},
				queuemanager.Options{
					Adapters:   []adapters.Adapter{sqlite.Adapter{}},
					Strategies: []events.Strategy{strategies.MaxRuns(b.N), failOnError(b)},
				})
			expect.NoError(b, err)
			defer manager.Close()
			tasks := slices.Repeat([]slmq.Task{slmq.NewTask("job", map[string]int{"n": 1})}, b.N)
			_, err = manager.Pusher().Queue("q").PushTasks(b.Context(), tasks...)
			expect.NoError(b, err)
			worker, err := manager.Worker(nil, "q")
			expect.NoError(b, err)

			b.ResetTimer()
			expect.NoError(b, worker.Run(b.Context()))
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

func failOnError(b *testing.B) events.Strategy {
	return events.NewStrategy("fail-on-error", func(bus *events.Bus) {
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			if e.Err != nil {
				b.Error(e.Err)
			}
		})
	})
}
