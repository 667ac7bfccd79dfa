package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

type Invoice struct {
	Number int    `json:"number"`
	PDF    []byte `json:"pdf"`
}

func (i Invoice) Validate() error {
	if i.Number == 0 {
		return errors.New("number is required")
	}
	return nil
}

var SendInvoice = slmq.Define[Invoice]("send-invoice", slmq.Attempts(5), slmq.Timeout(time.Minute))

func NewSendInvoice() (slmq.JobFunc[Invoice], error) {
	return func(ctx context.Context, invoice Invoice) error {
		fmt.Println("invoice", invoice.Number, "on attempt", slmq.Current(ctx).Attempt())
		return nil
	}, nil
}

// A whole program without fx.
func Example() {
	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	config := queuemanager.Config{
		URL:        "sqlite:" + filepath.Join(dir, "slmq.db"),
		Defaults:   queuemanager.QueueConfig{Concurrency: 1},
		Strategies: map[string]queuemanager.Setting{"until-empty": "true"},
	}
	if err := pushAndWork(context.Background(), config); err != nil {
		fmt.Println(err)
	}
	// Output:
	// invoice 3 on attempt 1
	// invoice 2 on attempt 1
}

func pushAndWork(ctx context.Context, config queuemanager.Config) error {
	jobs := jobmanager.New()
	if err := jobmanager.Register(jobs, SendInvoice, NewSendInvoice); err != nil {
		return err
	}
	queues, err := queuemanager.New(config, queuemanager.Options{
		Adapters: []adapters.Adapter{sqlite.Adapter{}},
		Jobs:     jobs.Declarations(),
	})
	if err != nil {
		return err
	}
	defer queues.Close()

	if err := pushInvoices(ctx, queues.Pusher()); err != nil {
		return err
	}

	handlers, err := jobs.Build()
	if err != nil {
		return err
	}
	worker, err := queues.Worker(handlers, "billing")
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func pushInvoices(ctx context.Context, push *slmq.Pusher) error {
	billing := push.Queue("billing")
	id, err := billing.Push(ctx, "send-invoice", Invoice{Number: 1}, slmq.Delay(time.Hour))
	if err != nil {
		return err
	}
	ids, err := billing.PushTasks(ctx,
		SendInvoice.Task(Invoice{Number: 2}),
		SendInvoice.Task(Invoice{Number: 3}, slmq.Priority(10)))

	log.Println("pushed", id, ids)
	return err
}
