package tasks

import (
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// withRootRun returns the rows of a new tree as they are once its root, which is the first, has run. An insertion
// sends no signals, so it applies them here. They go far if they release tasks without a job: one of those that
// has no children finishes at once.
func withRootRun(rows []adapters.Row) []adapters.Row {
	s := starter{byNumber: make([]*adapters.Row, len(rows))}
	s.byNumber[0] = &rows[0]
	for i := 1; i < len(rows); i++ {
		number, _ := strconv.Atoi(rows[i].ID[len(rows[0].ID)+1:]) // the builder has written it
		s.byNumber[number] = &rows[i]
	}
	s.run(&rows[0])
	for next := 0; next < len(s.events); next++ {
		s.send(s.events[next])
	}
	return slices.DeleteFunc(rows, func(row adapters.Row) bool { return row.State == 0 })
}

// starter does what a table would, for the few signals that can be sent before any job has run.
type starter struct {
	byNumber []*adapters.Row
	events   []rowEvent
}

type rowEvent struct {
	row   *adapters.Row
	event adapters.Event
}

func (s *starter) send(e rowEvent) {
	for _, link := range e.row.Links {
		signal := link.On[e.event]
		for number := link.First; number <= link.Last && signal != 0; number++ {
			if row := s.byNumber[number]; row.State != 0 {
				s.receive(row, signal)
			}
		}
	}
}

func (s *starter) receive(row *adapters.Row, signal adapters.Signal) {
	switch signal {
	case adapters.Unblock:
		row.Waits--
		if row.Waits == 0 && row.NoJob {
			s.run(row)
		} else if row.Waits == 0 {
			row.State = adapters.StateReady
		}
	case adapters.AddRun:
		row.Runs++
	case adapters.SubtractOpen:
		row.Open--
		s.finishIfDone(row)
	case adapters.SubtractHold:
		row.Holds--
		s.retireIfDone(row)
	case adapters.Remove, adapters.RemoveDormant: // an OnFailed that is not needed, and all that it would bring about
		row.State = 0
		s.events = append(s.events, rowEvent{row, adapters.OnDeleted}, rowEvent{row, adapters.OnRetired})
	}
}

func (s *starter) run(row *adapters.Row) {
	row.State = adapters.StateRan
	s.events = append(s.events, rowEvent{row, adapters.OnRan})
	s.finishIfDone(row)
}

func (s *starter) finishIfDone(row *adapters.Row) {
	if row.Status() == adapters.Finished {
		s.events = append(s.events, rowEvent{row, adapters.OnFinished})
		s.retireIfDone(row)
	}
}

func (s *starter) retireIfDone(row *adapters.Row) {
	if row.Status() == adapters.Finished && row.Holds == 0 && !row.Member {
		s.events = append(s.events, rowEvent{row, adapters.OnRetired})
	}
}
