package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// maxDrain is how long a purge deletes waiting tasks one by one, to report them.
const maxDrain = 5 * time.Minute

// purgeDelay is how long SQS may take over PurgeQueue.
const purgeDelay = time.Minute

func (d *driver) Purge(ctx context.Context) error { return d.PurgeAndReport(ctx, nil) }

// PurgeAndReport implements [adapters.DeletionReporter]. It cannot report delayed
// and running tasks, which only PurgeQueue reaches.
func (d *driver) PurgeAndReport(ctx context.Context, deleted func(adapters.Message)) error {
	main, err := d.lookUpMain(ctx)
	if err != nil {
		return err
	}
	var unreported error
	if deleted != nil {
		unreported = d.drainWaiting(ctx, main, deleted)
	}

	_, err = call(ctx, d, (*awssqs.Client).PurgeQueue, &awssqs.PurgeQueueInput{QueueUrl: &main.url})
	if _, again := errors.AsType[*types.PurgeQueueInProgress](err); again {
		return fmt.Errorf("SQS purges a queue once a minute at most, so try again then: %w", err)
	}
	if err != nil {
		return err
	}
	if err := d.drainBuried(ctx, deleted); err != nil {
		return fmt.Errorf("the queue is purged, but perhaps not all of its buried tasks: %w", err)
	}
	if unreported != nil {
		return fmt.Errorf("the queue is purged, but some offloaded payloads are left for a sweep: %w", unreported)
	}
	return nil
}

func (d *driver) drainWaiting(ctx context.Context, main *queue, deleted func(adapters.Message)) error {
	ctx, cancel := context.WithTimeout(ctx, maxDrain)
	defer cancel()
	s, err := d.openScan(ctx, main)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	return s.drain(ctx, func(*receipt) bool { return true }, deleted)
}

// drainBuried never calls PurgeQueue. Whatever its name, a dead-letter queue may
// hold the tasks of other queues, even of one that no longer leads there.
func (d *driver) drainBuried(ctx context.Context, deleted func(adapters.Message)) error {
	s, err := d.scanDead(ctx)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	o := ownership{d: d, dead: s.from}
	err = s.drain(ctx, func(r *receipt) bool { return o.owns(ctx, r) }, deleted)
	return cmp.Or(err, o.passedOver(), s.checkComplete())
}

// drain deletes the selected messages as it receives them. Deleted may be nil.
func (s *scan) drain(ctx context.Context, selects func(*receipt) bool, deleted func(adapters.Message)) error {
	for !s.ended {
		fresh, err := s.next(ctx)
		if err != nil {
			return err
		}
		selected := slices.DeleteFunc(fresh, func(r *receipt) bool { return !selects(r) })
		errs := make([]error, len(selected))
		s.remove(ctx, selected, errs)
		for i, r := range selected {
			if errs[i] == nil {
				s.d.report(r, deleted)
			}
		}
		if err := batch.First(errs); err != nil {
			return err
		}
	}
	return nil
}

// report passes a deleted message on, if anybody asked for it.
func (d *driver) report(r *receipt, deleted func(adapters.Message)) {
	if deleted != nil {
		m, _ := d.decode(r)
		deleted(m)
	}
}
