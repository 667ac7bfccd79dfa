//go:build unix

package chaos

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
)

// survey waits for the queues to empty, stops the workers, and asks what became of
// every tree, and of every task whose success was not confirmed.
func (c *campaign) survey() {
	var addrs []string
	for _, s := range c.site.servers {
		addrs = append(addrs, s.Addr)
	}
	manager, err := queuemanager.New(c.site.config(addrs, c.slots), queuemanager.Options{Adapters: allAdapters()})
	expect.NoError(c.T, err)
	defer manager.Close()
	inspectors := map[string]adapters.Inspector{}
	for _, queue := range queues {
		backend, err := manager.Resolve(queue)
		expect.NoError(c.T, err)
		inspectors[queue] = adapters.Inspect(backend.Driver)
	}

	// A tree can pass from one queue to the other between their counts.
	for deadline, calm := time.Now().Add(testTimeout), 0; calm < 3 && time.Now().Before(deadline); calm++ {
		time.Sleep(300 * time.Millisecond)
		c.history.counts = c.count(inspectors)
		quiet := !c.follow()
		if quiet {
			c.lookUp(inspectors, func(name string) bool { return c.inDoubt(name) && c.isParent(name) })
		}
		if !quiet || !c.history.atRest() {
			calm = -1
		}
	}
	for _, m := range c.members {
		if m.role == worker {
			c.await(m.name+" to start", m.working)
			m.Signal(syscall.SIGTERM)
		}
	}
	c.dismiss(worker)
	c.lookUp(inspectors, func(name string) bool { return c.inDoubt(name) || c.isParent(name) })
}

func (c *campaign) inDoubt(name string) bool {
	return !slices.ContainsFunc(c.history.holds[name], func(h *hold) bool { return h.confirmed && h.ending == succeeded })
}

func (c *campaign) isParent(name string) bool { return len(c.history.workload.find(name).children) > 0 }

// working tells whether a worker has got as far as to handle signals.
func (m *member) working() bool { return strings.Contains(m.Log(), `"working"`) }

func (c *campaign) count(inspectors map[string]adapters.Inspector) adapters.Counts {
	ctx, cancel := context.WithTimeout(c.Context(), testTimeout)
	defer cancel()
	total := adapters.Counts{}
	for _, inspector := range inspectors {
		stats, err := inspector.Stats(ctx)
		expect.NoError(c.T, err)
		for status, n := range stats.Counts {
			total[status] += n
		}
	}
	return total
}

// lookUp asks the queues about those of the delivered tasks that are wanted.
func (c *campaign) lookUp(inspectors map[string]adapters.Inspector, wanted func(name string) bool) {
	ctx, cancel := context.WithTimeout(c.Context(), testTimeout)
	defer cancel()
	for name, id := range c.history.ids {
		if !wanted(name) {
			continue
		}
		record, err := inspectors[c.history.workload.find(name).queue].Find(ctx, id)
		if !errors.Is(err, adapters.ErrNotFound) { // a finished task may have been trimmed
			expect.NoError(c.T, err)
			c.history.records[name] = record
		}
	}
}
