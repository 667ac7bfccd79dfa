package sqs

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// The receives that a redrive policy must allow for slmq's own limits to come
// first: five lost leases and the receive that buries, and on a FIFO queue the
// default ten attempts besides.
const (
	receivesNeeded     = 6
	fifoReceivesNeeded = 16
)

func (d *driver) Check(ctx context.Context) (adapters.Report, error) {
	main, err := d.lookUpMain(ctx)
	if err != nil {
		return adapters.Report{}, err
	}
	if shared, ok := d.format.(adapters.Shared); ok && main.redrive.target != "" {
		return adapters.Report{}, adapters.Unsupported(
			"the redrive policy of %s would dead-letter the tasks that are left for %s: remove the policy, or give the Go jobs a queue of their own",
			d.name, shared.SharedWith())
	}
	dead, err := d.lookUpDead(ctx, main)
	if err != nil {
		return adapters.Report{}, err
	}

	report := adapters.Report{Location: main.url}
	needed := int64(receivesNeeded)
	if d.fifo {
		needed = fifoReceivesNeeded
	}
	if main.redrive.target != "" && main.redrive.receives < needed {
		report.Warnings = append(report.Warnings, fmt.Sprintf(
			"the redrive policy dead-letters a task after %d receives, before slmq's own limits and without its error: raise maxReceiveCount to %d or more",
			main.redrive.receives, needed))
	}
	for _, q := range []*queue{main, dead} {
		if q.retention < maxRetention {
			report.Warnings = append(report.Warnings, fmt.Sprintf(
				"SQS deletes the tasks in %s after %v: raise its MessageRetentionPeriod to 14 days", q.url, q.retention))
		}
	}
	return report, nil
}
