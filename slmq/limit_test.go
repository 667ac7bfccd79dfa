package slmq_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// A rate counts a start when the task is claimed. Tasks that were claimed while a
// slow job had the only slot would all start together after it, whatever the rate.
func TestNoTaskIsClaimedAheadOfAFreeSlotUnderARate(t *testing.T) {
	t.Parallel()
	rate := slmq.Limit{Starts: 5, Period: time.Second}
	for name, c := range map[string]struct {
		limit   slmq.Limit
		onQueue bool
		claimed int64
	}{
		"a job's rate":   {limit: rate, claimed: 1},
		"a queue's rate": {limit: rate, onQueue: true, claimed: 1},
		"a key's rate":   {limit: slmq.Limit{Keys: map[string]slmq.Limit{"acme": rate}}, claimed: 1},
		"no rate":        {limit: slmq.Limit{Running: 100}, claimed: 11},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := slots(1, 10)
			config.URL = rig.SQLite(t)
			r := rig.New(t, config, queuemanager.Options{})
			options := []slmq.Option{c.limit}
			if c.onQueue {
				backend, err := r.Resolve("q")
				expect.NoError(t, err)
				backend.Options, options = options, nil
			}
			r.Push("q", 20, slmq.Key("acme"))

			started, release := make(chan struct{}), make(chan struct{})
			defer close(release)
			noteStart := sync.OnceFunc(func() { close(started) })
			r.Start(rig.Job(func(context.Context, int) error {
				noteStart()
				<-release
				return nil
			}, options...), "q")
			<-started

			stats, err := adapters.Inspect(r.Driver("q")).Stats(t.Context())
			expect.NoError(t, err)
			if claimed := stats.Counts[adapters.Running]; claimed != c.claimed {
				t.Errorf("%d tasks are claimed, want %d", claimed, c.claimed)
			}
			if told := r.Logs.FilterMessageSnippet("prefetch").Len() > 0; told != (c.claimed == 1) {
				t.Errorf("the log tells that prefetch is off: %v", told)
			}
		})
	}
}
