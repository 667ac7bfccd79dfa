package adaptertest

import (
	"github.com/slmq/go-slmq/adapters"
)

func storeSignalTests() map[string]func(*twoQueues) {
	return map[string]func(*twoQueues){
		"RunsARowWithoutAJob": runsARowWithoutAJob,
		"CountsStuckRows":     countsStuckRows,
	}
}

type signals = [adapters.EventCount]adapters.Signal

// row returns a row of this queue that waits for so many others.
func (q *queue) row(waits int) adapters.Row {
	return adapters.Row{Queue: q.spec.Name, Message: q.message(), State: adapters.StateReady, Waits: waits}
}

func link(from, to *adapters.Row, on signals) {
	from.Links = append(from.Links, adapters.Link{Queue: to.Queue, Prefix: to.ID, On: on})
}

// insert adds rows, of which the first is in queue a.
func (s *twoQueues) insert(rows ...adapters.Row) {
	s.Helper()
	s.each("Insert", s.store.Table(s.a.spec.Name, s.a.spec.History).Insert(s.ctx(), []adapters.Insertion{{Rows: rows}}))
}

// becomes waits until a row meets a condition.
func (s *twoQueues) becomes(row *adapters.Row, what string, holds func(*adapters.Row) bool) {
	s.Helper()
	s.eventually("a row that is "+what, func() bool {
		rows, err := s.store.Table(row.Queue, adapters.History{}).Read(s.ctx(), []string{row.ID}, false)
		s.ok("Read", err)
		return rows[0].State != 0 && holds(&rows[0])
	})
}

func runsARowWithoutAJob(s *twoQueues) {
	first, empty, cancelled, last := s.a.row(0), s.b.row(1), s.b.row(1), s.a.row(2)
	empty.NoJob, cancelled.NoJob = true, true
	for _, row := range []*adapters.Row{&empty, &cancelled} {
		link(&first, row, signals{adapters.OnRan: adapters.Unblock})
		link(row, &last, signals{adapters.OnFinished: adapters.Unblock})
	}
	s.insert(first, empty, cancelled, last)
	s.b.shows(adapters.Counts{adapters.Pending: 2})
	s.b.change(adapters.Cancel, cancelled.ID)
	s.a.runInOrder(first.ID)
	s.b.shows(adapters.Counts{adapters.Finished: 1, adapters.Failed: 1})
	s.becomes(&cancelled, "released", func(r *adapters.Row) bool { return r.Waits == 0 && r.NoJob })
	s.b.change(adapters.Retry, cancelled.ID)
	s.a.runInOrder(last.ID)
	s.b.shows(adapters.Counts{adapters.Finished: 2})
}

func countsStuckRows(s *twoQueues) {
	parent, first, second, other, ended := s.a.row(0), s.a.row(0), s.b.row(1), s.a.row(1), s.b.row(1)
	parent.State, parent.Open = adapters.StateRan, 3
	for _, child := range []*adapters.Row{&first, &second, &other} {
		link(child, &parent, signals{
			adapters.OnFinished: adapters.SubtractOpen, adapters.OnStuck: adapters.AddStuckOpen,
			adapters.OnUnstuck: adapters.SubtractStuckOpen, adapters.OnDropped: adapters.AddStuckOpen,
		})
	}
	link(&first, &second, signals{
		adapters.OnFinished: adapters.Unblock, adapters.OnStuck: adapters.AddStuckWait, adapters.OnUnstuck: adapters.SubtractStuckWait,
	})
	link(&parent, &ended, signals{adapters.OnStuck: adapters.Unblock})
	s.insert(parent, first, second, other, ended)
	hasStuck := func(n int) {
		s.Helper()
		s.becomes(&parent, "counting its stuck rows", func(r *adapters.Row) bool { return r.StuckOpen == n })
	}

	s.a.settle(giveUp(s.a.only(first.ID)))
	hasStuck(2)
	s.becomes(&second, "stuck", (*adapters.Row).IsStuck)
	s.a.change(adapters.Retry, first.ID)
	hasStuck(0)
	s.a.change(adapters.Delete, other.ID)
	hasStuck(1)
	s.a.runInOrder(first.ID)
	running := s.b.only(second.ID)
	s.b.settle(giveUp(running))
	s.b.runInOrder(ended.ID)
	s.b.change(adapters.Delete, second.ID) // it was stuck already
	hasStuck(2)
}
