package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Services are the other systems that the jobs call. A task runs at least once, so each call may be repeated.
type Services interface {
	// Usage returns what each of a tenant's customers owes for a month, in cents.
	Usage(ctx context.Context, month Month) (map[string]int, error)

	// Charge takes a payment once for each idempotency key, or returns [ErrDeclined].
	Charge(ctx context.Context, idempotencyKey string, invoice Invoice) error

	// Post sends an event to its tenant's server. It returns a [*TooManyRequestsError] for the answer 429.
	Post(ctx context.Context, event Event) error

	Index(ctx context.Context, products []Product) error
	Mail(ctx context.Context, tenant, text string) error
}

// ErrDeclined is the error of a payment that no retry would mend.
var ErrDeclined = errors.New("the card was declined")

// TooManyRequestsError is an HTTP 429, with its Retry-After header.
type TooManyRequestsError struct {
	RetryAfter time.Duration
}

func (*TooManyRequestsError) Error() string { return "too many requests" }

// printingServices lets the example run alone. Every tenant has the same three customers.
type printingServices struct{}

func (printingServices) Usage(context.Context, Month) (map[string]int, error) {
	return map[string]int{"ann": 1200, "bob": 500, "cy": 300}, nil
}

func (printingServices) Charge(_ context.Context, _ string, invoice Invoice) error {
	if invoice.Customer == "bob" {
		return ErrDeclined
	}
	_, err := fmt.Printf("charge: %+v\n", invoice)
	return err
}

func (printingServices) Post(_ context.Context, event Event) error {
	_, err := fmt.Printf("webhook: %+v\n", event)
	return err
}

func (printingServices) Index(_ context.Context, products []Product) error {
	_, err := fmt.Printf("index: %+v\n", products)
	return err
}

func (printingServices) Mail(_ context.Context, tenant, text string) error {
	_, err := fmt.Printf("mail to %s: %s\n", tenant, text)
	return err
}
