package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func open(t *testing.T, url string) (*rig.Rig, *inspect.Queue) {
	r := rig.New(t, queuemanager.Config{URL: url}, everyAdapter())
	return r, queueOf(t, r, "q")
}

func postgresURL(t *testing.T) string { return testserver.PostgresURL(testserver.Postgres(t).Addr) }

func onEveryStore(t *testing.T, test func(t *testing.T, r *rig.Rig, q *inspect.Queue)) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"SQLite":   rig.SQLite,
		"Redis":    func(t *testing.T) string { return "redis://" + testserver.Redis(t).Addr },
		"Postgres": postgresURL,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, q := open(t, url(t))
			test(t, r, q)
		})
	}
}

func count(t *testing.T, q *inspect.Queue, status adapters.Status) int {
	stats, err := q.Stats(t.Context())
	expect.NoError(t, err)
	return int(stats.Counts[status])
}

func all(t *testing.T, q *inspect.Queue, filter inspect.Filter, order inspect.Order) (ids []string) {
	for task, err := range q.All(t.Context(), filter, order) {
		expect.NoError(t, err)
		ids = append(ids, task.ID)
	}
	return ids
}

func TestPagesAddUpToTheSelection(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		tasks := make([]slmq.Task, 620)
		for i := range tasks {
			tasks[i] = slmq.NewTask(fmt.Sprint("job-", i%2), nil, slmq.Priority(i%3), slmq.Metadata("User", fmt.Sprint(i%40, ";")))
		}
		ids, err := r.Pusher().Queue("q").PushTasks(t.Context(), tasks...)
		expect.NoError(t, err)

		rapid.Check(t, func(t *rapid.T) {
			user := rapid.IntRange(0, 40).Draw(t, "user")
			query := inspect.Query{
				Filter:   inspect.Filter{Search: fmt.Sprint("uSER=", user, ";"), Job: rapid.SampledFrom([]string{"", "job-1"}).Draw(t, "job")},
				Order:    rapid.SampledFrom([]inspect.Order{inspect.Oldest, inspect.Newest, inspect.ByPriority}).Draw(t, "order"),
				Limit:    rapid.IntRange(7, 17).Draw(t, "limit"),
				Patience: time.Duration(rapid.IntRange(0, 1).Draw(t, "testTimeout")),
			}
			var want, got []string
			for i := user; user < 40 && i < len(ids) && (query.Job == "" || user%2 == 1); i += 40 {
				want = append(want, ids[i])
			}
			switch query.Order {
			case inspect.Newest:
				slices.Reverse(want)
			case inspect.ByPriority:
				slices.SortStableFunc(want, func(a, b string) int { return slices.Index(ids, b)%3 - slices.Index(ids, a)%3 })
			}
			for more := true; more; more = query.Cursor != "" {
				page, err := q.List(t.Context(), query)
				if err != nil || len(page.Tasks) > query.Limit || query.Patience == 0 && page.Next != "" && len(page.Tasks) < query.Limit {
					t.Fatalf("a page of %d tasks: %v", len(page.Tasks), err)
				}
				for _, task := range page.Tasks {
					got = append(got, task.ID)
				}
				query.Cursor = page.Next
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		})
	})
}

func TestPayloadsAreSearchedOnRequest(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		id, err := r.Pusher().Queue("q").Push(t.Context(), "job", "Ann@example.com")
		expect.NoError(t, err)
		r.Push("q", 60)
		expect.Equal(t, "without payloads", len(all(t, q, inspect.Filter{Search: "ann@"}, inspect.Newest)), 0)
		expect.Equal(t, "with payloads", strings.Join(all(t, q, inspect.Filter{Search: "ann@", Payloads: true}, inspect.Newest), " "), id)
	})
}

func TestFailuresAreGroupedByCause(t *testing.T) {
	t.Parallel()
	r, q := open(t, rig.SQLite(t))
	messages := []string{
		"order 7 of ann@example.com: dial tcp 10.0.0.1:5432 after 1.5s", "order 1234 of bob@example.org: dial tcp 10.0.0.22:5432 after 20ms\ntrace",
		"order dcs9hmpksdufk36cb8tg of c@d.nl: dial tcp 10.0.0.1:1 after 1m0s",
		"no user 0b8e4c1e-aaaa-4bbb-8ccc-dddddddddddd in s3", "no user fb8e4c1e-aaaa-4bbb-8ccc-ddddddddddd1 in s3",
		"exit status 1", "exit status 2",
	}
	r.Push("q", len(messages))
	r.Start(rig.Job(func(_ context.Context, i int) error { return slmq.Bury(errors.New(messages[i])) }), "q")
	expect.Eventually(t, "all have failed", func() bool { return count(t, q, adapters.Failed) == len(messages) })

	failures, err := q.Failures(t.Context(), 0)
	expect.NoError(t, err)
	var got []string
	for _, group := range failures.Groups {
		got = append(got, fmt.Sprint(group.Count, " ", group.Cause))
		expect.Equal(t, "tasks that its filter selects", len(all(t, q, group.Filter(), inspect.Oldest)), group.Count)
	}
	expect.Equal(t, "groups", strings.Join(got, "|"), "3 order # of #: dial tcp # after #|2 no user # in s3|1 exit status 1|1 exit status 2")
	expect.Equal(t, "partial", failures.Partial, false)
}

func TestFollow(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		old := r.Push("q", 1100)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		want, got := slices.Clone(old[1098:]), 0
		for task, err := range q.Follow(ctx, inspect.Filter{}, 2) {
			expect.NoError(t, err)
			if task.ID != want[got] {
				t.Fatalf("task %d is %s, want %s", got, task.ID, want[got])
			}
			switch got++; got {
			case 2: // this brings older tasks into view, which are no news
				expect.NoError(t, errors.Join(q.Change(ctx, adapters.Change{Action: adapters.Delete}, old[500:550]...)...))
				expect.NoError(t, errors.Join(q.Change(ctx, adapters.Change{Action: adapters.Cancel}, old[900])...))
				want = append(want, old[900])
			case 3:
				want = append(want, r.Push("q", 1200)...)
			case len(want):
				return
			}
		}
		t.Fatalf("saw %d of %d tasks", got, len(want))
	})
}

func TestDescendants(t *testing.T) {
	t.Parallel()
	r, q := open(t, rig.SQLite(t))
	id, err := r.Pusher().Queue("q").Push(t.Context(), "root", nil,
		slmq.Children(slmq.NewTask("a", nil, slmq.Children(slmq.NewTask("b", nil))), slmq.NewTask("c", nil)))
	expect.NoError(t, err)
	for limit, want := range map[int]string{2: "a1 b2 true", 3: "a1 b2 c1 false"} {
		nodes, more, err := q.Descendants(t.Context(), id, limit)
		expect.NoError(t, err)
		got := ""
		for _, node := range nodes {
			got += fmt.Sprint(node.Job, node.Depth, " ")
		}
		expect.Equal(t, "descendants", fmt.Sprint(got, more), want)
	}
}

func TestWhatBeanstalkdCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	r, q := open(t, "beanstalk://"+testserver.Beanstalkd(t).Addr)
	ctx, id := t.Context(), r.Push("q", 3)[0]
	_, list := q.List(ctx, inspect.Query{})
	_, throughput := q.Throughput(ctx, time.Hour)
	_, purgeSome := q.ChangeAll(ctx, adapters.Change{Action: adapters.Delete}, inspect.Filter{Job: "other"}, nil)
	for i, err := range []error{list, throughput, purgeSome, q.Pause(ctx), q.Change(ctx, adapters.Change{Action: adapters.Cancel}, id)[0]} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	outcome, err := q.ChangeAll(ctx, adapters.Change{Action: adapters.Delete}, inspect.Filter{}, nil)
	expect.NoError(t, err)
	expect.Equal(t, "purge", outcome, inspect.Outcome{Changed: 3, Estimated: true})
	expect.Equal(t, "waiting", count(t, q, adapters.Waiting), 0)
}

func TestBadRequestsAreInvalid(t *testing.T) {
	t.Parallel()
	_, q := open(t, rig.SQLite(t))
	ctx := t.Context()
	_, status := inspect.ParseStatus("done")
	_, order := q.List(ctx, inspect.Query{Order: "size"})
	_, limit := q.List(ctx, inspect.Query{Limit: -1})
	_, retry := q.ChangeAll(ctx, adapters.Change{Action: adapters.Retry}, inspect.Filter{Status: adapters.Finished}, nil)
	for i, err := range []error{status, order, limit, retry, q.Change(ctx, adapters.Change{Action: adapters.Edit}, "id")[0]} {
		if !errors.Is(err, inspect.ErrInvalid) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	parsed, err := inspect.ParseStatus(" Failed ")
	expect.NoError(t, err)
	expect.Equal(t, "status", parsed, adapters.Failed)
}
