package beanstalk

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"sync/atomic"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
)

// strayReach is how far, in job numbers on either side of a tube's first buried
// job, a survey looks for those that another client buried.
const strayReach = 10_000

// buriedCache remembers the last survey, so that going through the pages of a list
// and acting on them does not read all entries each time. It only says where to
// look: a job is checked whenever it is used.
type buriedCache struct {
	last atomic.Pointer[[]indexEntry]
}

// buriedJob is a buried job that has just been seen.
type buriedJob struct {
	job
	entry uint64 // zero if it has none
	task  adapters.Task
	err   error // why the body cannot be decoded
}

// survey returns an index entry for each buried job, by job number. It deletes the entries
// of jobs that another client has kicked or deleted.
func (d *driver) survey(ctx context.Context, c *conn) ([]indexEntry, error) {
	written, err := d.readIndex(ctx, c)
	if err != nil {
		return nil, err
	}
	entries := map[uint64]indexEntry{}
	for chunk := range slices.Chunk(written, pipelineDepth) {
		for _, n := range chunk {
			c.ask(statsJob(n.job), func(status answer) {
				if status.stats.text("state") == "reserved" {
					return // its holder may be about to bury it
				}
				d.examine(c, n, status.stats, func(g *buriedJob) {
					stale := n
					if g != nil {
						stale, entries[n.job] = entries[n.job], n
					}
					if stale.id != 0 {
						c.ask(remove(stale.id), nil)
					}
				})
			})
		}
		if err := c.flush(ctx); err != nil {
			return nil, err
		}
	}
	if err := d.addStrays(ctx, c, entries); err != nil {
		return nil, err
	}
	sorted := slices.SortedFunc(maps.Values(entries), func(a, b indexEntry) int { return cmp.Compare(a.job, b.job) })
	d.buried.last.Store(&sorted)
	return sorted, nil
}

// addStrays makes up entries for buried jobs that have none, by trying numbers.
func (d *driver) addStrays(ctx context.Context, c *conn, entries map[uint64]indexEntry) error {
	var buried int
	var firsts []uint64
	d.eachTube(c, func(tube string, s stats) {
		buried += int(s.number("current-jobs-buried"))
		c.ask(peekFirst(tube, (*client.Tube).PeekBuried), func(a answer) {
			if a.err == nil {
				firsts = append(firsts, a.id)
			}
		})
	})
	try := func(id uint64) {
		if _, known := entries[id]; known {
			return
		}
		d.visit(c, indexEntry{job: id}, func(g *buriedJob) {
			if g != nil {
				entries[id] = indexEntry{job: id, sum: crc32.ChecksumIEEE(g.body), task: g.task.ID}
			}
		})
	}
	err := c.flush(ctx)
	for from := uint64(0); err == nil && len(entries) < buried && from < strayReach; from += pipelineDepth {
		for _, first := range firsts {
			for distance := from; distance < from+pipelineDepth; distance++ {
				try(first + distance)
				if 0 < distance && distance < first {
					try(first - distance)
				}
			}
		}
		err = c.flush(ctx)
	}
	return err
}

// visit looks at the job of an index entry. Then gets nil if it is not a buried job of
// this queue, or not the one that the entry is about.
func (d *driver) visit(c *conn, n indexEntry, then func(*buriedJob)) {
	c.ask(statsJob(n.job), func(status answer) { d.examine(c, n, status.stats, then) })
}

// examine is visit for a job whose stats are known.
func (d *driver) examine(c *conn, n indexEntry, s stats, then func(*buriedJob)) {
	if _, ours := d.name.profile(s.text("tube")); !ours || s.text("state") != "buried" {
		then(nil)
		return
	}
	c.ask(peek(n.job), func(a answer) {
		if a.err != nil || n.task != "" && n.sum != crc32.ChecksumIEEE(a.body) {
			then(nil)
			return
		}
		then(d.newBuriedJob(c, n, a.body, s))
	})
}

func (d *driver) newBuriedJob(c *conn, n indexEntry, body []byte, s stats) *buriedJob {
	g := &buriedJob{job: job{id: n.job, body: body}, entry: n.id, task: adapters.Task{Status: adapters.Failed}}
	m := &g.task.Message
	*m, g.err = d.decode(c, &g.job)
	d.locate(&g.job, m, s)
	switch {
	case n.id != 0:
		m.ID, m.Tally, m.Error = n.task, n.tally, n.error
	case g.err != nil:
		m.Error = g.err.Error()
	}
	return g
}
