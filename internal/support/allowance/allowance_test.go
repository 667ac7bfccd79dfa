package allowance_test

import (
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/allowance"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestForGrowsWithPayloadsAndDescendants(t *testing.T) {
	plain := allowance.For(&adapters.Message{})
	large := adapters.Message{Payload: make([]byte, 1_000_000)}
	expect.Equal(t, "the time for a megabyte", allowance.For(&large)-plain, time.Second)

	parent := func(child adapters.Message) adapters.Message {
		return adapters.Message{Plan: &adapters.Plan{Children: []adapters.Node{{Message: child}}}}
	}
	expect.Equal(t, "the time for a tree", allowance.For(new(parent(parent(large)))), 3*plain+time.Second)
}
