package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

type Document struct {
	ID   int    `json:"id"`
	Text string `json:"text"`
}

var IndexDocument = slmq.Define[Document]("index-document", slmq.BatchSize(500), slmq.BatchWait(2*time.Second))

func NewIndexDocument() (slmq.BatchJobFunc[Document], error) {
	return func(ctx context.Context, entries []*slmq.Entry[Document]) error {
		var documents []Document
		for _, entry := range entries {
			if entry.Payload.Text == "" {
				entry.Fail(slmq.Bury(errors.New("nothing to index")))
				continue
			}
			documents = append(documents, entry.Payload)
		}
		return indexAll(ctx, documents)
	}, nil
}

func indexAll(_ context.Context, documents []Document) error {
	fmt.Println("indexing", documents)
	return nil
}

func indexThreeDocuments(ctx context.Context) error {
	jobs := jobmanager.New()
	if err := jobmanager.RegisterBatch(jobs, IndexDocument, NewIndexDocument); err != nil {
		return err
	}
	handlers, err := jobs.Build()
	if err != nil {
		return err
	}
	show := events.NewStrategy("show", func(bus *events.Bus) {
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) { fmt.Println(e.Status, e.Err) })
	})
	queues, err := queuemanager.New(queuemanager.Config{URL: "memory:"}, queuemanager.Options{
		Adapters:   []adapters.Adapter{memory.Adapter{}},
		Strategies: []events.Strategy{show, strategies.UntilEmpty()},
	})
	if err != nil {
		return err
	}
	defer queues.Close()

	_, err = queues.Pusher().Queue("search").PushTasks(ctx,
		IndexDocument.Task(Document{ID: 1, Text: "one"}),
		IndexDocument.Task(Document{ID: 2}),
		IndexDocument.Task(Document{ID: 3, Text: "three"}))
	if err != nil {
		return err
	}
	worker, err := queues.Worker(handlers, "search")
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func ExampleBatchJob() {
	if err := indexThreeDocuments(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// indexing [{1 one} {3 three}]
	// success <nil>
	// failure nothing to index
	// success <nil>
}
