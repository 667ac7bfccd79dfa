package mirror_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

// graphIsSkippedAndJoined has one graph pushed as a task without a job, and one added by a plain task.
func graphIsSkippedAndJoined(a *app) {
	steps := []slmq.Task{
		slmq.NewTask("join", 0, slmq.After("good", "bad")),
		slmq.Graph(slmq.NewTask("step", 7)).With(slmq.Name("good"), slmq.InQueue("steps")),
		slmq.NewTask("step", -1, slmq.Name("bad"), slmq.InQueue("steps")),
	}
	reports, joins := make(chan string, 10), make(chan string, 10)
	a.work(map[string]slmq.JobFunc[int]{
		"add": func(ctx context.Context, _ int) error {
			return slmq.Current(ctx).AddChildren(ctx, slmq.Graph(steps...).With(slmq.OnEnded(slmq.NewTask("report", 0))))
		},
		"step": func(ctx context.Context, n int) error {
			if n < 0 {
				return slmq.Bury(errors.New("declined"))
			}
			return slmq.Current(ctx).SetResult(n)
		},
		"join": func(ctx context.Context, _ int) error {
			good, err := slmq.Current(ctx).ChildrenOf(ctx, "good")
			if err != nil {
				return err
			}
			n, err := slmq.ResultOf[int](good[0])
			_, bad := slmq.Result[int](ctx, "bad")
			joins <- fmt.Sprint(n, errors.Is(bad, slmq.ErrSkipped))
			return err
		},
		"report": func(ctx context.Context, _ int) error {
			metadata, err := slmq.Current(ctx).RootMetadata(ctx)
			reports <- metadata["tenant"]
			return err
		},
	}, "graph", "steps")

	for tenant, root := range map[string]slmq.Task{
		"pushed": slmq.Graph(steps...).With(slmq.OnEnded(slmq.NewTask("report", 0))),
		"added":  slmq.NewTask("add", 0),
	} {
		id := a.push("graph", root.With(slmq.Metadata("tenant", tenant)))
		a.eventually("the report", func() bool { return len(reports) > 0 })
		expect.Equal(a, "the root's metadata", <-reports, tenant)
		expect.Equal(a, "joins before the skip", len(joins), 0)
		a.change("graph", adapters.Skip, id)
		a.wait("graph", id, nil)
		expect.Equal(a, "what the join read", <-joins, "7 true")
	}
	a.awaitBuried("steps", 0)
}

func plainTaskIsSkipped(a *app) {
	a.work(map[string]slmq.JobFunc[int]{"bad": func(context.Context, int) error { return slmq.Bury(errors.New("declined")) }}, "skip")
	id := a.push("skip", slmq.NewTask("bad", 0))
	a.wait("skip", id, slmq.ErrTaskFailed)
	a.awaitBuried("skip", 1)
	a.change("skip", adapters.Skip, id)
	info := a.wait("skip", id, nil)
	expect.Equal(a, "the task", fmt.Sprintf("%s, %v, %s", info.Job, info.Skipped, info.Error), "bad, true, skipped: declined")
	a.awaitBuried("skip", 0)
}
