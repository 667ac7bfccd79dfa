package adaptertest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	longLease  = 10 * time.Minute // never runs out in a test
	shortLease = 2 * time.Second
	never      = 10 * time.Minute // a delay that no test sits out
)

// queue is one connection to a queue, with calls that end the test on an error.
type queue struct {
	checker
	Harness
	url    string
	spec   adapters.QueueSpec
	lastID *atomic.Int64
	limits *adapters.Limits // of every claim
	fair   bool             // every claim is

	broker    adapters.Broker
	close     func() error
	driver    adapters.Driver
	inspector adapters.Inspector
	can       adapters.Capabilities
}

func open(t *testing.T, h Harness) *queue {
	t.Helper()
	q := &queue{checker: checker{t}, Harness: h, url: h.URL(t), lastID: newIDs()}
	q.spec = adapters.QueueSpec{Lease: longLease, History: adapters.History{Age: time.Hour, Count: 10_000}}
	return q.another(func(*adapters.QueueSpec) {})
}

// newIDs starts a test's ids apart from those of others, since a store finds the
// task of a tree in any of its queues.
func newIDs() *atomic.Int64 {
	last := new(atomic.Int64)
	last.Store(rand.Int64N(1e12))
	return last
}

// another returns a new queue at the same URL.
func (q *queue) another(edit func(*adapters.QueueSpec)) *queue {
	q.Helper()
	other := *q
	other.spec.Name = uniqueName() + q.Suffix
	edit(&other.spec)
	return other.rival()
}

func (q *queue) withShortLease() *queue {
	return q.another(func(spec *adapters.QueueSpec) { spec.Lease = shortLease })
}

// rival returns the same queue, as another process sees it.
func (q *queue) rival() *queue {
	q.Helper()
	return q.connect(q.url, adapters.ConnectOptions{})
}

func (q *queue) connect(url string, options adapters.ConnectOptions) *queue {
	q.Helper()
	c := *q
	var err error
	c.broker, err = q.Adapter.Connect(url, options)
	q.ok("Connect", err)
	c.close = sync.OnceValue(c.broker.Close)
	q.Cleanup(func() { q.ok("Close", c.close()) })
	c.driver, err = c.broker.Open(q.spec)
	q.ok("Open", err)
	c.inspector, c.can = adapters.Inspect(c.driver), c.driver.Capabilities()
	return &c
}

// message returns a new message. Like real IDs, its ID sorts after earlier ones.
func (q *queue) message(edits ...func(*adapters.Message)) adapters.Message {
	n := q.lastID.Add(1)
	m := adapters.Message{
		ID:      fmt.Sprintf("d0suite%013d", n),
		Job:     "job",
		Payload: fmt.Appendf(nil, `{"n":%d}`, n),
		Profile: adapters.DefaultProfile,
	}
	if q.can.Ordered {
		m.Group = m.ID // so that no task holds up another
	}
	for _, edit := range edits {
		edit(&m)
	}
	return m
}

func delayed(d time.Duration) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Delay = d }
}

func priority(p int32) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Priority = p }
}

func profile(name string) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Profile = name }
}

func lane(job, key string) func(*adapters.Message) {
	return func(m *adapters.Message) { m.Job, m.Key = job, key }
}

func (q *queue) send(messages ...adapters.Message) {
	q.Helper()
	q.each("Send", q.driver.Send(q.ctx(), messages))
}

// push sends one new message.
func (q *queue) push(edits ...func(*adapters.Message)) adapters.Message {
	q.Helper()
	m := q.message(edits...)
	q.send(m)
	return m
}

// fill sends n new messages as one batch, and returns their IDs.
func (q *queue) fill(n int, edits ...func(*adapters.Message)) (ids []string) {
	q.Helper()
	messages := make([]adapters.Message, n)
	for i := range messages {
		messages[i] = q.message(edits...)
		ids = append(ids, messages[i].ID)
	}
	q.send(messages...)
	return ids
}

func (q *queue) exchange(settles []adapters.Settle, claim adapters.Claim) adapters.Reply {
	q.Helper()
	claim.Lease, claim.Limits, claim.Fair = q.spec.Lease, q.limits, q.fair
	reply, err := q.driver.Exchange(q.ctx(), settles, claim)
	q.ok("Exchange", err)
	if len(reply.Deliveries) > claim.Max || reply.Errors != nil && len(reply.Errors) != len(settles) {
		q.Fatalf("%d settles and a claim of %d got %d errors and %d deliveries", len(settles), claim.Max, len(reply.Errors), len(reply.Deliveries))
	}
	return reply
}

func (q *queue) claim(claim adapters.Claim) []*adapters.Delivery {
	q.Helper()
	return q.exchange(nil, claim).Deliveries
}

// take claims until it has n deliveries.
func (q *queue) take(n int) (taken []*adapters.Delivery) {
	q.Helper()
	q.eventually(fmt.Sprintf("%d deliveries", n), func() bool {
		taken = append(taken, q.claim(adapters.Claim{Max: n - len(taken), Wait: time.Second})...)
		return len(taken) == n
	})
	return taken
}

// next takes one delivery, which must be of the given task.
func (q *queue) next(id string) *adapters.Delivery {
	q.Helper()
	d := q.take(1)[0]
	q.equal("the next task", d.ID, id)
	return d
}

// hold pushes a task on a queue where none waits, and takes it.
func (q *queue) hold(edits ...func(*adapters.Message)) *adapters.Delivery {
	q.Helper()
	return q.next(q.push(edits...).ID)
}

func (q *queue) nothingToClaim() {
	q.Helper()
	if got := q.claim(adapters.Claim{Max: 10}); len(got) > 0 {
		q.Fatalf("got %v, want nothing to claim", idsOf(got))
	}
}

// try returns the outcome of one settle.
func (q *queue) try(s adapters.Settle) error {
	q.Helper()
	if errs := q.exchange([]adapters.Settle{s}, adapters.Claim{}).Errors; errs != nil {
		return errs[0]
	}
	return nil
}

func (q *queue) settle(settles ...adapters.Settle) {
	q.Helper()
	q.ok("settle", q.exchange(settles, adapters.Claim{}).Errors...)
}

func renew(d *adapters.Delivery) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Renew}
}

func handBack(d *adapters.Delivery) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Release, Tally: d.Tally}
}

func done(d *adapters.Delivery) adapters.Settle { return attempt(d, adapters.Done, "") }

// attempt reports on a run that came to an end.
func attempt(d *adapters.Delivery, verb adapters.Verb, failure string) adapters.Settle {
	s := adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally, Error: failure}
	s.Tally.Attempts++
	return s
}

func idsOf(deliveries []*adapters.Delivery) (ids []string) {
	for _, d := range deliveries {
		ids = append(ids, d.ID)
	}
	return ids
}

func sorted(ids []string) []string { return slices.Sorted(slices.Values(ids)) }

// sameMessage compares a message with the one that was sent.
func (q *queue) sameMessage(got, want adapters.Message) {
	q.Helper()
	for _, m := range []*adapters.Message{&got, &want} {
		if len(m.Payload) == 0 {
			m.Payload = nil
		}
		if len(m.Metadata) == 0 {
			m.Metadata = nil
		}
	}
	want.Delay = 0
	q.equal("the message", got, want)
}

// sameTally compares tallies where they can be kept. An ordered queue cannot
// replace a message without losing its place, so it has only a count of receives.
func (q *queue) sameTally(got, want adapters.Tally) {
	q.Helper()
	if !q.can.Ordered {
		q.equal("the tally", got, want)
	}
}

// resolution is how far off a time that the broker reports may be.
func (q *queue) resolution() time.Duration {
	if q.Shortfalls.WholeSeconds {
		return time.Second
	}
	return clockSlack
}
