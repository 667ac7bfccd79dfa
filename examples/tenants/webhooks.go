package main

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/slmq"
)

// Event is something that happened to one of a tenant's customers.
type Event struct {
	Tenant   string `json:"tenant"`
	Customer string `json:"customer"`
	Type     string `json:"type"`
}

// DeliverEvent makes at most three calls at once to each tenant, and gives up on an event after three days.
var DeliverEvent = slmq.Define[Event]("deliver-event",
	slmq.Limit{Running: 3, PerKey: true},
	slmq.RetryFor(72*time.Hour),
	slmq.Timeout(30*time.Second),
)

// eventTask keeps a customer's events in order with a group. The key is what the limit counts, what takes turns
// on the fair queue, and what a 429 pauses. Groups belong to the queue and not to a key, so the id has the tenant.
func eventTask(event Event) slmq.Task {
	return DeliverEvent.Task(event, slmq.Key(event.Tenant), slmq.Group(event.Tenant+"/"+event.Customer))
}

// NewDeliverEvent returns a job that puts off all of a tenant's events when its server asks for that.
func NewDeliverEvent(services Services) slmq.JobFunc[Event] {
	return func(ctx context.Context, event Event) error {
		err := services.Post(ctx, event)
		tooMany, ok := errors.AsType[*TooManyRequestsError](err)
		if !ok {
			return err
		}
		if err := slmq.Current(ctx).PauseKey(ctx, tooMany.RetryAfter); err != nil {
			return err
		}
		// Only a failure buries a task, so with slmq.Release an endless 429 would outlast the deadline.
		return slmq.RetryAfter(tooMany.RetryAfter, tooMany)
	}
}
