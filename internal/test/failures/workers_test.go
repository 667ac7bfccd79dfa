//go:build unix

package failures

import (
	"strings"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func stuckJobsFreeTheirSlots(s *site) {
	worker := s.worker(concurrency(2))
	stuck := s.pushMany(2, order{Label: "stuck", Gate: "never", Deaf: true}, slmq.Timeout(time.Second), slmq.Attempts(1))
	s.await(started, stuck...)
	ordinary := s.pushMany(10, order{Label: "ordinary"})
	s.await(succeeded, ordinary...)
	buried := s.awaitRest(2)
	for _, id := range stuck {
		worker.awaitLog("stuck", id)
		if !strings.Contains(buried[id].Error, "stuck") {
			s.Errorf("a stuck task was buried with the error %q", buried[id].Error)
		}
	}
	worker.stop()
}

func anUnknownJobWaitsForANewerWorker(s *site) {
	old := s.worker(func(a *app) { a.Old = true })
	id := s.pushAll(newer.Task(order{Label: "new"}, slmq.Attempts(1)))[0]
	old.awaitLog(`"warn"`, "no such job", newer.Name())
	since, before := time.Now(), old.vitals()
	time.Sleep(4 * time.Second)
	atMost(s, "the old worker's fetches", old.vitals().Fetches-before.Fetches, 5*int(time.Since(since).Seconds()))
	expect.Equal(s, "its warnings", old.logged("no such job"), 1)

	s.worker()
	old.stop() // or it might win every race for the task
	s.await(succeeded, id)
	s.ranOnce(id)
	s.awaitRest(0)
}

func aFloodedQueueStarvesNoOther(s *site) {
	calm := s.queue + "-calm"
	flood := s.pushMany(min(2000, s.capacity), order{Label: "flood", Sleep: 2 * time.Second})
	s.worker(working(s.queue, calm), concurrency(2))
	s.eventually("the flood", func() bool { return len(s.journal(started)) > 0 })
	since := time.Now()
	id := s.push(order{Label: "calm"}, slmq.InQueue(calm))
	s.await(succeeded, id)
	atMost(s, "the wait on the calm queue", s.journal(started).of(id)[0].At.Sub(since), slack)
	atMost(s, "the tasks that started meanwhile", len(s.journal(started)), len(flood)/2)
}

func (p *process) stopsPromptly() {
	p.site.Helper()
	since := time.Now()
	p.stop()
	atMost(p.site, "the time to stop", time.Since(since), slack)
}

func anIdleWorkerStops(s *site) {
	worker := s.worker()
	s.await(succeeded, s.push(order{Label: "before"}))
	worker.stopsPromptly()
	s.awaitRest(0)
}

func aPausedWorkerStops(s *site) {
	s.useStore()
	s.must(s.inspector().Pause(s.Context(), true))
	id := s.push(order{Label: "paused"})
	worker := s.worker()
	s.eventually("a second fetch", func() bool { return worker.vitals().Fetches > 1 })
	worker.stopsPromptly()
	expect.Equal(s, "the runs during the pause", len(s.journal(started)), 0)

	s.must(s.inspector().Pause(s.Context(), false))
	s.worker()
	s.await(succeeded, id)
	s.ranOnce(id)
}

func aWorkerWithoutItsBrokerStops(s *site) {
	down, silent := s.proxy(), s.proxy()
	bereft, stalled := s.worker(s.through(down)), s.worker(s.through(silent))
	down.Refuse()
	bereft.awaitLog("the broker is failing")
	bereft.stopsPromptly()
	s.worker(s.through(down)).stopsPromptly() // this one never saw its broker

	silent.Stall()
	stalled.stopsPromptly()
}
