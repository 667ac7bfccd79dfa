package sqs_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/decorator/relay"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/worker"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestAFIFOTaskOutlastsADayWithoutItsStore(t *testing.T) {
	t.Parallel()
	s := newStub(t)
	q := open(t, urlAt(s.addr), "q.fifo")
	var outage time.Duration
	for receives := 1; outage < 24*time.Hour; receives++ {
		s.nextReceive(reply{body: object{"Messages": []object{stored("a", "", time.Now(), receives)}}})
		d := q.take(1)[0]
		if d.Tally.Lost > 0 {
			t.Fatalf("the task lost a lease after %v", outage)
		}
		q.settle(relay.Postpone(d))
		outage += time.Duration(s.entries("ChangeMessageVisibilityBatch")[receives-1].VisibilityTimeout) * time.Second
	}
}

func TestOnlyAFIFOTaskThatLacksSomethingWaitsLongerEachTime(t *testing.T) {
	t.Parallel()
	returning := func(err error) slmq.Handler {
		return slmq.Handle(slmq.Define[struct{}]("job"), slmq.JobFunc[struct{}](func(context.Context, struct{}) error { return err }))
	}
	for name, c := range map[string]struct {
		handler slmq.Handler
		seconds int
	}{
		"an unknown job":      {slmq.Handle(slmq.Define[int]("other"), slmq.JobFunc[int](func(context.Context, int) error { return nil })), 300},
		"a KMS that is down":  {returning(worker.PutBack(errors.New("no key"))), 300},
		"a job's own release": {returning(slmq.Release(2 * time.Second)), 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStub(t)
			s.nextReceive(reply{body: object{"Messages": []object{stored("a", "", time.Now(), 10)}}})
			r := rig.New(t, queuemanager.Config{URL: urlAt(s.addr)}, queuemanager.Options{Adapters: []adapters.Adapter{sqs.Adapter{}}})
			r.Start(c.handler, "q.fifo")
			expect.Eventually(t, "the task is put back", func() bool { return len(s.entries("ChangeMessageVisibilityBatch")) > 0 })
			expect.Equal(t, "the wait", s.entries("ChangeMessageVisibilityBatch")[0].VisibilityTimeout, c.seconds)
		})
	}
}
