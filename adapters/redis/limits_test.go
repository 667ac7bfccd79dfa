package redis_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestTheSlotsOfOneClaimEndApart(t *testing.T) {
	t.Parallel()
	q, limits := open(t, "redis://"+testserver.Redis(t).Addr), perKey(adapters.Limit{Running: 1})
	q.push(8, func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i % 4) })
	held := q.exchange(nil, adapters.Claim{Max: 4, Lease: 20 * time.Millisecond, Limits: limits})
	expect.Equal(t, "tasks that start", len(held), 4)

	// A settle comes before the check of the leases, so these count however late they are.
	settles := slices.Concat(settle(adapters.Renew, held[1:2]), settle(adapters.Done, held[2:3]))
	q.exchange(settles, adapters.Claim{Lease: time.Hour, Limits: limits})

	var keys []string
	expect.Eventually(t, "the other leases have run out", func() bool {
		for _, d := range q.exchange(nil, adapters.Claim{Max: 8, Lease: time.Hour, Limits: limits}) {
			keys = append(keys, d.Key)
		}
		return len(keys) >= 3
	})
	slices.Sort(keys)
	expect.Equal(t, "the keys that have room", keys, []string{"0", "2", "3"})
}
