package backoff

import (
	"math/rand/v2"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Suspect tells whether a task has just lost its lease, and not for the first
// time, so that it may be what kills its workers.
func Suspect(d *adapters.Delivery) bool { return d.Recovered && d.Tally.Lost > 1 }

// PutOff returns the random delay that parts a task that has lost two leases or
// more from those that it lost them with.
func PutOff(d *adapters.Delivery) time.Duration {
	return time.Millisecond + rand.N(1+3*d.Lease*time.Duration(min(d.Tally.Lost-1, 10)))
}
