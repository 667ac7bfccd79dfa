// Package allowance scales the deadline of a call to what the call carries.
package allowance

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// For returns what a message adds to the deadline of a call that carries it,
// so that a large batch is not taken for a broker that hangs.
func For(m *adapters.Message) time.Duration {
	const perMessage, perByte = 20 * time.Millisecond, time.Microsecond
	total := perMessage + time.Duration(len(m.Payload))*perByte
	if m.Plan != nil {
		for i := range m.Plan.Children {
			total += For(&m.Plan.Children[i].Message)
		}
	}
	return total
}
