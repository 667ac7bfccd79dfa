package batch

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// TimeFor returns what a message adds to the deadline of a call that carries it,
// so that a large batch is not taken for a broker that hangs.
func TimeFor(m *adapters.Message) time.Duration {
	const perMessage, perByte = 20 * time.Millisecond, time.Microsecond
	allowance := perMessage + time.Duration(len(m.Payload))*perByte
	if m.Plan != nil {
		for i := range m.Plan.Children {
			allowance += TimeFor(&m.Plan.Children[i].Message)
		}
	}
	return allowance
}
