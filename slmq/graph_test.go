package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// step returns a child whose job is that of a rig.
func step(name string, n int, after ...string) slmq.Task {
	return slmq.NewTask("job", n, slmq.Name(name), slmq.After(after...))
}

// chainOf returns steps that each wait for the next, and the last for some others.
func chainOf(length int, lastAfter ...string) []slmq.Task {
	steps := make([]slmq.Task, length)
	for i := range steps {
		steps[i] = step(strconv.Itoa(i), i, strconv.Itoa(i+1))
	}
	steps[length-1] = step(strconv.Itoa(length-1), length-1, lastAfter...)
	return steps
}

func TestLongChainIsRefusedOnlyWhereAnEventWouldPassAlongIt(t *testing.T) {
	queue := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, queuemanager.Options{}).Pusher().Queue("q")
	longest, tooLong := chainOf(adapters.MaxChain), chainOf(adapters.MaxChain+1)
	onEnded := slmq.OnEnded(slmq.NewTask("job", 0))
	empty := []slmq.Task{slmq.Graph().With(slmq.Name("0"))}
	for i := range adapters.MaxChain {
		empty = append(empty, slmq.Graph().With(slmq.Name(strconv.Itoa(i+1)), slmq.After(strconv.Itoa(i))))
	}
	expect.NoError(t, queue.Check(slmq.Graph(tooLong...)), queue.Check(slmq.Graph(longest...).With(onEnded)))
	for _, task := range []slmq.Task{
		slmq.Graph(tooLong...).With(onEnded),
		slmq.Graph(longest...).With(slmq.Children(step("last", 0, "0").With(onEnded))),
		slmq.Graph(slmq.Graph(longest...)).With(onEnded),
		slmq.Graph(empty...),
	} {
		expect.ErrorContains(t, queue.Check(task), "more than 2000 tasks wait for each other in one chain")
	}
}

func TestGraphIsRefusedWithThePath(t *testing.T) {
	r := rig.New(t, queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		"q": {URL: rig.SQLite(t), Priority: new(5)}, "bare": {},
	}}, queuemanager.Options{})
	queue, job := r.Pusher().Queue("q"), slmq.NewTask("job", 0)
	inside := func(steps ...slmq.Task) slmq.Task { return slmq.Graph(slmq.Graph(steps...).With(slmq.Name("outer"))) }
	half := step("b", 0, slices.Repeat([]string{"a"}, adapters.MaxDependencies/2+1)...)

	for _, c := range []struct {
		task slmq.Task
		text string
	}{
		{inside(step("a", 0, "x")), `child "outer": child "a" waits for "x", and no sibling has that name`},
		{inside(step("a", 0, "outer")), `"a" waits for "outer", and no sibling`},
		{inside(step("a", 0), step("a", 0)), `child "outer": two children have the name "a"`},
		{inside(step("a", 0, "a")), `cycle: "a" after "a"`},
		{
			inside(step("tail", 0, "b"), step("fine", 0), step("a", 0, "fine", "c"), step("b", 0, "a"), step("c", 0, "b")),
			`child "outer": the children wait for each other in a cycle: "b" after "a" after "c" after "b"`,
		},
		{slmq.Graph(chainOf(adapters.MaxTreeSize-1, "0")...), `"9" after 99989 more after "0"`},
		{slmq.Graph(inside(step("a", 0), half), inside(step("a", 0), half)), "more than 1000000 names"},
		{inside(step("", 0)), "the name is empty"},
		{step("a", 0), "only a child has siblings"},
		{job.With(slmq.OnEnded(job.With(slmq.After("a")))), `follow-up "job": only a child has siblings`},
		{job.With(slmq.OnEnded(job), slmq.OnEnded(job)), "OnEnded is given twice"},
		{slmq.NewTask("(graph)", nil), "reserved"},
		{slmq.Graph(job).With(slmq.Delay(time.Second)), "a task without a job takes only"},
		{slmq.Graph(job).With(slmq.Attempts(2)), "a task without a job takes only"},
		{inside(slmq.Graph(job).With(slmq.Group("g"))), `child "outer": child "(graph)": unsupported operation: a task without a job`},
		{slmq.Graph().With(slmq.InQueue("bare")), `set "store"`},
	} {
		expect.ErrorContains(t, queue.Check(c.task), c.text)
	}
	expect.NoError(t, queue.Check(slmq.Graph(job).With(slmq.Unique("k"), slmq.KeepResult(), slmq.Metadata("a", "b"))))
}

// notes is what the jobs of a test have seen.
type notes struct {
	mu    sync.Mutex
	lines []string
}

func (n *notes) add(values ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, strings.TrimSpace(fmt.Sprintln(values...)))
}

func (n *notes) sorted() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(slices.Values(n.lines))
}

// onlineAndOffline pushes a task to a store and to an offline queue, and expects the same notes from both.
func onlineAndOffline(t *testing.T, task slmq.Task, job func(ctx context.Context, n int, notes *notes) error, want ...string) {
	for name, url := range map[string]string{"SQLite": rig.SQLite(t), "Offline": "offline:"} {
		t.Run(name, func(t *testing.T) {
			var seen notes
			r := rig.New(t, queuemanager.Config{URL: url}, queuemanager.Options{})
			handler := rig.Job(func(ctx context.Context, n int) error { return job(ctx, n, &seen) }, slmq.Attempts(1))
			r.RunOffline([]slmq.Handler{handler})
			_, err := r.Pusher().Queue("q").PushTask(t.Context(), task)
			if !errors.Is(err, errDeclined) {
				expect.NoError(t, err)
			}
			if name != "Offline" {
				r.Start(handler, "q")
			}
			expect.Eventually(t, "the jobs have run", func() bool { return len(seen.sorted()) >= len(want) })
			expect.Equal(t, "what the jobs saw", seen.sorted(), want)
		})
	}
}

var errDeclined = errors.New("declined")

func TestJobReadsItsRelatives(t *testing.T) {
	const root, adder, reader, silent, followUp = 1, 2, 3, 4, 5
	task := slmq.NewTask("job", root, slmq.Metadata("tenant", "acme"), slmq.Metadata("slmq.tick", "noon"), slmq.Children(slmq.NewTask("job", adder)),
		slmq.OnEnded(slmq.Graph(slmq.NewTask("job", followUp))))
	onlineAndOffline(t, task, func(ctx context.Context, n int, notes *notes) error {
		run := slmq.Current(ctx)
		switch n {
		case silent:
			return nil
		case adder:
			inner := slmq.Graph(step("near", 20), step("reader", reader, "near")).With(slmq.After("far", "near", "silent"))
			notes.add("a cycle:", run.AddChildren(ctx, step("x", 0, "x")) != nil)
			return errors.Join(run.AddChildren(ctx, inner), run.SetResult("added"),
				run.AddChildren(ctx, step("far", 10), step("near", 11), step("silent", silent), step("other", 12)))
		case reader:
			far, farErr := slmq.Result[int](ctx, "far")
			near, nearErr := slmq.Result[int](ctx, "near")
			parent, parentErr := slmq.ParentResult[string](ctx)
			own, ownErr := run.Dependencies(ctx)
			notes.add("results:", far, near, parent, len(own), errors.Join(farErr, nearErr, parentErr, ownErr))
			_, none := slmq.Result[int](ctx, "silent")
			_, unknown := slmq.Result[int](ctx, "other")
			_, mistyped := slmq.Result[string](ctx, "far")
			notes.add("errors:", errors.Is(none, slmq.ErrNoResult), errors.Is(unknown, slmq.ErrNotFound), mistyped != nil)
		}
		if n == root || n == reader || n == followUp {
			metadata, err := run.RootMetadata(ctx)
			_, orphan := slmq.ParentResult[string](ctx)
			notes.add("metadata of", n, metadata["tenant"], run.Metadata()["slmq.tick"], err, errors.Is(orphan, slmq.ErrNotFound))
		}
		return run.SetResult(n)
	}, "a cycle: true", "errors: true true true", "metadata of 1 acme noon <nil> true", "metadata of 3 acme noon <nil> false",
		"metadata of 5 acme noon <nil> true", "results: 10 20 added 1 <nil>")
}

func TestOnEndedComesWhenTheRestWaitsForAFailure(t *testing.T) {
	const bad, report, never = -1, -2, -3
	task := slmq.Graph(
		step("total", never, "bad", "late").With(slmq.OnEnded(slmq.NewTask("job", report))), step("late", 2, "good"), step("bad", bad), step("good", 1),
	).With(slmq.OnEnded(slmq.NewTask("job", report)), slmq.OnFinished(slmq.NewTask("job", never)))
	onlineAndOffline(t, task, func(ctx context.Context, n int, notes *notes) error {
		switch n {
		case bad:
			return errDeclined
		case never:
			notes.add("a task ran out of turn")
		case report:
			tree, err := slmq.Current(ctx).Tree(ctx)
			var statuses []string
			for _, task := range tree {
				statuses = append(statuses, task.Name+":"+string(task.Status))
			}
			notes.add(statuses, err)
		}
		return nil
	}, "[:failed total:pending late:finished bad:failed good:finished] <nil>", "[total:pending] <nil>")
}

func TestJobReadsAllOfAWideFanByName(t *testing.T) {
	const width = adapters.MaxPage + 200
	var steps []slmq.Task
	var names []string
	for i := range width {
		names = append(names, strconv.Itoa(i))
		steps = append(steps, step(names[i], i))
	}
	onlineAndOffline(t, slmq.Graph(append(steps, step("sum", -1, names...))...), func(ctx context.Context, n int, notes *notes) error {
		if n >= 0 {
			return slmq.Current(ctx).SetResult(n)
		}
		right := 0
		for i, name := range names {
			if result, err := slmq.Result[int](ctx, name); err == nil && result == i {
				right++
			}
		}
		notes.add(right)
		return nil
	}, strconv.Itoa(width))
}

func TestTaskOutsideATreeNeedsNoStoreToAsk(t *testing.T) {
	_, err := slmq.Result[int](t.Context(), "a")
	expect.ErrorContains(t, err, "only a job")

	var seen notes
	r := rig.New(t, queuemanager.Config{}, queuemanager.Options{})
	r.Push("q", 1, slmq.Metadata("tenant", "acme"))
	r.Start(rig.Job(func(ctx context.Context, _ int) error {
		metadata, err := slmq.Current(ctx).RootMetadata(ctx)
		_, missing := slmq.Result[int](ctx, "a")
		seen.add(metadata["tenant"], err, errors.Is(missing, slmq.ErrNotFound))
		return nil
	}), "q")
	expect.Eventually(t, "the job has run", func() bool { return len(seen.sorted()) > 0 })
	expect.Equal(t, "what it saw", seen.sorted(), []string{"acme <nil> true"})
}
