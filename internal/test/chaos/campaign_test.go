//go:build unix

package chaos

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// testTimeout bounds each wait for what must happen. A task that has lost four
// leases may be put off for nine more.
const testTimeout = 3 * time.Minute

// plan is the size of a campaign, which goes on until it has had both its tasks
// and its faults.
type plan struct {
	seed               uint64
	tasks, faults      int
	rate               int // roots pushed in a second, at most
	producers, workers int
	slots              int // of a worker, for each queue
	firstMixed         int // see [workload]
	buggy              bool
}

// campaign runs in one goroutine, which follows the journal and acts on it.
type campaign struct {
	*testing.T
	plan
	site    *site
	dir     string
	random  *rand.Rand // for the faults
	journal *testapp.Journal[entry]
	history *history

	members  []*member
	retired  []*member
	launched int
	active   []*fault

	orders, inbox *os.File // the ends of a pipe that all producers read
	nextRoot      int
	nextOrder     time.Time
}

// member is a process, with a proxy of its own in front of each server.
type member struct {
	*testapp.Process
	name    string
	role    role
	proxies []*testserver.Proxy
	fault   *fault // the one that it suffers now
}

func runCampaign(t *testing.T, s *site, p plan) *history {
	c := &campaign{T: t, plan: p, site: s, dir: t.ArtifactDir(), random: rand.New(rand.NewPCG(p.seed, 0)), nextRoot: 1}
	c.history = newHistory(workload{Seed: p.seed, features: s.features, FirstMixed: p.firstMixed})
	_, store := s.urls(make([]string, len(s.servers)))
	c.history.keepsRepeats = store != ""
	var err error
	c.journal, err = testapp.OpenJournal[entry](c.journalPath())
	expect.NoError(t, err)
	defer c.journal.Close()
	c.inbox, c.orders, err = os.Pipe()
	expect.NoError(t, err)
	defer c.inbox.Close()

	for _, r := range append(slices.Repeat([]role{worker}, p.workers), slices.Repeat([]role{producer}, p.producers)...) {
		c.launch(r)
	}
	c.launch(operator)
	c.storm()
	expect.NoError(t, c.orders.Close())
	c.await("the faults to end", func() bool { return len(c.active) == 0 })
	c.dismiss(producer)
	c.survey()
	if s.bank != "" {
		c.readBank(s.bank)
	}
	return c.history
}

func (c *campaign) journalPath() string { return filepath.Join(c.dir, "journal") }

func (c *campaign) launch(r role) {
	c.launched++
	m := &member{name: fmt.Sprint(r, "-", c.launched), role: r}
	var addrs []string
	for _, s := range c.site.servers {
		proxy := testserver.NewProxy(c.T, s.Addr)
		m.proxies, addrs = append(m.proxies, proxy), append(addrs, proxy.Addr)
	}
	a := app{Name: m.name, Role: r, Workload: c.history.workload, Config: c.site.config(addrs, c.slots), Journal: c.journalPath(), Buggy: c.buggy}
	m.Process = testapp.Start(c.T, filepath.Join(c.dir, m.name), a, c.inbox)
	c.members = append(c.members, m)
}

func (c *campaign) replace(m *member) {
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	c.retired = append(c.retired, m)
	c.launch(m.role)
}

// storm keeps work flowing, and spreads the faults evenly over the deliveries.
func (c *campaign) storm() {
	var deck []card
	for struck := 0; struck < c.faults; {
		if len(deck) == 0 {
			deck = c.deal()
		}
		var f *fault
		c.await(fmt.Sprintf("a moment for fault %d, %+v", struck+1, deck[0]), func() bool {
			if c.feed(); len(c.history.holds) >= (struck+1)*c.tasks/(c.faults+1) {
				f = c.strike(deck[0])
			}
			return f != nil
		})
		c.active, c.history.faults = append(c.active, f), append(c.history.faults, f)
		if !f.metWork {
			continue // the card is played again
		}
		if deck = deck[1:]; f.kind != deploy {
			struck++
		}
	}
	c.await("the last tasks", func() bool {
		c.feed()
		return len(c.history.holds) >= c.tasks
	})
}

// feed orders the next push, unless producers or workers are far behind.
func (c *campaign) feed() {
	backlog := 4 * c.rate
	if time.Now().Before(c.nextOrder) || c.nextRoot-c.history.lastRoot > backlog || c.history.unclaimed > backlog && !c.buggy {
		return
	}
	count := 1 + c.nextRoot%(1+c.rate/10)
	expect.NoError(c.T, binary.Write(c.orders, binary.BigEndian, order{int32(c.nextRoot), int32(count)}))
	c.nextRoot += count
	c.nextOrder = time.Now().Add(time.Duration(count) * time.Second / time.Duration(c.rate))
}

func (c *campaign) follow() (news bool) {
	entries, err := c.journal.Read()
	expect.NoError(c.T, err)
	for _, e := range entries {
		c.history.add(e)
	}
	return len(entries) > 0
}

// await follows the journal and ends the faults that are due, until the condition holds.
func (c *campaign) await(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(testTimeout); ; time.Sleep(2 * time.Millisecond) {
		c.heal()
		for _, m := range c.members {
			if m.Exited() && m.Status() != 0 {
				c.Fatalf("%s exited with status %d:\n%s", m.name, m.Status(), m.Tail())
			}
		}
		if c.follow(); holds() {
			return
		}
		if time.Now().After(deadline) {
			c.Fatalf("waited %v for %s", testTimeout, what)
		}
	}
}

func (c *campaign) heal() {
	c.active = slices.DeleteFunc(c.active, func(f *fault) bool {
		if now() < f.began.add(f.length) {
			return false
		}
		f.heal()
		f.ended = now()
		for _, m := range c.members {
			if m.fault == f {
				m.fault = nil
			}
		}
		return true
	})
}

// dismiss waits for the processes of a role to end, as those that were not killed
// must do cleanly.
func (c *campaign) dismiss(r role) {
	for _, m := range slices.Concat(c.members, c.retired) {
		if m.role != r {
			continue
		}
		c.await(m.name+" to exit", m.Exited)
		if killed := m.fault != nil && m.fault.kind != deploy; m.Status() > 0 || m.Status() < 0 && !killed {
			c.Errorf("%s exited with status %d:\n%s", m.name, m.Status(), m.Tail())
		}
	}
}
