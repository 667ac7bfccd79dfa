package adaptertest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

func sharingTests() []test {
	tests := []test{
		{"CountsAJobUnderAllNamesAndOnAllQueues", countsAJobUnderAllNamesAndOnAllQueues},
		{"LeavesAnotherQueueItsTurn", leavesAnotherQueueItsTurn},
		{"KeepsQueuesTakingTurns", keepsQueuesTakingTurns},
	}
	for shape, limits := range shapes() {
		tests = append(tests, test{"LetsProfilesTakeTurns/" + shape, func(q *queue) { letsProfilesTakeTurns(q.under(limits(running(1)))) }})
	}
	for seed := range uint64(12) {
		tests = append(tests, test{fmt.Sprint("UsesAllRoomAndNoMore/", seed), func(q *queue) { usesAllRoomAndNoMore(q, seed) }})
	}
	return tests
}

// neighbour returns another queue, whose worker has the same limits.
func (q *queue) neighbour() *queue { return q.another(func(*adapters.QueueSpec) {}) }

func countsAJobUnderAllNamesAndOnAllQueues(q *queue) {
	limits := onJob(adapters.Rule{Limit: running(2)})
	limits.Jobs["old"] = limits.Jobs["job"]
	q = q.under(limits)
	other := q.neighbour()
	q.push()
	other.fill(3, lane("old", ""))
	held := q.exactly(1)
	other.exactly(1)
	q.finish(held...)
	other.exactly(1)
}

// busyWorker keeps a backlog, and takes up at once the room that it makes.
type busyWorker struct {
	*queue
	profile string
	held    []*adapters.Delivery
}

// step tells whether a task has started.
func (w *busyWorker) step() bool {
	w.Helper()
	claim := adapters.Claim{Max: 10}
	if w.can.Profiles {
		claim.Profiles = []string{w.profile}
	}
	w.fill(2, profile(w.profile))
	w.held = w.exchange(allDone(w.held), claim).Deliveries
	return len(w.held) > 0
}

// takeTurns waits until the one slot of a limit has changed hands some times.
func (q *queue) takeTurns(times int, workers ...*busyWorker) {
	q.Helper()
	q.eventually("the first start", workers[0].step)
	last := workers[0]
	q.eventually("the turns", func() bool {
		for _, w := range workers {
			if w.step() && w != last {
				last, times = w, times-1
			}
			if n := len(workers[0].held) + len(workers[1].held); n > 1 {
				q.Fatalf("%d tasks run at once", n)
			}
		}
		return times <= 0
	})
}

func leavesAnotherQueueItsTurn(q *queue) {
	q = q.under(onJob(adapters.Rule{Limit: running(1)}))
	busy, quiet := &busyWorker{queue: q, profile: adapters.DefaultProfile}, q.neighbour()
	q.eventually("the first start", busy.step)
	quiet.push()
	var turn []*adapters.Delivery
	q.eventually("the quiet queue's turn", func() bool {
		busy.step()
		turn = quiet.claim(adapters.Claim{Max: 10})
		return len(turn) > 0
	})
	q.equal("a start on the busy queue meanwhile", busy.step(), false)
	quiet.finish(turn...)
	q.exactly(1)
}

func keepsQueuesTakingTurns(q *queue) {
	q = q.under(onJob(adapters.Rule{Limit: running(1)}))
	q.takeTurns(3, &busyWorker{queue: q, profile: adapters.DefaultProfile}, &busyWorker{queue: q.neighbour(), profile: adapters.DefaultProfile})
}

func letsProfilesTakeTurns(q *queue) {
	q.needs(q.can.Profiles, "profiles")
	q.takeTurns(2, &busyWorker{queue: q, profile: "cpu"}, &busyWorker{queue: q.rival(), profile: "gpu"})
}

// randomRule returns any kind of rule on how many tasks run, or none.
func randomRule(random *rand.Rand) *adapters.Rule {
	if random.IntN(5) == 0 {
		return nil
	}
	rule := adapters.Rule{Limit: running(1 + random.IntN(4)), PerKey: random.IntN(2) == 0}
	if random.IntN(3) == 0 {
		rule.Keys = map[string]adapters.Limit{"a": running(random.IntN(3))}
	}
	return named(rule)
}

// hasRoom tells whether a task may start beside others, by the documented meaning of the limits.
func hasRoom(l *adapters.Limits, m adapters.Message, others []*adapters.Delivery) bool {
	for _, rule := range []*adapters.Rule{l.Queue, l.Jobs[m.Job]} {
		if rule == nil {
			continue
		}
		limit, apart := rule.Keys[m.Key]
		if !apart {
			limit = rule.Limit
		}
		n := 0
		for _, other := range others {
			_, otherApart := rule.Keys[other.Key]
			together := other.Key == m.Key || !rule.PerKey && !apart && !otherApart
			if together && (rule == l.Queue || other.Job == m.Job) {
				n++
			}
		}
		if limit.Running > 0 && n >= limit.Running {
			return false
		}
	}
	return true
}

func usesAllRoomAndNoMore(q *queue, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	limits := adapters.Limits{Queue: randomRule(random), Jobs: map[string]*adapters.Rule{}}
	for _, job := range []string{"x", "y"} {
		if rule := randomRule(random); rule != nil {
			limits.Jobs[job] = rule
		}
	}
	q = q.under(limits)
	var waiting []adapters.Message
	for range 30 {
		waiting = append(waiting, q.message(lane([]string{"x", "y", "z"}[random.IntN(3)], []string{"", "a", "b"}[random.IntN(3)])))
	}
	q.send(waiting...)

	var held []*adapters.Delivery
	for len(waiting) > 0 {
		random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		settles := allDone(held[len(held)/2:])
		held = held[:len(held)/2]
		q.eventually("the start of every task that has room", func() bool {
			for _, d := range q.exchange(settles, adapters.Claim{Max: 1 + random.IntN(20)}).Deliveries {
				at := slices.IndexFunc(waiting, func(m adapters.Message) bool { return m.ID == d.ID })
				if at < 0 || !hasRoom(q.limits, d.Message, held) {
					q.Fatalf("a task of %q starts beside %v, or for a second time", d.Lane(), byLane(held))
				}
				held, waiting = append(held, d), slices.Delete(waiting, at, at+1)
			}
			settles = nil
			return !slices.ContainsFunc(waiting, func(m adapters.Message) bool { return hasRoom(q.limits, m, held) })
		})
	}
}
