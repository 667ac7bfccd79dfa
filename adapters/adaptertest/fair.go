package adaptertest

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func fairTests() []test {
	return []test{
		{"LetsANewKeyPassABacklog", letsANewKeyPassABacklog},
		{"PausesAKey", pausesAKey},
	}
}

// fairly returns the queue as a worker with fair claims sees it.
func (q *queue) fairly() *queue {
	q.Helper()
	q.needs(q.can.Limits, "fair claims")
	worker := *q
	worker.fair = true
	return &worker
}

func key(name string) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Key = name }
}

func keysOf(deliveries []*adapters.Delivery) (keys []string) {
	for _, d := range deliveries {
		keys = append(keys, d.Key)
	}
	return keys
}

func (q *queue) pauseKey(d *adapters.Delivery, length time.Duration) {
	q.Helper()
	q.each("PauseKey", q.inspector.Change(q.ctx(), adapters.Change{Action: adapters.PauseKey, Delay: &length}, []string{d.Key}))
}

// A broker beside a store may need some claims to bring its tasks there, so this is lenient.
func letsANewKeyPassABacklog(q *queue) {
	q = q.fairly()
	q.fill(30, key("busy"))
	q.fill(30, key("also busy"))
	q.push(key("quiet"))
	var keys []string
	q.eventually("the quiet key's task", func() bool {
		running := q.claim(adapters.Claim{Max: 1})
		keys = append(keys, keysOf(running)...)
		q.finish(running...)
		return slices.Contains(keys, "quiet")
	})
	if len(keys) > 20 {
		q.Fatalf("the quiet key came after %v", keys)
	}
}

func pausesAKey(q *queue) {
	q = q.fairly()
	running := q.hold(key("paused"))
	q.pauseKey(running, never)
	q.pauseKey(running, time.Millisecond) // it shortens nothing
	q.settle(handBack(running))
	q.fill(2, key("paused"))
	other := q.only(q.push(key("other")).ID)

	start := time.Now()
	q.pauseKey(other, time.Second)
	q.settle(handBack(other))
	q.equal("the tally after a pause", q.only(other.ID).Tally, adapters.Tally{})
	q.notBefore("the task of a paused key", start.Add(time.Second))

	q.pauseKey(running, 0)
	q.equal("the keys once the pause is ended", keysOf(q.exactly(3)), []string{"paused", "paused", "paused"})
}
