package beanstalk

import (
	"context"
	"errors"
	"fmt"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// sendBytes bounds what one round trip of a push holds in memory.
const sendBytes = 512 << 10

type driver struct {
	adapters.Uninspectable

	pool   *pool
	name   queueName
	format adapters.Format // nil for the envelope
	ttr    time.Duration

	holders holders
	buried  buriedCache
}

func (d *driver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{
		Delays:     true,
		Priorities: true,
		Profiles:   true,
		Lists:      []adapters.Status{adapters.Failed},
		Actions:    []adapters.Action{adapters.Retry, adapters.Delete},
	}
}

func (d *driver) Check(ctx context.Context) (adapters.Report, error) {
	report := adapters.Report{Location: fmt.Sprintf("beanstalk://%s, tube %s", d.pool.address, d.name)}
	err := d.pool.with(ctx, func(c *conn) error {
		a := c.call(ctx, statsServer)
		if a.err != nil {
			return a.err
		}
		if a.stats.number("binlog-current-index") == 0 {
			report.Volatile = true
			report.Warnings = append(report.Warnings, "beanstalkd keeps no binlog, so a restart loses every task: start it with -b DIR")
		}
		if a.stats.text("draining") == "true" {
			report.Warnings = append(report.Warnings, "beanstalkd is draining, so it takes no pushes and attempts are not counted: restart it")
		}
		return nil
	})
	return report, err
}

func (d *driver) Send(ctx context.Context, messages []adapters.Message) []error {
	var errs []error
	err := d.pool.with(ctx, func(c *conn) error {
		errs = d.send(ctx, c, messages)
		if errors.Is(batch.First(errs), client.ErrDraining) {
			c.close() // the address may lead to another server by the next push
		}
		return nil
	})
	if err != nil {
		return batch.Fail(len(messages), err)
	}
	return errs
}

func (d *driver) send(ctx context.Context, c *conn, messages []adapters.Message) (errs []error) {
	size := 0
	for i := range messages {
		j, err := d.encode(c, messages[i])
		if c.failure != nil {
			err = c.unsent(c.failure)
		}
		if err != nil {
			errs = batch.Set(errs, len(messages), i, err)
			continue
		}
		c.ask(put(j.place, j.body, messages[i].Delay), func(a answer) {
			errs = batch.Set(errs, len(messages), i, c.explain(a.err))
		})
		if size += len(j.body); size >= sendBytes {
			_, size = c.flush(ctx), 0 // each put gets the failure
		}
	}
	_ = c.flush(ctx)
	return errs
}

func (d *driver) encode(c *conn, m adapters.Message) (j job, err error) {
	if m.Delay > maxDuration {
		return j, adapters.Unsupported("a delay of %v is too long for beanstalkd: use at most 68 years", m.Delay)
	}
	if j.place, err = d.placeFor(&m, d.ttr); err != nil {
		return j, err
	}
	// The server keeps these, so another framework's format needs no room for them.
	m.Delay = 0
	if d.format != nil {
		m.Priority, m.Profile = 0, adapters.DefaultProfile
	}
	j.body, err = d.writer(c, d.ttr).Push(m)
	return j, err
}
