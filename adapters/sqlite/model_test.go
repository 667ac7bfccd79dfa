package sqlite_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/batch"
)

// model is a queue as a plain list, against which the indexes, the heads of the
// lanes and the counts are checked.
type model struct {
	queue
	*rand.Rand
	now   time.Time
	tasks []*modelTask // in the order of their push
}

type modelTask struct {
	adapters.Message
	due    time.Time
	holder *adapters.Delivery
	ended  adapters.Status
}

func (m *model) status(t *modelTask) adapters.Status {
	switch {
	case t.ended != "":
		return t.ended
	case t.holder != nil:
		return adapters.Running
	case t.due.After(m.now):
		return adapters.Pending
	}
	return adapters.Waiting
}

func (m *model) having(status adapters.Status) []*modelTask {
	return slices.DeleteFunc(slices.Clone(m.tasks), func(t *modelTask) bool { return m.status(t) != status })
}

func (m *model) pick(values ...string) string { return values[m.IntN(len(values))] }
func (m *model) delay() time.Duration         { return time.Duration(max(m.IntN(9)-5, 0)) * time.Second }

func (m *model) push() {
	ms := messages(1 + m.IntN(20))
	like := ms[0]
	for i := range ms {
		if m.IntN(3) == 0 {
			like.Key, like.Profile = m.pick("", "a", "b", "c"), m.pick(adapters.DefaultProfile, "gpu")
			like.Priority, like.Delay = m.Int32N(3)-1, m.delay()
		}
		like.ID = ms[i].ID
		ms[i] = like
		m.tasks = append(m.tasks, &modelTask{Message: like, due: m.now.Add(like.Delay)})
	}
	repeat := m.tasks[m.IntN(len(m.tasks))].Message
	at := m.IntN(len(ms) + 1)
	if slices.ContainsFunc(ms, func(m adapters.Message) bool { return m.ID == repeat.ID }) {
		at = len(ms)
	}
	m.send(slices.Insert(ms, at, repeat)...)
}

func (m *model) settles() (settles []adapters.Settle) {
	for _, t := range m.having(adapters.Running) {
		s := adapters.Settle{Delivery: t.holder, Verb: adapters.Verb(m.IntN(4))}
		switch s.Verb {
		case adapters.Done:
			t.holder, t.ended = nil, adapters.Finished
		case adapters.Bury:
			t.holder, t.ended = nil, adapters.Failed
		case adapters.Release:
			if t.holder, s.Delay = nil, m.delay(); s.Delay > 0 {
				t.due = m.now.Add(s.Delay)
			}
		}
		settles = append(settles, s)
	}
	return settles
}

func (m *model) work() {
	claim := adapters.Claim{Max: m.IntN(15), Lease: time.Hour, Quota: map[string]int{"job\n" + m.pick("a", "b"): m.IntN(3)}}
	if m.IntN(3) == 0 {
		claim.Profiles = []string{"gpu"}
	}
	reply, err := m.Exchange(m.t.Context(), m.settles(), claim)
	must(m.t, cmp.Or(err, batch.First(reply.Errors)))

	inLine := m.having(adapters.Waiting)
	slices.SortStableFunc(inLine, func(a, b *modelTask) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.due.Compare(b.due)) })
	got, quota := reply.Deliveries, maps.Clone(claim.Quota)
	for _, t := range inLine {
		left, limited := quota[t.Lane()]
		if claim.Max == 0 || limited && left == 0 || claim.Profiles != nil && t.Profile != "gpu" {
			continue
		}
		if len(got) == 0 || got[0].ID != t.ID {
			m.t.Fatalf("task %+v is next in line, but was not delivered next", t.Message)
		}
		if t.holder, got, claim.Max = got[0], got[1:], claim.Max-1; limited {
			quota[t.Lane()]--
		}
	}
	if len(got) > 0 {
		m.t.Fatalf("%d deliveries too many", len(got))
	}
}

func (m *model) mend() {
	inLine := m.having(adapters.Waiting)
	if len(inLine) == 0 {
		return
	}
	switch t := inLine[m.IntN(len(inLine))]; m.IntN(3) {
	case 0:
		m.change(adapters.Change{Action: adapters.Delete}, t.ID)
		m.tasks = slices.DeleteFunc(m.tasks, func(other *modelTask) bool { return other == t })
	case 1:
		m.change(adapters.Change{Action: adapters.Cancel}, t.ID)
		t.ended = adapters.Failed
	default:
		t.Priority, t.Profile = m.Int32N(5)-2, m.pick(adapters.DefaultProfile, "gpu")
		m.change(adapters.Change{Action: adapters.Edit, Priority: &t.Priority, Profile: &t.Profile}, t.ID)
	}
}

func (m *model) check() {
	stats := m.stats()
	for _, status := range m.Capabilities().Lists {
		var want []string
		for _, t := range m.having(status) {
			want = append(want, t.ID)
		}
		if got := m.listAll(adapters.Query{Status: status, Limit: 40}); !slices.Equal(got, want) || stats.Counts[status] != int64(len(want)) {
			m.t.Fatalf("%s: counted %d and listed %v, want %v", status, stats.Counts[status], got, want)
		}
	}
	var oldest time.Duration
	for _, t := range m.having(adapters.Waiting) {
		oldest = max(oldest, m.now.Sub(t.due))
	}
	if stats.Oldest != oldest {
		m.t.Fatalf("the oldest task has waited %v, want %v", stats.Oldest, oldest)
	}
}

func TestQueueBehavesLikeAPlainList(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0)}
			m.queue = open(t, connect(t, sqlite.Adapter{Clock: func() time.Time { return m.now }}, newPath(t)), "q")
			steps := []func(){m.push, m.work, m.work, m.work, m.mend, m.check, func() { m.now = m.now.Add(time.Second) }}
			for range 200 {
				steps[m.IntN(len(steps))]()
			}
			m.check()
		})
	}
}
