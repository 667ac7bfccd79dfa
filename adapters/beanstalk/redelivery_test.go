package beanstalk_test

import (
	"math/rand/v2"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestDrainsWithTwoCommandsATask(t *testing.T) {
	q, other := start(t)
	const tasks, size = 1600, 16
	q.fill(tasks)
	for held := q.claim(size); len(held) > 0; {
		held = q.exchange(all(adapters.Done, held), adapters.Claim{Max: size})
	}
	expect.Equal(t, "deletes", other.count("cmd-delete"), tasks)
	expect.Equal(t, "tasks whose history was asked for", other.count("cmd-stats-job"), 2*size)
}

// Workers claim, settle and crash at random. Every delivery must carry the exact
// number of crashes that its task has been through.
func TestCountsEveryCrashAndNothingElse(t *testing.T) {
	producer, other := start(t)
	random := rand.New(rand.NewPCG(1, 2))
	profiles := []string{adapters.DefaultProfile, "gpu"}
	type worker struct {
		*queue
		held []*adapters.Delivery
	}
	hire := func() *worker { return &worker{queue: open(t, other.server.Addr, adapters.QueueSpec{Name: "mail"})} }
	workers, crashes, held, delivered := []*worker{hire(), hire(), hire()}, map[string]int{}, 0, 0

	for range 2500 {
		i := random.IntN(len(workers))
		switch w, roll := workers[i], random.IntN(100); {
		case roll < 45:
			m := message()
			m.Priority, m.Profile = random.Int32N(3), profiles[random.IntN(2)]
			expect.NoError(t, producer.send(m))
		case roll < 72:
			for _, d := range w.exchange(nil, adapters.Claim{Max: 1 + random.IntN(3), Profiles: profiles[random.IntN(2):]}) {
				expect.Equal(t, "lost leases", d.Tally.Lost, crashes[d.ID])
				w.held, held, delivered = append(w.held, d), held+1, delivered+1
			}
		case roll < 74:
			expect.NoError(t, w.broker.Close())
			for _, d := range w.held {
				crashes[d.ID]++
			}
			workers[i], held = hire(), held-len(w.held)
			expect.Eventually(t, "the server frees its tasks", func() bool { return other.count("current-jobs-reserved") == held })
		default:
			verb := adapters.Done
			if roll < 77 {
				verb = []adapters.Verb{adapters.Release, adapters.Leave}[roll%2]
			}
			w.exchange(all(verb, w.held), adapters.Claim{})
			w.held, held = nil, held-len(w.held)
		}
	}
	if asked := other.count("cmd-stats-job"); len(crashes) == 0 || asked > delivered*9/10 {
		t.Errorf("the run proves little: %d crashed tasks, and %d of %d histories asked for", len(crashes), asked, delivered)
	}
}
