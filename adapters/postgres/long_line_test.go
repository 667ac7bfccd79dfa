package postgres_test

import (
	"bytes"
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
func (q queue) finishAndClaim(done []*adapters.Delivery) adapters.Reply {
	q.t.Helper()
	var settles []adapters.Settle
	for _, d := range done {
		settles = append(settles, attempt.End(d, adapters.Done))
	}
	reply, err := q.Exchange(q.t.Context(), settles, adapters.Claim{Max: slots, Lease: time.Hour})
	expect.NoError(q.t, err, batch.First(reply.Errors))
	return reply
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
		held = q.finishAndClaim(held).Deliveries
	}
	for q.countsNow()[adapters.Finished] > 10*kept {
		held = q.finishAndClaim(held).Deliveries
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
		held = q.finishAndClaim(held).Deliveries
	}

	server.Kill()
	server.Restart()
	expect.Eventually(t, "a new connection", func() bool { return q.checkWithin(time.Minute) == nil })
	expect.Equal(t, "running", q.countsNow()[adapters.Running], slots)
	expect.Equal(t, "waiting", q.countsNow()[adapters.Waiting], 4000-40*slots)
}

func TestOutcomesGoApartOnlyWhileClaimsGetAllThatTheyAskFor(t *testing.T) {
	t.Parallel()
	const full = 50
	q := open(t, connect(t, newURL(testserver.Postgres(t))), "q")
	q.send(benchMessages(full*slots+10, "plain", false)...)

	var apart []bool
	var reply adapters.Reply
	for range full + 1 {
		reply = q.finishAndClaim(reply.Deliveries)
		apart = append(apart, reply.SettleApart)
	}
	expect.Equal(t, "after the first claim", apart[0], false)
	expect.Equal(t, "after the last full one", apart[full-1], true)
	expect.Equal(t, "after one that fell short", apart[full], false)
}

func TestVeryManyOverdueTasksCountAsWaiting(t *testing.T) {
	t.Parallel()
	const overdue = 12_000
	server := testserver.Postgres(t)
	for _, later := range []int{600, 24_000} {
		for _, profiles := range [][]string{{"default"}, {"default", "gpu"}} {
			q := open(t, connect(t, newURL(server)), "q")
			messages := benchMessages(overdue+later, "plain", false)
			for i := range messages {
				messages[i].Profile, messages[i].Delay = profiles[i*len(profiles)/overdue%len(profiles)], time.Hour
				if i < overdue {
					messages[i].Delay = time.Microsecond
				}
			}
			q.send(messages...)

			stats, err := q.Stats(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "pending", stats.Counts[adapters.Pending], int64(later))
			expect.Equal(t, "whether that is an estimate", stats.Estimated, false)
			for _, profile := range profiles {
				expect.Equal(t, "waiting", stats.Profiles[profile][adapters.Waiting], int64(overdue/len(profiles)))
			}
		}
	}
}

func TestABusyQueueDeliversLargeTasksAmongSmallOnesInOrder(t *testing.T) {
	t.Parallel()
	q := open(t, connect(t, newURL(testserver.Postgres(t))), "q")
	messages := benchMessages(100*slots, "plain", false)
	for i := 1500; i < len(messages); i += 333 {
		messages[i].Payload = bytes.Repeat([]byte("large"), i)
	}
	q.send(messages...)

	var held []*adapters.Delivery
	for wanted := range slices.Chunk(messages, slots) {
		held = q.finishAndClaim(held).Deliveries
		same := func(d *adapters.Delivery, m adapters.Message) bool {
			return d.ID == m.ID && bytes.Equal(d.Payload, m.Payload)
		}
		if !slices.EqualFunc(held, wanted, same) {
			t.Fatalf("the claim that should start at %s got other tasks, %d in all", wanted[0].ID, len(held))
		}
	}
}

func TestAPauseStopsABusyQueueAtItsNextClaim(t *testing.T) {
	t.Parallel()
	q := open(t, connect(t, newURL(testserver.Postgres(t))), "q")
	q.send(benchMessages(300*slots, "plain", false)...)
	var held []*adapters.Delivery
	for range 5 {
		for range 50 {
			held = q.finishAndClaim(held).Deliveries
		}
		expect.NoError(t, q.Pause(t.Context(), true))
		held = q.finishAndClaim(held).Deliveries
		expect.Equal(t, "tasks claimed during the pause", len(held), 0)
		expect.NoError(t, q.Pause(t.Context(), false))
	}
}
