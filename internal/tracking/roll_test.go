package tracking_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
)

// agree checks that the counts of queue "a" are these, and that its lists and
// each task's own status say the same.
func (p *process) agree(want adapters.Counts) {
	p.Helper()
	stats, err := p.a.Stats(p.Context())
	must(p.T, err)
	counts, all := stats.Counts, 0
	for _, status := range adapters.Statuses() {
		if n, ok := stats.Profiles[adapters.DefaultProfile][status]; ok {
			equal(p.T, "the profile's count of "+string(status), n, want[status])
		}
		equal(p.T, "the count of "+string(status), counts[status], want[status])
		if !p.records {
			continue
		}
		for _, order := range []adapters.Order{adapters.Oldest, adapters.Newest} {
			seen := map[string]bool{}
			tasks := p.list(adapters.Query{Status: status, Order: order, Limit: 1 + int(want[status])/3})
			for _, task := range tasks {
				seen[task.ID] = true
			}
			equal(p.T, "the list of "+string(status), []int{len(tasks), len(seen)}, slices.Repeat([]int{int(want[status])}, 2))
			for _, task := range tasks[:min(len(tasks), 5)] {
				p.expect(task.ID, status)
			}
		}
		all += int(want[status])
	}
	if p.records {
		equal(p.T, "the whole list", len(p.list(adapters.Query{Limit: 1 + all/3})), all)
	}
}

func TestCountsAndListsFollowATree(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		root := task("root", task("middle", task("x"), task("y"), task("z")), inQueue("b", task("elsewhere")))
		root.Plan.OnFailed = new(inQueue("b", task("on-failed", task("never counted early"))))
		id := p.push(root)
		p.agree(adapters.Counts{adapters.Waiting: 1, adapters.Pending: 4})
		p.run("a", "root")
		p.agree(adapters.Counts{adapters.Success: 1, adapters.Waiting: 1, adapters.Pending: 3})

		middle := p.take("a", "middle")[0]
		must(w.T, p.change(adapters.Cancel, id+".2"))
		p.agree(adapters.Counts{adapters.Failed: 1, adapters.Running: 1, adapters.Pending: 3})
		must(w.T, p.settle("a", bury(middle)))
		p.agree(adapters.Counts{adapters.Failed: 2, adapters.Pending: 3})
		must(w.T, p.change(adapters.Delete, id+".4"))
		p.agree(adapters.Counts{adapters.Failed: 2, adapters.Pending: 2})
	})
}

func TestTaskCancelledBeforeItsParentRanIsCountedAsFailed(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		id := p.push(inQueue("b", task("root", task("x"), task("y"))))
		must(w.T, p.change(adapters.Cancel, id+".1"))
		p.agree(adapters.Counts{adapters.Failed: 1, adapters.Pending: 1})
		must(w.T, p.change(adapters.Retry, id+".1"))
		p.agree(adapters.Counts{adapters.Pending: 2})
	})
}

func TestCountsOfMoreThanAPageAreExact(t *testing.T) {
	t.Parallel()
	inWorld(t, true, func(w *world) {
		const n = adapters.MaxPage + 50
		w.history.Count = 2 * n
		p := w.start()
		p.push(task("root", slices.Repeat([]adapters.Node{task("parent", inQueue("b", task("child")))}, n)...))
		equal(w.T, "pending", p.stats("a")[adapters.Pending], n)
		for ran := 0; ran <= n; {
			var settles []adapters.Settle
			for _, d := range p.claim("a", 400) {
				settles, ran = append(settles, done(d)), ran+1
			}
			_, err := p.a.Exchange(w.Context(), settles, adapters.Claim{Lease: lease})
			must(w.T, err)
		}
		p.agree(adapters.Counts{adapters.Success: n + 1})
	})
}

func TestFailedPushLeavesNothingPending(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p := w.start()
		p.fail(adapters.ErrNotSent, "send a")
		_, err := p.tryPush(task("root", task("child")))
		is(w.T, err, adapters.ErrNotSent)
		p.agree(nil)
	})
}

func TestPurgeLeavesNothingToCount(t *testing.T) {
	t.Parallel()
	inWorld(t, false, func(w *world) {
		p := w.start()
		p.push(task("root", task("child", task("grandchild"))))
		p.run("a", "root")
		p.push(inQueue("b", task("elsewhere", task("child"))))
		must(w.T, p.a.Purge(w.Context()))
		p.agree(nil)
	})
}

func TestPayloadThatNoStoreTakesIsRefusedWithoutAdvisingOffload(t *testing.T) {
	onBothBrokers(t, func(w *world) {
		p, large := w.start(), task("large")
		large.Payload = make([]byte, adapters.MaxPayload+1)
		_, err := p.tryPush(task("root", large))
		if _, typed := errors.AsType[*adapters.TooLargeError](err); !typed || strings.Contains(err.Error(), `set "offload"`) || len(w.store.keys()) > 0 {
			w.Fatalf("got the error %v, and the records %v", err, w.store.keys())
		}
	})
}
