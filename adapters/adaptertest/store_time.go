package adaptertest

import (
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func (s *store) indexed(name string, due time.Duration) adapters.Write {
	w := put(name, "value of "+name)
	w.Index, w.Due = s.index, due
	return w
}

func (s *store) due(within time.Duration, limit int) (names []string) {
	s.Helper()
	records, err := s.Due(s.ctx(), s.index, within, limit)
	s.ok("Due", err)
	for _, r := range records {
		s.equal("a due record", r, s.read(r.Key)[0])
		names = append(names, r.Name)
	}
	return names
}

func (s *store) hasDue(within time.Duration, names ...string) {
	s.Helper()
	s.equal("the records due within "+within.String(), s.due(within, 100), names)
}

func expiresRecords(s *store) {
	const ttl = 500 * time.Millisecond
	expiring := func(w adapters.Write, ttl time.Duration) adapters.Write {
		w.TTL = ttl
		return w
	}
	s.write(expiring(put("kept", "1"), ttl))
	end := time.Now().Add(ttl)
	s.write(put("kept", "2"), expiring(put("long", "1"), never), expiring(s.indexed("short", 0), ttl))
	old := s.get("short").Version
	s.eventually("the record to expire", func() bool { return s.get("short").Version == 0 })
	s.notBefore("the expiry", end)
	s.lacks("short")
	s.hasDue(never)
	s.has("kept", "2")
	s.has("long", "1")

	s.write(expecting(0, put("short", "again")))
	if s.get("short").Version == old {
		s.Errorf("the version %d came back after an expiry", old)
	}
}

func findsWhatIsDue(s *store) {
	var txns []adapters.Txn
	for i, hours := range []time.Duration{3, 0, 5, 1, 4, 2} {
		w := s.indexed(strconv.Itoa(int(hours)), hours*time.Hour)
		txns = append(txns, adapters.Txn{Part: s.part + strconv.Itoa(i), Writes: []adapters.Write{w}})
	}
	s.each("Commit", s.commit(txns...))
	time.Sleep(clockSlack)
	s.hasDue(0, "0")
	s.hasDue(210*time.Minute, "0", "1", "2", "3")
	s.equal("the earliest two", s.due(9*time.Hour, 2), []string{"0", "1"})

	const delay = 300 * time.Millisecond
	due := time.Now().Add(delay)
	s.write(s.indexed("soon", delay))
	s.eventually("the record to fall due", func() bool { return len(s.due(0, 100)) == 2 })
	s.notBefore("the record", due)
}

func replacesAPlaceInAnIndex(s *store) {
	s.write(s.indexed("later", 0), s.indexed("plain", 0), s.indexed("deleted", 0), s.indexed("moved", 0), s.indexed("same", time.Minute))
	moved := s.indexed("moved", 0)
	moved.Index += "-2"
	s.write(s.indexed("later", time.Hour), put("plain", ""), remove("deleted"), moved)
	s.equal("the earliest", s.due(never, 1), []string{"same"})
	s.hasDue(2*time.Hour, "same", "later")
	s.index = moved.Index
	s.hasDue(never, "moved")
}

func takesAChosenVersion(s *store) {
	chosen := put("a", "first")
	chosen.Version = 1<<52 - 1
	s.write(chosen)
	s.equal("the version", s.read(s.key("a"))[0].Version, chosen.Version)
	s.write(expecting(chosen.Version, put("a", "second")))
	s.each("a write that expects it again", s.commit(adapters.Txn{Part: s.part, Writes: []adapters.Write{expecting(chosen.Version, put("a", "third"))}}), adapters.ErrConflict)
}
