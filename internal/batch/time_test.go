package batch_test

import (
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

func TestTimeForGrowsWithPayloadsAndDescendants(t *testing.T) {
	plain := batch.TimeFor(&adapters.Message{})
	large := adapters.Message{Payload: make([]byte, 1_000_000)}
	expect(t, "the time for a megabyte", batch.TimeFor(&large)-plain, time.Second)

	parent := func(child adapters.Message) adapters.Message {
		return adapters.Message{Plan: &adapters.Plan{Children: []adapters.Node{{Message: child}}}}
	}
	expect(t, "the time for a tree", batch.TimeFor(new(parent(parent(large)))), 3*plain+time.Second)
}
