package beanstalk

import (
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

var errCut = fmt.Errorf("%w: the connection to beanstalkd that held the task has closed", adapters.ErrLeaseLost)

// settlement is a settle under way on the connection that holds its job.
type settlement struct {
	*adapters.Settle
	driver *driver
	lease  *lease
	err    *error
}

func (s *settlement) begin() {
	l := s.lease
	switch {
	case s.Verb == adapters.Renew:
		s.renew(func() {})
	case time.Since(l.renewed) > l.ttr*3/4:
		// The server lets anyone delete a job that nobody holds, and copy any job.
		// It refuses a late touch.
		s.renew(s.apply)
	default:
		s.apply()
	}
}

func (s *settlement) renew(then func()) {
	sent := time.Now()
	s.lease.holder.ask(touch(s.lease.id), func(a answer) {
		if s.accepted(a) {
			s.lease.renewed = sent
			then()
		}
	})
}

func (s *settlement) apply() {
	l := s.lease
	switch {
	case s.Verb == adapters.Done:
		s.finish(remove(l.id))
	case s.Verb == adapters.Bury:
		s.bury()
	case s.Verb == adapters.Leave:
		s.finish(release(&l.job, 0))
	case l.delivery.Err != nil || s.Error == "" && s.Tally == l.tally && l.lost == 0:
		s.finish(release(&l.job, s.Delay))
	default:
		s.replace()
	}
}

// replace puts a copy with the new tally, and deletes the original only once the
// copy is in. If the server takes no copy, the original goes back as it is.
func (s *settlement) replace() {
	l, change := s.lease, *s.Settle
	change.Delay = 0 // the server keeps it
	if change.Tally.Retrying > 0 {
		change.Tally.Retrying += wholeSeconds(s.Delay) - s.Delay
	}
	body, err := s.driver.writer(l.holder.conn, l.ttr).Settle(l.body, change)
	switch {
	case err != nil && s.Tally.Attempts > l.tally.Attempts:
		// With no attempt ever counted, it would be retried without end.
		change.Error = "not retried, since the job has no room to count its attempts: " + s.Error
		s.Settle = &change
		s.bury()
	case err != nil:
		s.finish(release(&l.job, s.Delay))
	default:
		s.putCopy(body)
	}
}

func (s *settlement) putCopy(body []byte) {
	l := s.lease
	l.holder.ask(put(l.place, body, s.Delay), func(a answer) {
		if a.err != nil {
			s.finish(release(&l.job, s.Delay))
		} else {
			s.finish(remove(l.id))
		}
	})
}

// bury buries the job itself, so that it keeps its bytes and other tools see it. The index entry goes first,
// so that no fault leaves a buried job without one. An entry that the server refuses costs only the error.
func (s *settlement) bury() {
	h := s.lease.holder
	if body, err := writeEntry(h.conn, &s.lease.job, s.Settle); err == nil {
		h.ask(put(place{tube: s.driver.name.buriedIndex(), priority: normalPriority, ttr: entryTTR}, body, 0), nil)
	}
	s.finish(bury(&s.lease.job))
}

func (s *settlement) finish(cmd command) {
	s.lease.holder.ask(cmd, func(a answer) {
		if s.accepted(a) {
			s.end()
		}
	})
}

// accepted records a failure, if the answer is one.
func (s *settlement) accepted(a answer) bool {
	if a.missing() {
		*s.err = adapters.ErrLeaseLost
		s.lease.ended, s.lease.endedBy = true, adapters.Forget
	} else {
		*s.err = s.lease.holder.explain(a.err)
	}
	return a.err == nil
}

func (s *settlement) end() { s.lease.ended, s.lease.endedBy = true, s.Verb }
