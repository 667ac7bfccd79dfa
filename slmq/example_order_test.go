package slmq_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/slmq/go-slmq/slmq"
)

// A customer's events are delivered in order, however many workers there are.
func ExampleGroup() {
	deliver := slmq.Define[string]("deliver")
	ctx := context.Background()
	hooks, stop := startExampleQueue(ctx, slmq.Handle(deliver, slmq.JobFunc[string](func(_ context.Context, event string) error {
		fmt.Println(event)
		return nil
	})))
	defer stop()

	var last string
	for _, event := range []string{"created", "paid", "shipped"} {
		id, err := hooks.PushTask(ctx, deliver.Task(event, slmq.Group("acme/customer-7"), slmq.Key("acme")))
		if err != nil {
			log.Fatal(err)
		}
		last = id
	}
	if _, err := hooks.Wait(ctx, last); err != nil {
		log.Fatal(err)
	}
	// Output:
	// created
	// paid
	// shipped
}

// Three quick edits of a product lead to one run, which sees the last.
func ExampleDebounce() {
	reindex := slmq.Define[string]("reindex")
	ctx := context.Background()
	search, stop := startExampleQueue(ctx, slmq.Handle(reindex, slmq.JobFunc[string](func(context.Context, string) error { return nil })))
	defer stop()

	tasks := map[string]bool{}
	for _, title := range []string{"Red", "Red sh", "Red shoes"} {
		id, err := search.PushTask(ctx, reindex.Task(title, slmq.Debounce("product-7", 5*time.Minute), slmq.MaxDelay(time.Hour)))
		if err != nil {
			log.Fatal(err)
		}
		tasks[id] = true
	}
	for id := range tasks {
		task, err := search.Status(ctx, id)
		fmt.Println(task.Status, string(task.Payload), err)
	}
	// Output: pending "Red shoes" <nil>
}
