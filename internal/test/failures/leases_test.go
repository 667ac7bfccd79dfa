//go:build unix

package failures

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func aKilledWorkersTasksRestart(s *site) {
	s.useShortLease()
	slow := order{Label: "slow", Sleep: 100 * time.Millisecond}
	victim := s.worker(named("victim"))
	ids := s.pushMany(30, slow)
	s.await(succeeded, ids...)
	interrupted := s.pushMany(10, order{Label: "interrupted", In: "victim", Gate: "never"})
	s.await(started, interrupted...)
	ids = slices.Concat(ids, interrupted, s.pushMany(60, slow))

	victim.Kill()
	heir := s.worker()
	since := time.Now()
	s.await(succeeded, ids...)
	for _, restart := range s.journal(started).by(heir).noting("interrupted") {
		atMost(s, "the wait for a restart", restart.At.Sub(since), s.shortLease+slack)
		expect.Equal(s, "the attempt after a crash", restart.Attempt, 1)
	}
	s.awaitRest(0)
}

func aLongJobKeepsItsLease(s *site) {
	s.useShortLease()
	s.worker()
	s.worker()
	ids := s.pushMany(3, order{Label: "long", Sleep: 3 * s.shortLease})
	s.await(succeeded, ids...)
	s.awaitRest(0)
	s.ranOnce(ids...)
}

func prefetchedTasksKeepTheirLeases(s *site) {
	s.useShortLease()
	ids := s.pushMany(3, order{Label: "held", Gate: "go"})
	holder := s.worker(concurrency(1), func(a *app) { a.Config.Defaults.Prefetch = new(2) })
	s.awaitCounts(adapters.Counts{adapters.Running: 3})
	s.worker()
	time.Sleep(3 * s.shortLease)
	s.openGate("go")
	s.await(succeeded, ids...)
	s.awaitRest(0)
	s.ranOnce(ids...)
	expect.Equal(s, "the runs on the first worker", len(s.journal(started).by(holder)), 3)
}

// freezeDuring starts a worker named "sleeper", freezes it in the middle of the
// job with the label, and returns when its lease has run out.
func (s *site) freezeDuring(label string) *process {
	s.Helper()
	settings, loosen := []setting{named("sleeper"), concurrency(1)}, func() {}
	if s.scheme == "beanstalk" { // it may overlook the end of a silent connection's lease
		proxy := s.proxy()
		settings, loosen = append(settings, s.through(proxy)), proxy.Cut
	}
	p := s.worker(settings...)
	s.awaitLabel(started, label)
	p.freeze()
	time.Sleep(s.shortLease)
	loosen()
	return p
}

func aFrozenWorkersResultIsRefused(s *site) {
	s.useShortLease()
	id := s.push(order{Label: "late", In: "sleeper", Gate: "fail", Deaf: true, Ending: withError})
	sleeper := s.freezeDuring("late")
	s.worker()
	s.await(succeeded, id)
	s.awaitRest(0)

	s.openGate("fail")
	sleeper.thaw()
	s.await(failed, id)
	sleeper.awaitLog("late result refused", id)
	sleeper.stop()
	s.awaitRest(0)
	expect.Equal(s, "the runs", len(s.journal(started)), 2)
	if s.driver().Capabilities().Records {
		task := s.status(id)
		expect.Equal(s, "the status and error", []string{string(task.Status), task.Error}, []string{"finished", ""})
	}
}

func aDelayOutlastsTheLease(s *site) {
	s.useShortLease()
	for range 3 {
		s.worker()
	}
	s.push(order{Label: "beyond what SQS can delay"}, slmq.Delay(20*time.Minute))
	due := time.Now().Add(3 * s.shortLease)
	id := s.push(order{Label: "delayed"}, slmq.Delay(3*s.shortLease), slmq.Attempts(1))
	s.await(succeeded, id)
	s.awaitCounts(adapters.Counts{adapters.Pending: 1})
	s.ranOnce(id)
	starts := s.journal(started)
	expect.Equal(s, "the tasks that ran", starts.ids(), []string{id})
	s.notBefore("the run", starts[0].At, due)
}

func aTaskThatKillsItsWorkerIsBuriedAlone(s *site) {
	s.config.Defaults.Lease = (s.shortLease * 2 / 3).Truncate(time.Second) // the waits between crashes are multiples of it
	killer := s.push(order{Label: "killer", Sleep: 100 * time.Millisecond, Ending: withExit})
	neighbours := s.pushMany(5, order{Label: "neighbour", Sleep: 300 * time.Millisecond})

	worker := s.launch(working(s.queue))
	for deadline := time.Now().Add(testTimeout); worker.logged("task buried") == 0; time.Sleep(25 * time.Millisecond) {
		if worker.Exited() { // a slow restart would let parted tasks fall due together again
			worker = s.launch(working(s.queue))
		}
		if time.Now().After(deadline) {
			s.Fatal("nothing was buried")
		}
	}
	s.await(succeeded, neighbours...)
	task := s.awaitRest(1)[killer]
	// On SQS a dead worker's last poll can take the task once more.
	if task.Tally.Lost < 5 || !strings.Contains(task.Error, "lost its lease") {
		s.Errorf("the killer was buried as %+v", task)
	}
	atMost(s, "the killer's runs", len(s.journal(started).of(killer)), 5)
}

// skewed runs a function under a clock that is off by skew. The clock stands
// still meanwhile, so the function must not sleep.
func (s *site) skewed(skew time.Duration, do func(*site)) {
	now := time.Now().Round(0).Add(skew)
	synctest.Test(s.T, func(t *testing.T) {
		time.Sleep(time.Until(now))
		do(&site{T: t, broker: s.broker, queue: s.queue, config: s.config})
	})
}

func skewedClocksChangeNothing(s *site) {
	s.needsNetwork()
	const delay, skew = 4 * time.Second, 5 * time.Minute
	s.worker(concurrency(1))
	held := s.push(order{Label: "held", Gate: "go"})
	s.await(started, held)
	s.push(order{Label: "not yet"}, slmq.Delay(skew-time.Minute))
	s.skewed(skew, func(ahead *site) {
		reply, err := ahead.driver().Exchange(ahead.Context(), nil, adapters.Claim{Max: 10, Lease: time.Minute})
		ahead.must(err)
		expect.Equal(ahead, "the tasks that a clock in the future can claim", len(reply.Deliveries), 0)
	})
	s.openGate("go")

	due := time.Now().Add(delay)
	var ids []string
	for _, skew := range []time.Duration{-skew, skew} {
		s.skewed(skew, func(producer *site) { ids = append(ids, producer.push(order{Label: "delayed"}, slmq.Delay(delay))) })
	}
	s.await(succeeded, ids...)
	for _, start := range s.journal(started).noting("delayed") {
		s.notBefore("a delayed task", start.At, due)
		atMost(s, "the lateness of a delayed task", start.At.Sub(due), skew/2)
	}
	s.ranOnce(append(ids, held)...)
}
