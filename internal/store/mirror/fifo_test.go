package mirror_test

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// fifoBroker drops a repeat of a deduplication id for five minutes and reports success, as SQS does.
type fifoBroker struct {
	adapters.Driver
	sent map[string]time.Time
}

func (d fifoBroker) Capabilities() adapters.Capabilities {
	can := d.Driver.Capabilities()
	can.Ordered = true
	return can
}

func (d fifoBroker) Send(ctx context.Context, messages []adapters.Message) []error {
	var fresh []adapters.Message
	for _, m := range messages {
		if id := cmp.Or(m.Dedup, m.ID); time.Since(d.sent[id]) >= 5*time.Minute {
			d.sent[id], fresh = time.Now(), append(fresh, m)
		}
	}
	return d.Driver.Send(ctx, fresh)
}

func onFIFO(t *testing.T, test func(w *world)) {
	on(t, func(w *world) {
		sent := map[string]time.Time{}
		w.wrapBroker = func(d faultyDriver) adapters.Driver {
			d.Driver = fifoBroker{d.Driver, sent}
			return d
		}
		test(w)
	}, ordinary)
}

func TestRepeatOfAnUnsurePushIsNotDroppedByAFIFOQueue(t *testing.T) {
	for _, refusedBetween := range []bool{false, true} {
		onFIFO(t, func(w *world) {
			p := w.startWorker()
			n := task("root", task("child"))
			n.ID = "root"
			p.loseReplies("send")
			_, err := p.tryPush(n)
			expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
			if refusedBetween {
				p.fail(adapters.ErrNotSent, "send")
				_, err = p.tryPush(n)
				expect.ErrorIs(w.T, err, adapters.ErrUnreachable)
			}
			p.mend()
			ran := p.drain()
			p.push(n)
			expect.Equal(w.T, "what ran", append(ran, p.drain()...), []string{"root", "child"})
		})
	}
}

func TestTreesWithOneDedupIDRunOnceAndLeaveNoRow(t *testing.T) {
	onFIFO(t, func(w *world) {
		p := w.startWorker()
		n := task("root", task("child"))
		n.Dedup = "same"
		p.fail(adapters.ErrNotSent, "send")
		_, err := p.tryPush(n)
		expect.ErrorIs(w.T, err, adapters.ErrNotSent)
		p.mend()

		first, second := p.push(n), p.push(n)
		expect.Equal(w.T, "what ran", p.drain(), []string{"root", "child"})
		p.expect(first, adapters.Finished)
		p.expectGone(second)
		expect.Equal(w.T, "counts", p.counts("a"), adapters.Counts{adapters.Finished: 2})

		time.Sleep(5 * time.Minute)
		p.push(n)
		expect.Equal(w.T, "what ran later", p.drain(), []string{"root", "child"})
	})
}

func TestChildrenWithOneDedupIDLetTheirTreeFinish(t *testing.T) {
	onFIFO(t, func(w *world) {
		p := w.startWorker()
		child := task("child")
		child.Dedup = "same"
		root := p.push(task("root", child, child))
		p.drain()
		p.expect(root, adapters.Finished)
	})
}

func TestLostReplyToAForwardersClaimKeepsTheOrder(t *testing.T) {
	onFIFO(t, func(w *world) {
		p := w.start()
		p.push(task("early", task("1"), task("2")))
		p.push(task("late", task("3")))
		roots := p.take("a", "early", "late")
		expect.NoError(w.T, p.settle("a", attempt.Done(roots[0])))
		p.loseReplyAfter(1)
		p.a.Flush(w.Context())
		expect.NoError(w.T, p.settle("a", attempt.Done(roots[1])))
		w.startWorker()
		expect.Equal(w.T, "what ran", p.drain(), []string{"1", "2", "3"})
	})
}
