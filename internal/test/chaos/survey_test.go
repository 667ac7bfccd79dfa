//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
)

// tidyTimeout is how long workers get to clear away what is no longer needed, such as the lanes of a limit.
const tidyTimeout = 30 * time.Second

// surveyor looks at the queues as an operator would, but not through proxies.
type surveyor struct {
	*campaign
	manager *queuemanager.Manager
	queues  map[string]*inspect.Queue
}

// survey waits for the queues to come to rest, and notes what they hold. It then deletes all that, to see what remains.
func (c *campaign) survey() {
	c.stop(operator)
	config := c.site.config(c.site.addrs(), c.slots)
	a := app{Role: operator, Workload: c.history.workload, Config: config, Journal: c.journalPath(), Buggy: c.buggy}
	manager, err := a.newManager(zap.NewNop())
	expect.NoError(c.T, err)
	defer manager.Close()
	s := surveyor{c, manager, map[string]*inspect.Queue{}}
	for _, queue := range queues {
		s.queues[queue], err = inspect.New(manager).Queue(queue)
		expect.NoError(c.T, err)
	}

	s.endSchedules()
	s.awaitRest()
	s.findGhosts()
	c.history.blobs = s.listBlobs()
	s.deleteAll()
	c.history.blobsLeft = s.listBlobs()
	for deadline := time.Now().Add(tidyTimeout); ; time.Sleep(time.Second) {
		c.history.dataLeft = append(c.readLeftovers(config), s.countsLeft()...)
		if c.history.dataLeft == nil || c.buggy && c.history.workload.isMixed() || time.Now().After(deadline) {
			break
		}
	}
	c.stop(worker)
}

// stop ends the processes of a role gracefully.
func (c *campaign) stop(r role) {
	for _, m := range c.members {
		if m.role == r {
			c.await(m.name+" to start", m.working)
			m.Signal(syscall.SIGTERM)
		}
	}
	c.dismiss(r)
}

// working tells whether a process has got as far as to handle signals.
func (m *member) working() bool { return strings.Contains(m.Log(), `"working"`) }

// endSchedules pauses each schedule once it has shown that it still ticks.
func (s surveyor) endSchedules() {
	if !s.history.workload.hasSchedules() {
		return
	}
	scheduler, err := s.manager.Schedules()
	expect.NoError(s.T, err)
	since := now()
	for _, name := range allSchedules {
		s.await("a tick of schedule "+name, func() bool { return s.history.lastTicks[name] > since })
		expect.NoError(s.T, scheduler.Pause(s.Context(), name))
	}
}

// awaitRest lists the queues at a time when their counts do not change. A tree can pass from one queue to the other
// between two counts, so it takes several. It waits for as long as tasks succeed: those that have lost many leases run one at a time.
func (s surveyor) awaitRest() {
	h := s.history
	for began, calm := now(), 0; ; {
		if calm++; !s.isCalm() {
			calm = 0
		}
		progress := began
		if n := len(h.successes); n > 0 {
			progress = max(progress, h.successes[n-1])
		}
		isLate := now() > min(progress.add(testTimeout), began.add(5*testTimeout))
		if calm < 3 && !isLate {
			continue
		}
		calm = 0
		h.listed = map[string][]adapters.Task{}
		for _, queue := range queues {
			h.listed[queue] = s.list(queue)
		}
		if isLate || s.isCalm() {
			break
		}
	}
	for _, listed := range h.listed {
		for i, task := range listed {
			name := nameOf(task.Metadata)
			h.see(name, task.ID)
			if h.records[name] == nil || task.Status == adapters.Finished {
				h.records[name] = &listed[i] // a second copy may be buried beside one that has succeeded
			}
		}
	}
}

// isCalm tells whether the queues are idle, and as they were at the last call.
func (s surveyor) isCalm() bool {
	time.Sleep(300 * time.Millisecond)
	before, calm := s.history.stats, true
	s.history.stats = map[string]adapters.Stats{}
	for name, q := range s.queues {
		stats, err := q.Stats(s.Context())
		expect.NoError(s.T, err)
		s.history.stats[name] = stats.Stats
		calm = calm && isIdle(stats.Stats) && maps.Equal(stats.Counts, before[name].Counts)
	}
	return !s.follow() && calm
}

// list returns all that a queue counts. Beside beanstalkd or SQS, only failed tasks can be listed through the queue.
func (s surveyor) list(queue string) (all []adapters.Task) {
	q, filter := s.queues[queue], inspect.Filter{}
	if !q.Offers().Lists("") {
		filter.Status = adapters.Failed
	}
	for task, err := range q.All(s.Context(), filter, inspect.Oldest) {
		expect.NoError(s.T, err)
		all = append(all, task)
	}
	backend, err := s.manager.Resolve(queue)
	expect.NoError(s.T, err)
	if filter.Status == "" || backend.Store == nil {
		return all
	}
	for _, table := range []string{queue, mirror.OutboxPrefix + queue} {
		rows := tasks.Open(backend.Store, adapters.QueueSpec{Name: table})
		for query := (adapters.Query{Limit: adapters.MaxPage}); ; {
			ctx, cancel := context.WithTimeout(s.Context(), testTimeout)
			page, err := rows.List(ctx, query)
			cancel()
			expect.NoError(s.T, err)
			all = append(all, slices.DeleteFunc(page.Tasks, func(t adapters.Task) bool { return t.Status == adapters.Failed })...)
			if query.Cursor = page.Next; page.Next == "" {
				break
			}
		}
	}
	return all
}

// findGhosts asks for the tasks that are in no list, if their success was not confirmed; and for a sample of the others.
func (s surveyor) findGhosts() {
	h := s.history
	if !h.workload.Store {
		return
	}
	for name, id := range h.ids {
		hasSucceeded := slices.ContainsFunc(h.holds[name], func(held *hold) bool { return held.confirmed && held.ending == succeeded })
		if id == "" || hasSucceeded && rootOf(name)%50 != 1 || h.records[name] != nil {
			continue
		}
		t := h.workload.find(name)
		if h.keepsDuplicates && (!h.isMessage(t) || !h.workload.FIFO && name != rootName(name)) {
			continue // it has no record but its row, and the broker would search all its buried tasks for it
		}
		task, err := s.queues[t.queue].TaskAlone(s.Context(), id)
		if errors.Is(err, adapters.ErrNotFound) {
			continue
		}
		expect.NoError(s.T, err)
		isReplaced := nameOf(task.Metadata) != name // by a debounced push
		if task.Status != adapters.Finished && !isReplaced {
			h.ghosts = append(h.ghosts, task)
		}
	}
}

// deleteAll deletes the tasks that have no parent, which must take all others along.
func (s surveyor) deleteAll() {
	for queue, listed := range s.history.listed {
		var ids []string
		for _, task := range listed {
			if task.Parent == "" {
				ids = append(ids, task.ID)
			}
		}
		errs := s.queues[queue].Change(s.Context(), adapters.Change{Action: adapters.Delete}, ids...)
		for i := range ids {
			if err := batch.At(errs, i); !errors.Is(err, adapters.ErrNotFound) { // the history may have dropped it by now
				expect.NoError(s.T, err)
			}
		}
	}
}

// countsLeft describes the counts that are not zero.
func (s surveyor) countsLeft() (left []string) {
	for name, q := range s.queues {
		stats, err := q.Stats(s.Context())
		expect.NoError(s.T, err)
		for status, n := range stats.Counts {
			if n != 0 {
				left = append(left, fmt.Sprintf("a count of %d %s tasks in queue %s", n, status, name))
			}
		}
	}
	return left
}

func (s surveyor) listBlobs() (names []string) {
	files, err := os.ReadDir(blobDir(s.dir))
	if !errors.Is(err, fs.ErrNotExist) {
		expect.NoError(s.T, err)
	}
	for _, file := range files {
		if blobname.Valid(file.Name()) {
			names = append(names, file.Name())
		}
	}
	return names
}
