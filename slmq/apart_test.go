package slmq_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
)

const apartSlots = 10

// settlingApart returns a rig whose broker asks for outcomes apart from claims, and shows each exchange to a function.
func settlingApart(t *testing.T, see func([]adapters.Settle, adapters.Claim, *adapters.Reply)) *rig.Rig {
	broker := &rig.Faulty{Exchanged: func(settles []adapters.Settle, claim adapters.Claim, reply *adapters.Reply) {
		reply.SettleApart = true
		see(settles, claim, reply)
	}}
	config := queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: apartSlots}}
	return rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{broker}})
}

func TestOutcomesThatGoApartDoNotWaitForSlowJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quick = 333
		var withClaims, alone atomic.Int64
		r := settlingApart(t, func(settles []adapters.Settle, claim adapters.Claim, _ *adapters.Reply) {
			if claim.Max > 0 {
				withClaims.Add(int64(len(settles)))
			} else {
				alone.Add(int64(len(settles)))
			}
		})
		r.Push("q", 2*quick)
		end := make(chan struct{})
		defer close(end)
		r.Start(rig.Job(func(_ context.Context, n int) error {
			if n >= quick {
				<-end
			}
			return nil
		}), "q")

		time.Sleep(3 * time.Millisecond)
		expect.Equal(t, "outcomes with claims", withClaims.Load(), 0)
		expect.Equal(t, "outcomes in calls of their own", alone.Load(), quick)
	})
}

func TestOutcomesThatGoApartAndFailDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		r := settlingApart(t, func(settles []adapters.Settle, _ adapters.Claim, reply *adapters.Reply) {
			if !mended.Load() {
				reply.Errors = batch.Fail(len(settles), errors.New("the disk is full"))
			}
		})
		r.Push("q", 1000)
		r.Start(rig.Job(func(context.Context, int) error { return nil }), "q")

		time.Sleep(5 * time.Second)
		expect.Equal(t, "runs with no outcome taken", len(r.Outcomes()), 2*apartSlots+96)
		mended.Store(true)
		time.Sleep(time.Minute)
		expect.Equal(t, "runs", len(r.Outcomes()), 1000)
	})
}
