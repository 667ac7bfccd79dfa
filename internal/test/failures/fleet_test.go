//go:build unix

package failures

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func aUniqueKeyIsFreedHoweverItsTaskEnds(s *site) {
	s.useStore()
	key := slmq.Unique("key")
	take := func(after string, o order) string {
		s.Helper()
		id, err := s.handle().PushTask(s.Context(), obey.Task(o, key, slmq.Attempts(1)))
		if err != nil {
			s.Fatalf("a push after %s: %v", after, err)
		}
		holder, err := s.handle().PushTask(s.Context(), obey.Task(o, key))
		if holder != id || !errors.Is(err, slmq.ErrDuplicate) {
			s.Fatalf("a second push after %s: got %q and %v, want %q and ErrDuplicate", after, holder, err, id)
		}
		return id
	}
	plain := order{Label: "task"}

	s.failAPush(key)
	s.command("cancel", s.queue, take("a failed push", plain)).output()
	take("a cancel", plain)
	s.command("purge", s.queue, "--yes").output()
	take("a purge", order{Label: "hopeless", Ending: withError})
	worker := s.worker()
	worker.awaitLog("task buried")
	worker.stop()
	id := take("a burial", plain)
	worker = s.worker()
	s.await(succeeded, id)
	worker.stop()
	take("a success", plain)
	expect.Equal(s, "the runs", len(s.journal(started)), 2)
}

// failAPush makes a push that is too large for any store.
func (s *site) failAPush(options ...slmq.Option) {
	s.Helper()
	tooLarge := order{Label: "too large", Ballast: strings.Repeat("x", adapters.MaxPayload)}
	_, err := s.handle().PushTask(s.Context(), obey.Task(tooLarge, options...))
	if _, ok := errors.AsType[*slmq.TooLargeError](err); !ok {
		s.Fatalf("got %v, want a TooLargeError", err)
	}
}

func racingProducersShareAUniqueKey(s *site) {
	s.useStore()
	var pushes []push
	for i := range 20 {
		key := fmt.Sprint("key-", i)
		pushes = append(pushes, push{Queue: s.queue, Order: order{Label: key}, Unique: key})
	}
	for _, p := range []*process{s.producer(pushes), s.producer(pushes), s.producer(pushes), s.producer(pushes)} {
		p.awaitReady()
	}
	expect.Equal(s, "the refusals", s.journal(refused), nil)
	for _, p := range pushes {
		winners := s.journal(pushed).noting(p.Unique).ids()
		if len(winners) != 1 {
			s.Fatalf("%s was given to %v", p.Unique, winners)
		}
		expect.Equal(s, "what the others were told", s.journal(duplicate).noting(p.Unique).ids(), slices.Repeat(winners, 3))
	}
	s.drain()
}

func aScheduleTicksOnceAcrossProcesses(s *site) {
	s.useStore()
	s.useShortLease()
	s.config.Schedules = map[string]queuemanager.ScheduleConfig{"beat": {Every: tickEvery, Queue: s.queue, Job: tick.Name(), Payload: "{}"}}
	workers := []*process{s.worker(), s.worker(), s.worker()}
	first := time.Now().UnixNano()/int64(tickEvery) + 1
	var ticks []string
	for n := range int64(5) {
		ticks = append(ticks, strconv.FormatInt(first+n, 10))
	}

	// The kill comes just as the processes race for a tick.
	time.Sleep(time.Until(time.Unix(0, (first+1)*int64(tickEvery)).Add(2 * time.Millisecond)))
	workers[0].Kill()
	for _, tick := range ticks {
		s.eventually("the end of tick "+tick, func() bool { return len(s.journal(succeeded, failed).noting(tick)) > 0 })
	}
	workers[1].stop()
	workers[2].stop()

	for _, tick := range ticks {
		starts := s.journal(started).noting(tick)
		expect.Equal(s, "the tasks of tick "+tick, len(starts.tally()), 1)
		atMost(s, "its runs on the survivors", len(starts)-len(starts.by(workers[0])), 1)
	}
	if len(s.list(adapters.Failed)) == 0 {
		s.Error("no tick was buried")
	}
}

func aFleetLimitHoldsAcrossKills(s *site) {
	const limit = 2
	s.useStore()
	s.useShortLease()
	s.config.Defaults.Limit = &queuemanager.LimitConfig{Running: limit}
	workers := map[string]*process{}
	hire := func() {
		p := s.launch(working(s.queue))
		workers[p.name] = p
	}
	hire()
	hire()
	hire()

	slow := order{Label: "slow", Sleep: time.Second}
	ids := s.pushMany(2, slow)
	deaths := map[string]time.Time{}
	for since := time.Now(); len(deaths) < testapp.Scale(6, 20); since = time.Now() {
		ids = append(ids, s.pushMany(2, slow)...)
		var fresh history
		s.eventually("work to resume", func() bool {
			fresh = s.journal(started).where(func(e entry) bool { return e.At.After(since) })
			return len(fresh) > 0
		})
		atMost(s, "the wait for work to resume", fresh[0].At.Sub(since), s.shortLease+slack)
		victim := workers[fresh[len(fresh)-1].Process]
		deaths[victim.name] = time.Now()
		victim.Kill()
		hire()
	}
	s.await(succeeded, ids...)
	s.awaitRest(0)
	expect.Equal(s, "the most jobs at once", mostAtOnce(s.journal(started, succeeded, failed), deaths), limit)
}

// mostAtOnce returns the largest number of jobs that ran together.
func mostAtOnce(h history, deaths map[string]time.Time) (most int) {
	running := map[string]int{}
	for _, e := range h {
		if e.Event != started {
			running[e.Process]--
			continue
		}
		running[e.Process]++
		total := 0
		for process, n := range running {
			if death, dead := deaths[process]; !dead || e.At.Before(death) {
				total += n
			}
		}
		most = max(most, total)
	}
	return most
}
