package slmq_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Each tenant gets one export an hour, but for one that has paid for two. The
// tasks over the limit wait, and hold up nobody else's.
func ExampleLimit() {
	export := slmq.Define[string]("export", slmq.Limit{
		Starts: 1,
		Period: time.Hour,
		PerKey: true,
		Keys:   map[string]slmq.Limit{"acme": {Starts: 2, Period: time.Hour}},
	})

	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	queues, err := queuemanager.New(
		queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db"), Defaults: queuemanager.QueueConfig{Concurrency: 1}},
		queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}}})
	if err != nil {
		log.Fatal(err)
	}
	defer queues.Close()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	exports := queues.Pusher().Queue("exports")
	for _, tenant := range []string{"acme", "acme", "acme", "globex", "globex", "initech"} {
		_, err := exports.PushTask(ctx, export.Task(tenant, slmq.Key(tenant)))
		if err != nil {
			log.Fatal(err)
		}
	}

	job := slmq.JobFunc[string](func(_ context.Context, tenant string) error {
		fmt.Println("export for", tenant)
		if tenant == "initech" {
			stop()
		}
		return nil
	})
	worker, err := queues.Worker([]slmq.Handler{slmq.Handle(export, job)}, "exports")
	if err != nil {
		log.Fatal(err)
	}
	if err := worker.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// export for acme
	// export for acme
	// export for globex
	// export for initech
}
