package sqs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/slmq/go-slmq/adapters"
)

const (
	maxScan   = 10_000
	scanLease = time.Minute
	scanWidth = 16

	// Only a long poll asks all of SQS's servers, so only its silence ends a scan.
	scanWait = time.Second

	restoreTimeout = 10 * time.Second
)

var errScanTooLong = adapters.Unsupported("SQS shows buried tasks only by receiving them, and the dead-letter queue holds over %d: retry or delete some, or redrive them in the AWS console", maxScan)

// scan is a look at the buried tasks. SQS cannot peek, so a scan receives them,
// which hides them until it closes.
type scan struct {
	d    *driver
	dead *queue
	held map[string]*receipt // by message ID, and without their bodies
}

// openScan returns a scan of nothing if there is no dead-letter queue.
func (d *driver) openScan(ctx context.Context) (*scan, error) {
	if _, err := d.mainQueue(ctx); err != nil {
		return nil, err
	}
	dead, err := d.deadQueue(ctx)
	if err != nil && !errors.Is(err, adapters.ErrNotFound) {
		return nil, err
	}
	select {
	case d.scanning <- struct{}{}:
		return &scan{d: d, dead: dead, held: map[string]*receipt{}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// each visits the queue's buried tasks, for as long as visit returns true.
func (s *scan) each(ctx context.Context, visit func(*receipt) bool) error {
	for width, more := 1, s.dead != nil; more; width = min(2*width, scanWidth) {
		if len(s.held) > maxScan {
			return errScanTooLong
		}
		batches, err := s.d.receive(ctx, s.dead, slices.Repeat([]int{maxBatch}, width), scanLease, scanWait)
		if err != nil {
			return err
		}
		fresh := s.hold(slices.Concat(batches...))
		more = len(fresh) > 0
		for _, r := range fresh {
			more = more && (!s.d.buriedHere(r) || visit(r))
		}
		if len(fresh) < width*maxBatch {
			width = 1 // the end is near
		}
	}
	return nil
}

// hold returns the messages that are new to the scan.
func (s *scan) hold(receipts []*receipt) (fresh []*receipt) {
	for _, r := range receipts {
		id := aws.ToString(r.MessageId)
		if s.held[id] == nil {
			fresh = append(fresh, r)
			s.held[id] = &receipt{}
		}
		s.held[id].ReceiptHandle = r.ReceiptHandle
	}
	return fresh
}

// remove deletes the messages with these IDs, save those whose error is set already.
func (s *scan) remove(ctx context.Context, ids []string, errs []error) {
	var jobs []job[deleteEntry]
	for i, id := range ids {
		if errs[i] == nil {
			jobs = append(jobs, s.held[id].deleting(&errs[i]))
		}
	}
	s.d.deleteAll(ctx, s.dead, jobs)
	for i, id := range ids {
		if errs[i] == nil {
			delete(s.held, id)
		}
	}
}

// close shows the messages again, even if the context has ended. One that it
// cannot show reappears when its lease runs out.
func (s *scan) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	jobs := make([]job[visibilityEntry], 0, len(s.held))
	for _, r := range s.held {
		jobs = append(jobs, r.hiding(0, new(error)))
	}
	s.d.hideAll(ctx, s.dead, jobs)
	<-s.d.scanning
}
