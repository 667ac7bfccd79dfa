package inspect_test

import (
	"context"
	"fmt"
	"log"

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
