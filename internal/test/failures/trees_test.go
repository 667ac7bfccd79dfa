//go:build unix

package failures

import (
	"fmt"
	"maps"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// pushTree pushes a parent whose follow-ups carry its label.
func (s *site) pushTree(label string, children ...slmq.Task) string {
	s.Helper()
	return s.push(order{Label: label}, slmq.Children(children...),
		slmq.OnFinished(obey.Task(order{Label: label + " finished"})),
		slmq.OnFailed(obey.Task(order{Label: label + " failed"})))
}

// awaitTree waits for a tree's status, and watches its progress on the way.
func (s *site) awaitTree(id string, want slmq.Status) {
	s.Helper()
	s.until(func() error {
		root := s.status(id)
		if root.Progress < 0 || root.Progress > 1 || (root.Progress == 1) != (root.Status == slmq.StatusFinished) {
			s.Fatalf("a tree is %s with a progress of %v", root.Status, root.Progress)
		}
		if root.Status != want {
			return fmt.Errorf("the tree is %s, want %s", root.Status, want)
		}
		return nil
	})
}

// awaitLabel waits for an entry of a task whose ID the test does not know, and
// returns that ID.
func (s *site) awaitLabel(kind event, label string) string {
	s.Helper()
	s.eventually(fmt.Sprintf("%q to have %s", label, kind), func() bool { return len(s.journal(kind).noting(label)) > 0 })
	return s.journal(kind).noting(label)[0].ID
}

func (s *site) expectRuns(want map[string]int) {
	s.Helper()
	for label, n := range want {
		expect.Equal(s, "the runs of "+label, len(s.journal(started).noting(label)), n)
	}
}

func aLostChildFailsItsTree(s *site) {
	s.useStore()
	s.worker()
	s.worker()
	sibling := obey.Task(order{Label: "sibling"})
	hopeless := obey.Task(order{Label: "hopeless", Ending: withError}, slmq.Attempts(2))
	roots := map[string]string{"bury": s.pushTree("bury", hopeless, sibling, hopeless)}
	for _, action := range []adapters.Action{adapters.Cancel, adapters.Delete} {
		label := string(action)
		roots[label] = s.pushTree(label, sibling, obey.Task(order{Label: "child to " + label, Gate: "never"}))
		child := s.awaitLabel(started, "child to "+label)
		s.awaitTree(roots[label], slmq.StatusSuccess)
		s.change(action, child)
		s.await(failed, child) // its context has ended
	}

	for label, id := range roots {
		s.awaitTree(id, slmq.StatusFailed)
		s.awaitLabel(succeeded, label+" failed")
	}
	s.awaitIdle()
	for label := range roots {
		s.expectRuns(map[string]int{label: 1, label + " failed": 1, label + " finished": 0})
	}
	s.expectRuns(map[string]int{"sibling": 3, "hopeless": 4})
}

// awaitIdle waits until nothing is left to run, whatever has failed.
func (s *site) awaitIdle() {
	s.Helper()
	s.until(func() error {
		stats, err := s.inspector().Stats(s.Context())
		s.must(err)
		if n := stats.Counts; n[adapters.Pending]+n[adapters.Waiting]+n[adapters.Running] > 0 {
			return fmt.Errorf("the counts are %v, want nothing left to run", n)
		}
		return nil
	})
}

func aChildThatRunsTwiceCountsOnce(s *site) {
	s.useStore()
	s.useShortLease()
	siblings := s.queue + "-siblings"
	s.worker(working(siblings))
	root := s.pushTree("tree",
		obey.Task(order{Label: "twice", In: "sleeper", Gate: "wake", Deaf: true}),
		obey.Task(order{Label: "sibling", Gate: "end"}, slmq.InQueue(siblings)))
	sleeper := s.freezeDuring("twice")
	s.worker()
	s.awaitLabel(started, "sibling")
	child := s.awaitLabel(succeeded, "twice")
	s.awaitTree(child, slmq.StatusFinished)
	s.openGate("wake")
	sleeper.thaw()
	s.eventually("the second success", func() bool { return len(s.journal(succeeded).of(child)) == 2 })
	sleeper.stop()
	expect.Equal(s, "the tree while the sibling runs", s.status(root).Status, slmq.StatusSuccess)
	s.expectRuns(map[string]int{"tree finished": 0})

	s.openGate("end")
	s.awaitTree(root, slmq.StatusFinished)
	s.awaitLabel(succeeded, "tree finished")
	s.awaitRest(0)
	s.expectRuns(map[string]int{"tree finished": 1, "tree failed": 0})
}

func aCrashBeforeTheChildrenLosesNone(s *site) {
	s.useStore()
	s.useShortLease()
	children := s.queue + "-children"
	// Only a queue with another format has its children sent, after their parent's success is stored.
	s.config.Queues = map[string]queuemanager.QueueConfig{
		s.queue:  {},
		children: {URL: beanstalkBroker().newURL(s.T), Store: s.storeURL(), Format: "slmqueue"},
	}
	child := obey.Task(order{Label: "child"}, slmq.InQueue(children))
	root := s.pushTree("tree", child, child, child)
	s.must(s.manager.Close()) // or this process would send them
	s.manager = nil

	doomed := s.launch(working(s.queue), fatalFor(children))
	expect.Equal(s, "the exit status", doomed.status(), crashStatus)
	expect.Equal(s, "the tree after the crash", s.status(root).Status, slmq.StatusSuccess)

	s.worker(working(s.queue, children))
	since := time.Now()
	s.awaitTree(root, slmq.StatusFinished)
	atMost(s, "the wait for the children", time.Since(since), slmq.DefaultLease+slack)
	s.awaitLabel(succeeded, "tree finished")
	s.awaitRest(0)
	s.expectRuns(map[string]int{"tree": 1, "child": 3, "tree finished": 1, "tree failed": 0})
}

// fatalFor makes a process crash as it is about to send to the queue.
func fatalFor(queue string) setting {
	return func(a *app) {
		config := a.Config.Queues[queue]
		config.URL = "fatal:"
		a.Config.Queues = maps.Clone(a.Config.Queues)
		a.Config.Queues[queue] = config
	}
}
