package postgres_test

import (
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const slots = 64

// finishAndClaim is one exchange of a worker whose jobs all succeed.
func (q queue) finishAndClaim(done []*adapters.Delivery) []*adapters.Delivery {
	q.t.Helper()
	var settles []adapters.Settle
	for _, d := range done {
		settles = append(settles, attempt.End(d, adapters.Done))
	}
	reply, err := q.Exchange(q.t.Context(), settles, adapters.Claim{Max: slots, Lease: time.Hour})
	expect.NoError(q.t, err, batch.First(reply.Errors))
	return reply.Deliveries
}

func (q queue) countsNow() adapters.Counts {
	q.t.Helper()
	stats, err := q.Stats(q.t.Context())
	expect.NoError(q.t, err)
	return stats.Counts
}

func TestTheHistoryIsTrimmedWhileTheLineIsLong(t *testing.T) {
	t.Parallel()
	const kept = 100
	spec := adapters.QueueSpec{Name: "q", History: adapters.History{Age: time.Hour, Count: kept}}
	driver, err := connect(t, newURL(testserver.Postgres(t))).Open(spec)
	expect.NoError(t, err)
	q := queue{driver, adapters.Inspect(driver), t}
	q.send(benchMessages(20_000, "plain", false)...)

	var held []*adapters.Delivery
	for range 50 {
		held = q.finishAndClaim(held)
	}
	for q.countsNow()[adapters.Finished] > 10*kept {
		held = q.finishAndClaim(held)
		if len(held) < slots {
			t.Fatal("the line has ended, and the history was never short")
		}
	}
}

func TestALargePushLeavesOutTheTasksThatTheQueueHas(t *testing.T) {
	t.Parallel()
	q := open(t, connect(t, newURL(testserver.Postgres(t))), "q")
	messages := benchMessages(200, "plain", false)
	q.send(messages[50:100]...)
	q.send(messages[:150]...)
	q.send(slices.Concat(messages[150:], messages[150:])...)
	expect.Equal(t, "waiting", q.countsNow()[adapters.Waiting], 200)
}

func TestTheClaimsOfABusyQueueSurviveACrash(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, "wal_writer_delay=10s") // so that only commits write the log
	q := open(t, connect(t, newURL(server)), "q")
	q.send(benchMessages(4000, "plain", false)...)
	var held []*adapters.Delivery
	for range 40 {
		held = q.finishAndClaim(held)
	}

	server.Kill()
	server.Restart()
	expect.Eventually(t, "a new connection", func() bool { return q.checkWithin(time.Minute) == nil })
	expect.Equal(t, "running", q.countsNow()[adapters.Running], slots)
	expect.Equal(t, "waiting", q.countsNow()[adapters.Waiting], 4000-40*slots)
}
