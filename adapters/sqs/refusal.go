package sqs

import (
	"fmt"
	"sync"
	"time"
)

// copyRefusals knows whether SQS is refusing the copies that retries need, as it
// does to a worker that may not send. A task then comes back as the same message,
// and its earlier receives are attempts rather than lost leases.
type copyRefusals struct {
	mu       sync.Mutex
	refusing bool
	warned   time.Time
}

func (c *copyRefusals) active() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusing
}

// noteCopy records the answer to a copy, and warns of refusals once a minute.
func (d *driver) noteCopy(refusal error) {
	c := &d.copyRefusals
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusing = refusal != nil
	if !c.refusing || d.broker.warn == nil || time.Since(c.warned) < time.Minute {
		return
	}
	c.warned = time.Now()
	d.broker.warn(fmt.Sprintf("SQS refuses the copies that put tasks back in %s, so their errors are not kept, "+
		"and every receive uses an attempt: %v", d.name, refusal))
}
