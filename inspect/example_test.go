package inspect_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/queuemanager"
)

func retryTimeouts(ctx context.Context, manager *queuemanager.Manager) error {
	mail, err := inspect.New(manager).Queue("mail")
	if err != nil {
		return err
	}
	timeouts := inspect.Filter{Status: adapters.Failed, Job: "send-email", Search: "timeout"}
	outcome, err := mail.ChangeAll(ctx, adapters.Change{Action: adapters.Retry}, timeouts, nil)
	fmt.Println("retried", outcome.Changed)
	return err
}

func Example() {
	var manager *queuemanager.Manager // from queuemanager.New, or injected by fx
	if err := retryTimeouts(context.Background(), manager); err != nil {
		log.Print(err)
	}
}

func printFailures(ctx context.Context, mail *inspect.Queue) error {
	count := mail.CountFailures()
	for more := true; more; {
		failures, err := count.Continue(ctx, time.Second)
		if err != nil {
			return err
		}
		fmt.Println(len(failures.Groups), "groups in", failures.Tasks, "of", failures.Total)
		more = failures.More
	}
	return nil
}

func ExampleQueue_CountFailures() {
	var mail *inspect.Queue // from Inspector.Queue
	if err := printFailures(context.Background(), mail); err != nil {
		log.Print(err)
	}
}

func ExampleCause() {
	for _, message := range []string{"order 1234: smtp error 550", "HTTP 404 Not Found: {\n  \"error\": \"no user 7\"\n}"} {
		fmt.Println(inspect.Cause(message))
	}
	// Output:
	// order #: smtp error 550
	// HTTP 404 Not Found: error: no user #
}
