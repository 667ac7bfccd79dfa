//go:build unix

package chaos

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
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

const pollInterval = 10 * time.Millisecond

// plan is the size of a campaign, which goes on until it has had both its tasks
// and its faults.
type plan struct {
	seed               uint64
	tasks, faults      int
	rate               int // roots pushed in a second, at most
	producers, workers int
	slots              int  // of a worker, for each queue
	firstMixed         int  // see [workload]
	upgrades           bool // the last release pushes the roots before firstMixed, and is then upgraded
	buggy              bool
}

// campaign runs in one goroutine, which follows the journal and acts on it.
type campaign struct {
	*testing.T
	plan
	site    *site
	dir     string
	random  *rand.Rand // for the faults
	relay   *testapp.Relay
	journal *testapp.Journal[entry]
	history *history

	members  []*member
	retired  []*member
	launched int
	active   []*fault
	release  string // the program of the last release, until the upgrade

	orders, inbox *os.File // the ends of a pipe that all producers read
	nextRoot      int
	nextOrder     time.Time
}

// member is a process, with a proxy of its own in front of each server.
type member struct {
	*testapp.Process
	name    string
	role    role
	proxies map[string]*testserver.Proxy // by the server's address
	fault   *fault                       // the one that it suffers now
}

func runCampaign(t *testing.T, s *site, p plan) *history {
	c := &campaign{T: t, plan: p, site: s, dir: t.ArtifactDir(), nextRoot: 1}
	c.random = rand.New(rand.NewPCG(p.seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))
	c.history = newHistory(workload{Seed: p.seed, Rate: p.rate, features: s.features, FirstMixed: p.firstMixed})
	c.history.keepsDuplicates = s.keepsDuplicates
	c.relay = testapp.StartRelay(t, c.journalPath(), journalFile(c.dir))
	var err error
	c.journal, err = testapp.OpenJournal[entry](journalFile(c.dir))
	expect.NoError(t, err)
	defer c.journal.Close()
	if p.upgrades {
		c.release = releasedProgram(t)
	}
	c.launchAll()
	began := time.Now()
	c.storm()
	t.Logf("the faults took %v, and leave %d roots undelivered", time.Since(began).Round(time.Second), c.history.unclaimed)
	expect.NoError(t, c.orders.Close())
	c.await("the faults to end", func() bool { return len(c.active) == 0 })
	c.dismiss(producer)
	c.survey()
	if s.bank != "" {
		c.readBank(s.bank)
	}
	return c.history
}

// journalPath is where processes write. It is a pipe, which a full disk does not stop.
func (c *campaign) journalPath() string { return filepath.Join(c.dir, "pipe") }

func journalFile(dir string) string { return filepath.Join(dir, "journal") }

func (c *campaign) launchAll() {
	inbox, orders, err := os.Pipe()
	expect.NoError(c.T, err)
	c.Cleanup(func() { _ = inbox.Close() })
	c.inbox, c.orders = inbox, orders
	for _, r := range append(slices.Repeat([]role{worker}, c.workers), slices.Repeat([]role{producer}, c.producers)...) {
		c.launch(r)
	}
	if c.release == "" {
		for range operators {
			c.launch(operator)
		}
	}
}

func (c *campaign) launch(r role) {
	c.launched++
	m := &member{name: fmt.Sprint(r, "-", c.launched), role: r, proxies: map[string]*testserver.Proxy{}}
	var addrs []string
	for _, s := range c.site.servers {
		m.proxies[s.Addr] = testserver.NewProxy(c.T, s.Addr)
		addrs = append(addrs, m.proxies[s.Addr].Addr)
	}
	if c.site.isRedisGroup {
		testserver.HideRedisGroup(slices.Collect(maps.Values(m.proxies))...)
	}
	a := app{Name: m.name, Role: r, Workload: c.history.workload, Config: c.site.config(addrs, c.slots), Journal: c.journalPath(), Buggy: c.buggy}
	// With an equal share of the processors, a server would be too slow for so many clients to keep their leases.
	cmd, path := exec.Command("nice", cmp.Or(c.release, os.Args[0])), filepath.Join(c.dir, m.name)
	if c.release != "" {
		m.Process = testapp.StartCommand(c.T, cmd, path, releasedApp{a, c.seed}, c.inbox)
	} else {
		m.Process = testapp.StartCommand(c.T, cmd, path, a, c.inbox)
	}
	c.members = append(c.members, m)
}

func (c *campaign) replace(m *member) {
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	c.retired = append(c.retired, m)
	c.launch(m.role)
}

// storm keeps work flowing, and spreads the faults evenly over the deliveries. Those for the last
// release come on top.
func (c *campaign) storm() {
	if c.upgrades {
		c.strikeTheRelease()
		c.upgrade()
	}
	var round []plannedFault
	before := len(c.history.holds)
	for struck := 0; struck < c.faults; {
		if len(round) == 0 {
			round = c.planRound()
		}
		c.feedUntil(before + (struck+1)*(c.tasks-before)/(c.faults+1))
		c.keepTrying(round[0])
		if round[0].kind != deploy {
			struck++
		}
		round = round[1:]
	}
	c.feedUntil(c.tasks)
}

// feedUntil returns when so many tasks have been delivered.
func (c *campaign) feedUntil(tasks int) {
	c.await(fmt.Sprint("task ", tasks), func() bool {
		c.feed()
		return len(c.history.holds) >= tasks
	})
}

// keepTrying strikes with a planned fault until that meets work in flight.
func (c *campaign) keepTrying(planned plannedFault) {
	interval := pollInterval
	if planned.role != worker || planned.kind == killWrite {
		interval = time.Millisecond // a push, an action or a write is soon over
	}
	c.poll(interval, fmt.Sprintf("a moment for %+v", planned), func() bool {
		c.feed()
		f := c.strike(planned)
		return f != nil && f.metWork
	})
}

// feed orders the next push, unless producers or workers are far behind.
func (c *campaign) feed() {
	backlog := 4 * c.rate
	if time.Now().Before(c.nextOrder) || c.nextRoot-c.history.lastRoot > backlog || c.history.unclaimed > backlog && !c.buggy {
		return
	}
	count := 1 + c.nextRoot%(1+c.rate/10)
	if c.release != "" {
		count = min(count, c.firstOfBacklog()-c.nextRoot)
	}
	if count > 0 {
		c.order(count)
	}
}

func (c *campaign) order(count int) {
	expect.NoError(c.T, binary.Write(c.orders, binary.BigEndian, order{int32(c.nextRoot), int32(count)}))
	c.nextRoot += count
	c.nextOrder = time.Now().Add(time.Duration(count) * time.Second / time.Duration(c.rate))
}

func (c *campaign) follow() (news bool) {
	c.relay.Flush()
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
	c.poll(pollInterval, what, holds)
}

func (c *campaign) poll(interval time.Duration, what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(testTimeout); ; c.sleep(interval) {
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

// sleep notes by how much it wakes late, which tells an overloaded machine from a fault of the product.
func (c *campaign) sleep(d time.Duration) {
	due := time.Now().Add(d)
	time.Sleep(d)
	c.site.worstLag = max(c.site.worstLag, time.Since(due))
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
