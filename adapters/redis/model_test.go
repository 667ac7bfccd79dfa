package redis_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/testserver"
)

// model is a queue as a plain list, in which ids sort by age.
type model struct {
	*queue
	random  *rand.Rand
	waiting []adapters.Message
	held    []*adapters.Delivery
}

func pick[T any](m *model, options ...T) T { return options[m.random.IntN(len(options))] }

func (m *model) send() {
	m.waiting = append(m.waiting, m.push(1+m.random.IntN(12), func(_ int, msg *adapters.Message) {
		msg.Priority = pick[int32](m, -1<<31, 0, 0, 0, 1, 1<<31-1)
		msg.Profile, msg.Key = pick(m, "cpu", "cpu", "gpu"), pick(m, "", "", "a", "b", "c")
	})...)
}

func (m *model) claim() {
	claim := adapters.Claim{Max: 1 + m.random.IntN(8), Profiles: pick(m, nil, nil, []string{"gpu"}, []string{"cpu", "gpu", "none"}), Quota: map[string]int{}}
	for range m.random.IntN(4) {
		claim.Quota["send-email"+pick(m, "", "\na", "\nb")] = m.random.IntN(3)
	}

	slices.SortFunc(m.waiting, func(a, b adapters.Message) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
	})
	var want, got []string
	left := maps.Clone(claim.Quota)
	m.waiting = slices.DeleteFunc(m.waiting, func(msg adapters.Message) bool {
		quota, limited := left[msg.Lane()]
		if len(want) == claim.Max || limited && quota == 0 || claim.Profiles != nil && !slices.Contains(claim.Profiles, msg.Profile) {
			return false
		}
		if limited {
			left[msg.Lane()]--
		}
		want = append(want, msg.ID)
		return true
	})
	for _, d := range m.exchange(nil, claim) {
		got, m.held = append(got, d.ID), append(m.held, d)
	}
	equal(m.t, fmt.Sprintf("claim %+v", claim), fmt.Sprint(got), fmt.Sprint(want))
}

func (m *model) settleAll() {
	settles := settle(adapters.Done, m.held)
	for i := range settles {
		if settles[i].Verb = pick(m, adapters.Done, adapters.Bury, adapters.Release, adapters.Leave); settles[i].Verb == adapters.Release || settles[i].Verb == adapters.Leave {
			m.waiting = append(m.waiting, m.held[i].Message)
		}
	}
	m.exchange(settles, adapters.Claim{})
	m.held = nil
}

func (m *model) change() {
	if len(m.waiting) == 0 {
		return
	}
	i := m.random.IntN(len(m.waiting))
	msg := &m.waiting[i]
	msg.Priority, msg.Profile = pick[int32](m, -1, 0, 1), pick(m, "cpu", "gpu")
	change := adapters.Change{Action: pick(m, adapters.Edit, adapters.Cancel, adapters.Delete), Priority: &msg.Priority, Profile: &msg.Profile}
	must(m.t, batch.First(m.Change(m.t.Context(), change, []string{msg.ID})))
	if change.Action != adapters.Edit {
		m.waiting = slices.Delete(m.waiting, i, i+1)
	}
}

func TestClaimsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	broker := connect(t, redis.Adapter{}, "redis://"+testserver.Redis(t).Addr)
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{queue: openOn(t, broker, t.Name(), 5), random: rand.New(rand.NewPCG(seed, 0))}
			for range 150 {
				pick(m, m.send, m.claim, m.claim, m.settleAll, m.change)()
				counts := m.counts()
				equal(t, "waiting", counts[adapters.Waiting], int64(len(m.waiting)))
				equal(t, "running", counts[adapters.Running], int64(len(m.held)))
			}
		})
	}
}
