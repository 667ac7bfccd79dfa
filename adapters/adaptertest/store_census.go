package adaptertest

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func storeCensusTests() map[string]func(*twoQueues) {
	return map[string]func(*twoQueues){
		"CountsEveryUnfinishedRow":   countsEveryUnfinishedRow,
		"CountsWhatHasRunOutAsReady": countsWhatHasRunOutAsReady,
		"CountsLanes":                func(s *twoQueues) { countsHeldRows(s, s.a) },
		"CountsKeyLines":             func(s *twoQueues) { countsHeldRows(s, s.a.fairly()) },
		"SaysWhenItIsPartial":        saysWhenItIsPartial,
		"TellsTheRoomUnderLimits":    tellsTheRoomUnderLimits,
		"TellsWhichKeysArePaused":    tellsWhichKeysArePaused,
		"ListsByKeyAndByGroup":       listsByKeyAndByGroup,
	}
}

func (s *twoQueues) table() adapters.Table { return s.store.Table(s.a.spec.Name, s.a.spec.History) }

// bucket is an [adapters.Bucket] without its numbers.
type bucket struct {
	lane, group string
	state       adapters.State
}

func (s *twoQueues) census(kind adapters.CensusKind, most int) (counts map[bucket]int64, partial bool) {
	s.Helper()
	census, err := s.table().Census(s.ctx(), adapters.CensusQuery{Kind: kind, Most: most})
	s.ok("Census", err)
	counts = map[bucket]int64{}
	for _, b := range census.Buckets {
		counts[bucket{b.Lane, b.Group, b.State}] += b.Count
	}
	return counts, census.Partial
}

func (s *twoQueues) hasCensus(want map[bucket]int64, kinds ...adapters.CensusKind) {
	s.Helper()
	for _, kind := range kinds {
		counts, partial := s.census(kind, 1000)
		s.equal("the census "+string(kind)+", and whether it is partial", []any{counts, partial}, []any{want, false})
	}
}

func countsEveryUnfinishedRow(s *twoQueues) {
	q := s.a
	s.b.fill(3, key("a"))
	q.settle(done(q.hold(key("a"))))
	q.settle(attempt(q.hold(key("a")), adapters.Bury, "no"))
	q.hold(key("a"))
	q.fill(2, key("a"))
	q.fill(3, key("b"), group("g"))
	q.fill(4, delayed(never))
	q.pushNode(q.followed(q.parent("parent", times(5, q.node("child"))...)))

	due := map[bucket]int64{
		{"job\na", "", adapters.StateReady}: 2, {"job\nb", "g", adapters.StateReady}: 1, {"parent", "", adapters.StateReady}: 1,
	}
	s.hasCensus(due, adapters.CensusDue, adapters.CensusLanes)
	all := map[bucket]int64{
		{"job\na", "", adapters.StateLeased}: 1, {"job\nb", "g", adapters.StateInGroup}: 2,
		{"job", "", adapters.StateDelayed}: 4, {"child", "", adapters.StateBlocked}: 5,
	}
	maps.Copy(all, due)
	s.hasCensus(all, adapters.CensusAll, adapters.CensusFirst)
	stats := q.stats()
	s.equal("the tasks that are blocked, and in groups", []int64{stats.Blocked, stats.InGroup}, []int64{5, 2})

	sample, partial := s.census(adapters.CensusSample, 5)
	s.equal("whether a sample is partial", partial, true)
	s.equal("the leased rows of a sample", sample[bucket{"job\na", "", adapters.StateLeased}], int64(1))
	for b, n := range sample {
		if n > all[b] {
			s.Errorf("a sample has %d rows like %+v, of which there are %d", n, b, all[b])
		}
	}
}

func countsWhatHasRunOutAsReady(s *twoQueues) {
	q := s.a
	q.limit(onQueue(adapters.Rule{Limit: running(1)}))
	q.spec.Lease = 100 * time.Millisecond
	q.hold(key("leased"))
	q.fill(2, key("delayed"), delayed(100*time.Millisecond))
	q.eventually("three tasks that are due", func() bool {
		stats := q.stats()
		return stats.Counts[adapters.Waiting]+stats.Lapsed == 3
	})
	want := map[bucket]int64{{"job\nleased", "", adapters.StateReady}: 1, {"job\ndelayed", "", adapters.StateReady}: 2}
	s.hasCensus(want, adapters.CensusAll, adapters.CensusFirst, adapters.CensusDue, adapters.CensusLanes)
	q.eventually("the slot's end", func() bool { return slices.Equal(s.room("job"), []int{1}) })
}

func countsHeldRows(s *twoQueues, q *queue) {
	q.limit(onQueue(adapters.Rule{Limit: running(1), PerKey: true}))
	q.fill(30, key("a"))
	q.fill(20, key("b"))
	q.exactly(2)
	q.fill(3, key("c"))
	want := map[bucket]int64{
		{"job\na", "", adapters.StateReady}: 29, {"job\nb", "", adapters.StateReady}: 19, {"job\nc", "", adapters.StateReady}: 3,
	}
	s.hasCensus(want, adapters.CensusDue)
	counts, partial := s.census(adapters.CensusLanes, 10)
	s.equal("a census of lanes that reads ten rows, and whether it is partial", []any{counts, partial}, []any{want, false})
}

func saysWhenItIsPartial(s *twoQueues) {
	const rows = 5000
	n := 0
	s.a.fill(rows, func(m *adapters.Message) { m.Key, n = strconv.Itoa(n%2), n+1 })
	for _, kind := range []adapters.CensusKind{adapters.CensusFirst, adapters.CensusDue, adapters.CensusLanes} {
		counts, partial := s.census(kind, 100)
		want := map[bucket]int64{{"job\n0", "", adapters.StateReady}: 50, {"job\n1", "", adapters.StateReady}: 50}
		s.equal("the census "+string(kind)+", and whether it is partial", []any{counts, partial}, []any{want, true})
	}
	s.hasCensus(map[bucket]int64{{"job\n0", "", adapters.StateReady}: rows / 2, {"job\n1", "", adapters.StateReady}: rows / 2}, adapters.CensusAll)
}

// room returns that of each scope of some lanes, the least first.
func (s *twoQueues) room(lanes ...string) []int {
	s.Helper()
	room, err := s.table().Room(s.ctx(), s.a.limits, lanes)
	s.ok("Room", err)
	return slices.Sorted(maps.Values(room))
}

func tellsTheRoomUnderLimits(s *twoQueues) {
	q := s.a
	job := uniqueName() // its limit counts the tasks of other tests too
	q.limit(adapters.Limits{
		Queue: named(adapters.Rule{Limit: adapters.Limit{Starts: 10, Period: never}}),
		Jobs:  map[string]*adapters.Rule{job: named(adapters.Rule{Limit: running(2), PerKey: true})},
	})
	s.equal("the room at first", s.room(job+"\na", job+"\nb", "other"), []int{2, 2, 10})
	q.fill(3, lane(job, "a"))
	started := q.exactly(2)
	s.equal("the room with two tasks running", s.room(job+"\na", job+"\nb"), []int{0, 2, 8})
	q.settle(done(started[0]))
	s.equal("the room once one has ended", s.room(job+"\na"), []int{1, 8})
}

func tellsWhichKeysArePaused(s *twoQueues) {
	for name, length := range map[string]time.Duration{"é\\": never, "": never, "over": time.Millisecond, "resumed": never} {
		s.ok("PauseKey", s.table().PauseKey(s.ctx(), name, length))
	}
	s.ok("PauseKey", s.table().PauseKey(s.ctx(), "resumed", 0))
	var paused map[string]time.Duration
	s.eventually("the end of a short pause", func() bool {
		var err error
		paused, err = s.table().PausedKeys(s.ctx())
		s.ok("PausedKeys", err)
		return paused["over"] == 0
	})
	s.equal("the paused keys", slices.Sorted(maps.Keys(paused)), []string{"", "é\\"})
	if left := paused[""]; left <= never/2 || left > never {
		s.Errorf("a pause of %v goes on for %v", never, left)
	}
}

func listsByKeyAndByGroup(s *twoQueues) {
	q := s.a
	ran := q.hold(key("é"), group("g"))
	q.settle(done(ran))
	q.fill(2, key("aé"), group("gg"))
	q.fill(1, lane("é", ""))
	ofKey, inGroup := q.fill(2, key("é")), q.fill(2, group("g"))
	for query, want := range map[*adapters.Query][]string{{Key: "é"}: ofKey, {Group: "g"}: inGroup, {Key: "é", Group: "g"}: nil} {
		query.Limit = 10
		rows, _, err := s.table().List(s.ctx(), *query)
		s.ok("List", err)
		var ids []string
		for _, row := range rows {
			ids = append(ids, row.ID)
		}
		s.equal("the rows of key "+query.Key+" and group "+query.Group, ids, append([]string{ran.ID}, want...))
	}
}
