package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

func TestWhatIsDownIsUnknownAndNeverZero(t *testing.T) {
	t.Parallel()
	broker, store := testserver.Beanstalkd(t), testserver.Redis(t)
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{
		"local": {},
		"mail":  {URL: "beanstalk://" + broker.Addr, Store: rig.SQLite(t), Fallback: rig.SQLite(t), Profiles: []string{"gpu"}},
		"hooks": {URL: "redis://" + store.Addr},
		"bare":  {URL: "beanstalk://" + broker.Addr},
	}}, everyAdapter())
	r.Push("local", 1)
	r.Push("hooks", 20)
	r.Push("mail", 2)
	r.Start(rig.Job(func(context.Context, int) error { return nil }), "mail")
	totals := func(names ...string) string {
		var totals inspect.Totals
		for _, name := range names {
			stats, _ := queueOf(t, r, name).Stats(t.Context())
			totals.Add(stats)
		}
		return fmt.Sprint(totals.Tasks(adapters.Waiting), " waiting; workers: ", totals.Workers())
	}
	expect.Eventually(t, "all is known", func() bool { return totals("local", "hooks", "mail") == "23 waiting; workers: 1" })
	expect.Equal(t, "without a store", totals("local", "bare"), "1 waiting; workers: unknown")
	stats, err := queueOf(t, r, "mail").Stats(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "profiles without a worker", fmt.Sprint(stats.UnservedProfiles()), "[default]")

	store.Kill()
	expect.Equal(t, "with one broker down", totals("local", "hooks"), "at least 1 waiting; workers: unknown")
	broker.Kill()
	r.Push("mail", 3)
	stats, err = queueOf(t, r, "mail").Stats(t.Context())
	expect.Equal(t, "the error", errors.Is(err, adapters.ErrUnreachable), true)
	expect.Equal(t, "what the store and the spool know", fmt.Sprint(stats.Counts == nil, len(stats.Workers), stats.Spooled), "true 1 3")
	expect.Equal(t, "with two down", totals("hooks", "mail"), "unknown waiting; workers: at least 1")
}

func TestQueuesAreListedByWhicheverOfBrokerAndStoreIsUp(t *testing.T) {
	t.Parallel()
	broker, store := testserver.Beanstalkd(t), testserver.Redis(t)
	r := rig.New(t, queuemanager.Config{URL: "beanstalk://" + broker.Addr, Store: "redis://" + store.Addr}, everyAdapter())
	r.Push("plain", 1)
	expect.NoError(t, queueOf(t, r, "paused").Pause(t.Context()))
	lists := func(name string) {
		t.Helper()
		names, err := inspect.New(r.Manager).Queues(t.Context())
		if !slices.Contains(names, name) || !errors.Is(err, adapters.ErrUnreachable) {
			t.Errorf("got %v and the error %v", names, err)
		}
	}
	broker.Kill()
	lists("paused")
	broker.Restart()
	expect.Eventually(t, "the broker is back", func() bool {
		_, err := r.Pusher().Queue("plain").Push(t.Context(), "job", nil)
		return err == nil
	})
	store.Kill()
	lists("plain")
}
