package beanstalk

import (
	"context"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
)

// pipelineDepth is how many commands a long task puts in one round trip.
const pipelineDepth = 256

func (d *driver) Stats(ctx context.Context) (adapters.Stats, error) {
	result := adapters.Stats{Counts: countsOf(nil), Profiles: map[string]adapters.Counts{}}
	err := d.pool.with(ctx, func(c *conn) error {
		d.eachTube(c, func(tube string, s stats) {
			profile, _ := d.name.profile(tube)
			result.Profiles[profile] = countsOf(s)
			for status, count := range result.Profiles[profile] {
				result.Counts[status] += count
			}
			if s.number("current-jobs-ready") > 0 {
				c.askWaited(tube, func(waited time.Duration) { result.Oldest = max(result.Oldest, waited) })
			}
		})
		return c.flush(ctx)
	})
	if err != nil {
		return adapters.Stats{}, err
	}
	return result, nil
}

func countsOf(tube stats) adapters.Counts {
	return adapters.Counts{
		adapters.Pending: tube.number("current-jobs-delayed"),
		adapters.Waiting: tube.number("current-jobs-ready"),
		adapters.Running: tube.number("current-jobs-reserved"),
		adapters.Failed:  tube.number("current-jobs-buried"),
	}
}

// eachTube asks for the stats of every tube that has tasks of the queue.
func (d *driver) eachTube(c *conn, then func(tube string, s stats)) {
	c.ask(listTubes, func(listed answer) {
		for _, tube := range d.name.among(listed.tubes) {
			c.ask(statsTube(tube), func(a answer) {
				if a.stats.jobs() > 0 {
					then(tube, a.stats)
				}
			})
		}
	})
}

// askWaited looks at the job that is next, since the server shows no other.
func (c *conn) askWaited(tube string, then func(time.Duration)) {
	c.ask(peekFirst(tube, (*client.Tube).PeekReady), func(first answer) {
		if first.err == nil {
			c.ask(statsJob(first.id), func(a answer) { then(a.stats.waited()) })
		}
	})
}

func (d *driver) Purge(ctx context.Context) error {
	return d.PurgeAndReport(ctx, func(adapters.Message) {})
}

// PurgeAndReport leaves the tasks that are running, which only their holders can delete.
// It takes no more than it first counted, so producers cannot keep it going.
func (d *driver) PurgeAndReport(ctx context.Context, deleted func(adapters.Message)) error {
	err := d.pool.alone(ctx, func(c *conn) error {
		report := func(j *job) {
			m, _ := d.decode(c, j)
			deleted(m)
		}
		d.eachTube(c, func(tube string, s stats) { c.emptyTube(tube, s, report) })
		return c.flush(ctx)
	})
	if err != nil {
		return err
	}
	return d.withIndex(ctx, func(c *conn) error {
		_, err := d.survey(ctx, c) // deletes the entries
		return err
	})
}

func (c *conn) emptyTube(tube string, s stats, deleted func(*job)) {
	ready, first := s.number("current-jobs-ready"), peekFirst(tube, (*client.Tube).PeekReady)
	if s.number("pause-time-left") > 0 {
		c.removeEach(first, ready, deleted) // a paused tube gives nothing to a reserve
	} else {
		next := reserve([]string{tube}, 0)
		for lane := range min(ready, pipelineDepth) {
			c.removeEach(next, (ready-lane+pipelineDepth-1)/pipelineDepth, deleted)
		}
	}
	c.removeEach(peekFirst(tube, (*client.Tube).PeekDelayed), s.number("current-jobs-delayed"), deleted)
	c.removeEach(peekFirst(tube, (*client.Tube).PeekBuried), s.number("current-jobs-buried"), deleted)
}

// removeEach deletes the job that next finds, up to count times.
func (c *conn) removeEach(next command, count int64, deleted func(*job)) {
	if count == 0 {
		return
	}
	c.ask(next, func(a answer) {
		if a.err == nil {
			c.ask(remove(a.id), func(removal answer) {
				if removal.err == nil {
					deleted(&job{id: a.id, body: a.body})
				}
			})
			c.removeEach(next, count-1, deleted)
		}
	})
}
