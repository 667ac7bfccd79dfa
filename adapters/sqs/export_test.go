package sqs

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Age makes a delivery one that has been held for this much longer.
func Age(d *adapters.Delivery, by time.Duration) {
	r := d.Receipt.(*receipt)
	r.received = r.received.Add(-by)
}
