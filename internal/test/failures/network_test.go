//go:build unix

package failures

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/slmq"
)

func lostRepliesLoseNoTask(s *site) {
	s.useShortLease()
	proxy := s.proxy()
	s.worker(s.through(proxy))
	var ids []string
	for i, fault := range []struct {
		begin func()
		lasts time.Duration
	}{{proxy.DropReplies, 200 * time.Millisecond}, {proxy.Refuse, 5 * time.Second}, {proxy.DropReplies, 5 * time.Second}} {
		gate := fmt.Sprint("fault-", i)
		round := slices.Concat(
			s.pushMany(4, order{Label: "good", Gate: gate}),
			s.pushMany(4, order{Label: "fails once", Gate: gate, Attempts: 1, Ending: withError}))
		s.await(started, round...)
		fault.begin()
		s.openGate(gate)
		round = append(round, s.pushMany(4, order{Label: "claimed in the dark"})...)
		time.Sleep(fault.lasts)
		proxy.Resume()
		s.await(succeeded, round...)
		ids = append(ids, round...)
	}
	s.awaitRest(0)

	if s.driver().Capabilities().Records {
		for _, id := range ids {
			task := s.status(id)
			expect.Equal(s, "the status", task.Status, slmq.StatusFinished)
			atMost(s, "the failures on record", len(task.Failures), 1)
			expect.Equal(s, "the attempts on record", task.Tally.Attempts, len(task.Failures)+1)
		}
	}
}

func aStalledConnectionIsReplaced(s *site) {
	s.useShortLease()
	toWorker, toProducer := s.proxy(), s.proxy()
	worker := s.worker(s.through(toWorker))
	producer := s.connect(s.through(toProducer)).Pusher().Queue(s.queue)
	push := func() (string, error) { return producer.PushTask(s.Context(), obey.Task(order{Label: "task"})) }
	id, err := push()
	s.must(err)
	s.await(succeeded, id)
	s.awaitRest(0)

	toWorker.Stall()
	toProducer.Stall()
	s.until(func() error {
		if id, err = push(); err != nil && !errors.Is(err, slmq.ErrUnreachable) {
			s.Fatalf("a push on a stalled connection: got %v, want ErrUnreachable", err)
		}
		return err
	})
	s.await(succeeded, id)
	s.awaitRest(0)
	worker.stop()
}

func anOutageIsSatOutQuietly(s *site) {
	const processes, queuesEach = 4, 5
	outage := testapp.Scale(15*time.Second, time.Minute)
	proxy := s.proxy()
	var workers []*process
	var tasks []slmq.Task
	for p := range processes {
		var queues []string
		for q := range queuesEach {
			queues = append(queues, fmt.Sprint(s.queue, "-", p, "-", q))
			tasks = append(tasks, obey.Task(order{Label: "task"}, slmq.InQueue(queues[q])))
		}
		workers = append(workers, s.worker(working(queues...), s.through(proxy)))
	}
	s.await(succeeded, s.pushAll(tasks...)...)

	var cpu time.Duration
	var lines int
	account := func(sign int) {
		for _, w := range workers {
			cpu += time.Duration(sign) * w.vitals().CPU
			lines += sign * w.logged()
		}
	}
	account(-1)
	connections := proxy.Connections()
	proxy.Refuse()
	time.Sleep(outage)
	ids := s.pushAll(tasks...)
	connections = proxy.Connections() - connections
	account(+1)
	proxy.Resume()
	s.await(succeeded, ids...)

	atMost(s, "the connections for each queue", connections/len(tasks), 30+int(outage.Seconds()))
	atMost(s, "the log lines for each queue", lines/len(tasks), 3)
	atMost(s, "the CPU time of each process", cpu/processes, outage/10)
}

func aSpoolOutlivesItsProducer(s *site) {
	const outage = 12 * time.Second
	proxy := s.proxy()
	queues := []string{s.queue, s.queue + "-other"}
	delays := map[string]time.Duration{"at once": 0, "due in the outage": outage, "due after it": outage + 8*time.Second}
	var pushes []push
	for len(pushes) < 50 {
		for label, delay := range delays {
			pushes = append(pushes, push{Queue: queues[len(pushes)%2], Order: order{Label: label}, Delay: delay})
		}
	}
	spooling := func(a *app) { a.Config.Defaults.Fallback = "sqlite:" + filepath.Join(s.dir, "spool.db") }

	proxy.Refuse()
	s.producer(pushes, s.through(proxy), spooling).awaitReady().Kill()
	accepted := s.journal(pushed)
	if len(accepted) != len(pushes) {
		s.Fatalf("%d pushes were accepted, and then: %+v", len(accepted), s.journal(refused))
	}
	s.worker(working(queues...))
	time.Sleep(outage)
	proxy.Resume()
	forwarder := s.producer(nil, s.through(proxy), spooling)

	s.await(succeeded, accepted.ids()...)
	if forwarder.logged("cannot be reached") == 0 { // a send that timed out may have arrived, and is repeated
		s.ranOnce(accepted.ids()...)
	}
	starts := s.journal(started)
	for _, push := range accepted {
		start := starts.of(push.ID)[0]
		expect.Equal(s, "the queue", start.Queue, push.Queue)
		s.notBefore("a task "+push.Note, start.At, push.Began.Add(delays[push.Note]))
	}
	// A delay that began anew would keep these back for as long again.
	atMost(s, "the wait of what fell due in the outage", starts.noting("due in the outage")[0].At.Sub(starts[0].At), outage-2*time.Second)
}
