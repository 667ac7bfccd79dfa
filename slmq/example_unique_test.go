package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/slmq/go-slmq/slmq"
)

// While one export of a month is unfinished, asking for another gives that one.
func ExampleUnique() {
	export := slmq.Define[string]("export")
	proceed := make(chan struct{})
	ctx := context.Background()
	reports, stop := startExampleQueue(ctx, slmq.Handle(export, slmq.JobFunc[string](func(context.Context, string) error {
		<-proceed
		return nil
	})))
	defer stop()

	task := export.Task("2027-01", slmq.Unique("export:2027-01"))
	first, err := reports.PushTask(ctx, task)
	if err != nil {
		log.Fatal(err)
	}
	id, err := reports.PushTask(ctx, task)
	if errors.Is(err, slmq.ErrDuplicate) {
		fmt.Println("under way already:", id == first)
	}

	close(proceed)
	if _, err := reports.Wait(ctx, id); err != nil {
		log.Fatal(err)
	}
	_, err = reports.PushTask(ctx, task)
	fmt.Println("once it has finished:", err)
	// Output:
	// under way already: true
	// once it has finished: <nil>
}

// A customer gets one reminder a day, however often one is asked for.
func ExampleUniqueFor() {
	remind := slmq.Define[string]("remind")
	ctx := context.Background()
	mail, stop := startExampleQueue(ctx, slmq.Handle(remind, slmq.JobFunc[string](func(_ context.Context, to string) error {
		fmt.Println("reminder to", to)
		return nil
	})))
	defer stop()

	for range 3 {
		id, err := mail.PushTask(ctx, remind.Task("ann", slmq.UniqueFor("remind:ann", 24*time.Hour)))
		if err != nil && !errors.Is(err, slmq.ErrDuplicate) {
			log.Fatal(err)
		}
		if _, err := mail.Wait(ctx, id); err != nil {
			log.Fatal(err)
		}
	}
	// Output: reminder to ann
}
