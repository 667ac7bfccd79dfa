package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmq"
)

func volume() int {
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		return 100_000
	}
	return 1_600
}

// changeAll checks that the work moves in chunks, and lets another client act between any two.
func changeAll(t *testing.T, q *inspect.Queue, action adapters.Action, filter inspect.Filter, between func()) inspect.Outcome {
	done := 0
	outcome, err := q.ChangeAll(t.Context(), adapters.Change{Action: action}, filter, func(o inspect.Outcome) {
		if o.Changed-done > adapters.MaxPage {
			t.Errorf("one step changed %d tasks", o.Changed-done)
		}
		if o.Changed > done {
			between()
		}
		done = o.Changed
	})
	expect.NoError(t, err)
	return outcome
}

func TestPurgeEndsWhileTasksArrive(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		r.Push("q", volume(), slmq.Profile("gpu"))
		spared := r.Push("q", 5)
		outcome := changeAll(t, q, adapters.Delete, inspect.Filter{Profile: "gpu"}, func() {
			spared = append(spared, r.Push("q", 10, slmq.Profile("gpu"))...)
		})
		expect.Equal(t, "outcome", outcome, inspect.Outcome{Changed: volume()})
		expect.Equal(t, "the other tasks are left", slices.Equal(all(t, q, inspect.Filter{}, inspect.Oldest), spared), true)
	})
}

func TestRetryAllEndsWhileTasksFailAgain(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		r.Push("q", volume())
		changeAll(t, q, adapters.Cancel, inspect.Filter{}, func() {})
		r.Start(rig.Job(func(context.Context, int) error { return slmq.Bury(errors.New("again")) }), "q")
		outcome := changeAll(t, q, adapters.Retry, inspect.Filter{}, func() {
			expect.Eventually(t, "the chunk has failed again", func() bool { return count(t, q, adapters.Failed) == volume() })
		})
		expect.Equal(t, "outcome", outcome, inspect.Outcome{Changed: volume()})
		expect.Equal(t, "runs", len(r.Outcomes()), volume())
	})
}

func TestRetryAllKeepsTheOrder(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		ids := r.Push("q", 700)
		changeAll(t, q, adapters.Cancel, inspect.Filter{}, func() {})
		changeAll(t, q, adapters.Retry, inspect.Filter{}, func() {})
		expect.Equal(t, "due in the order of the push", slices.Equal(all(t, q, inspect.Filter{}, inspect.ByDue), ids), true)
	})
}

func TestChangeAnswersForEachID(t *testing.T) {
	t.Parallel()
	r, q := open(t, rig.SQLite(t))
	ids := r.Push("q", 1100)
	ids[1050] = "absent"
	errs := q.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, ids...)
	expect.Equal(t, "the absent task", errors.Is(errs[1050], adapters.ErrNotFound), true)
	var outcome inspect.Outcome
	expect.NoError(t, outcome.Add(ids, errs))
	expect.Equal(t, "outcome", outcome, inspect.Outcome{Changed: 1099, Skipped: 1})
}

// The context ends at any moment, also in the middle of a call.
func TestAStoppedChangeTellsExactlyHowFarItGot(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		left, stopped := len(r.Push("q", 1600)), 0
		for patience := 100 * time.Microsecond; left > 0; patience *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			outcome, err := q.ChangeAll(ctx, deletion, inspect.Filter{}, nil)
			cancel()
			if left -= outcome.Changed; err != nil && outcome.Changed > 0 {
				stopped++
			}
			expect.Equal(t, "unconfirmed", outcome.Unconfirmed, 0)
			expect.Equal(t, "the tasks that are left", count(t, q, adapters.Waiting), left)
		}
		t.Logf("%d changes were stopped midway", stopped)
	})
}

func TestACancelledChangeOrPreviewSaysThatItIsNotWhole(t *testing.T) {
	t.Parallel()
	r, q := open(t, rig.SQLite(t))
	r.Push("q", 1100)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	preview, err := q.PreviewAll(ctx, deletion, inspect.Filter{}, func(inspect.Preview) { cancel() })
	if err == nil || preview.Count() != "at least 500 tasks" || !preview.Until.IsZero() {
		t.Errorf("got %+v, %v", preview, err)
	}

	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	outcome, err := q.ChangeAll(ctx, deletion, inspect.Filter{}, func(inspect.Outcome) { cancel() })
	if err == nil || outcome.Changed != 500 || count(t, q, adapters.Waiting) != 600 {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestAPurgeOfBeanstalkdDoesNotCountTheTaskThatRuns(t *testing.T) {
	t.Parallel()
	r, q := open(t, "beanstalk://"+testserver.Beanstalkd(t).Addr)
	r.Push("q", 5)
	_, err := r.Driver("q").Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Hour})
	expect.NoError(t, err)
	preview, err := q.PreviewAll(t.Context(), deletion, inspect.Filter{}, nil)
	expect.NoError(t, err)
	expect.Equal(t, "preview", fmt.Sprint(preview.Count(), preview.Notes()), "about 5 tasks[1 is running, and may run to its end.]")
	outcome, err := q.ChangeAll(t.Context(), deletion, inspect.Filter{}, nil)
	expect.NoError(t, err)
	expect.Equal(t, "outcome", outcome, inspect.Outcome{Changed: 4, Skipped: 1, Estimated: true})
}

// lostBroker answers every change but the first with an error.
type lostBroker struct {
	adapters.Inspector
	err   error
	calls int
}

func (b *lostBroker) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	b.calls++
	if b.calls == 1 {
		return b.Inspector.Change(ctx, change, ids)
	}
	return batch.Fail(len(ids), b.err)
}

func TestTasksWithoutAnAnswerAreUnconfirmed(t *testing.T) {
	t.Parallel()
	tree := named("root", slmq.Children(named("a"), named("b")))
	for name, c := range map[string]struct {
		tasks []slmq.Task
		err   error
		want  inspect.Outcome
	}{
		"plain":    {slices.Repeat([]slmq.Task{named("a")}, 1100), adapters.ErrUnreachable, inspect.Outcome{Changed: 500, Unconfirmed: 500}},
		"not sent": {slices.Repeat([]slmq.Task{named("a")}, 600), adapters.ErrNotSent, inspect.Outcome{Changed: 500}},
		"a tree": {
			append([]slmq.Task{tree}, slices.Repeat([]slmq.Task{named("a")}, 10)...), adapters.ErrUnreachable,
			inspect.Outcome{Changed: 10, Unconfirmed: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := openTrees(t, rig.SQLite(t))
			s.push(c.tasks...)
			s.q.WrapBroker(func(broker adapters.Inspector) adapters.Inspector { return &lostBroker{Inspector: broker, err: c.err} })
			outcome, err := s.q.ChangeAll(t.Context(), deletion, inspect.Filter{}, nil)
			expect.Equal(t, "the error is the broker's", errors.Is(err, c.err), true)
			expect.Equal(t, "outcome", outcome, c.want)
		})
	}
}
