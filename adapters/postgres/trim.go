package postgres

import "context"

// trim adds a call that drops up to so many tasks from the history, and tells how long its search took.
func (t *table) trim(s *session, most int, search *int64) {
	h := t.history
	s.scan("api_trim", args{t.name, int32(most), int64(h.Count), h.Bytes, micros(h.Age), micros(h.AwaitedAge())}, search)
}

// trimIfDue returns where the length of the search will be, or nil if no trim is due.
func (t *table) trimIfDue(s *session) *int64 {
	most := t.pace.beginTrim(false)
	if most == 0 {
		return nil
	}
	search := new(int64)
	t.trim(s, most, search)
	return search
}

// trimInBackground trims the history if that is due, and keeps no claim waiting for it.
func (t *table) trimInBackground() {
	if t.trimming.Swap(true) {
		return
	}
	most := t.pace.beginTrim(true)
	if most == 0 {
		t.trimming.Store(false)
		return
	}
	t.broker.start(func() {
		defer t.trimming.Store(false)
		ctx, cancel := context.WithTimeout(t.broker.life, sweepTimeout)
		defer cancel()
		var search int64
		err := t.broker.transact(ctx, func(s *session) {
			// Its sync would hold up those of claims. A trim that a crash undoes is simply made again.
			s.statement("SET LOCAL synchronous_commit = off", nil, nil)
			t.trim(s, most, &search)
		})
		if err != nil {
			t.pace.trimFailed()
			return
		}
		t.pace.trimmed(&search)
	})
}
