package sqs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/slmq/go-slmq/adapters"
)

var errNotBuried = fmt.Errorf("%w among the buried tasks, which are all that SQS can show", adapters.ErrNotFound)

// finder looks up buried tasks by their IDs, in what a scan has received.
type finder struct {
	*scan
	byTask map[string][]*receipt // a task has several if a push or a retry was repeated
	bytes  int                   // of the bodies in byTask

	// read receives more messages, and adds those that may be asked for.
	read func(context.Context) error
}

// withFinder calls use with the finder of the session that the call belongs to,
// or else with a new one that keeps only the tasks with these IDs.
func (d *driver) withFinder(ctx context.Context, ids []string, use func(*finder)) error {
	if p := d.passOf(ctx); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.renew(ctx)
		use(&p.finder)
		return nil
	}

	s, err := d.scanDead(ctx)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	wanted := map[string]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	f := &finder{scan: s, byTask: map[string][]*receipt{}}
	f.read = func(ctx context.Context) error {
		if len(s.held) > maxScan {
			return errScanTooLong
		}
		fresh, err := s.next(ctx)
		for _, r := range fresh {
			task, _ := d.buriedTask(r)
			if wanted[task.ID] {
				f.add(task.ID, r)
			}
		}
		return err
	}
	use(f)
	return nil
}

func (f *finder) add(id string, r *receipt) {
	f.byTask[id] = append(f.byTask[id], r)
	f.bytes += len(aws.ToString(r.Body))
}

// drop forgets a message that has been deleted.
func (f *finder) drop(id string, r *receipt) {
	f.byTask[id] = slices.DeleteFunc(f.byTask[id], func(kept *receipt) bool { return kept == r })
	if len(f.byTask[id]) == 0 {
		delete(f.byTask, id)
	}
	f.bytes -= len(aws.ToString(r.Body))
}

// find returns, for each ID, a message of the driver's queue or an error.
func (f *finder) find(ctx context.Context, d *driver, ids []string) ([]*receipt, []error) {
	copiesOf := func(id string) []*receipt {
		return slices.DeleteFunc(slices.Clone(f.byTask[id]), func(r *receipt) bool { return !d.buriedHere(r) })
	}
	var missing error
	for _, id := range ids {
		for missing == nil && len(copiesOf(id)) == 0 {
			if f.ended {
				missing = cmp.Or(f.checkComplete(), errNotBuried)
			} else {
				missing = f.read(ctx)
			}
		}
	}

	found, errs := make([]*receipt, len(ids)), make([]error, len(ids))
	taken := map[string]int{}
	for i, id := range ids {
		if copies := copiesOf(id); taken[id] < len(copies) {
			found[i] = copies[taken[id]]
			taken[id]++
		} else {
			errs[i] = cmp.Or(missing, errNotBuried)
		}
	}
	return found, errs
}
