package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/slmq/go-slmq/slmq"
)

// The total waits for the invoices and for the exchange rate, and reads their results.
func ExampleGraph() {
	invoice, rate, total := slmq.Define[int]("invoice"), slmq.Define[string]("rate"), slmq.Define[string]("total")
	ctx := context.Background()
	billing, stop := startExampleQueue(ctx,
		slmq.Handle(invoice, slmq.JobFunc[int](func(ctx context.Context, hours int) error { return slmq.Current(ctx).SetResult(50 * hours) })),
		slmq.Handle(rate, slmq.JobFunc[string](func(ctx context.Context, _ string) error { return slmq.Current(ctx).SetResult(1.5) })),
		slmq.Handle(total, slmq.JobFunc[string](addUp)))
	defer stop()

	id, err := billing.PushTask(ctx, slmq.Graph(
		slmq.Graph(invoice.Task(3), invoice.Task(5)).With(slmq.Name("invoices")),
		rate.Task("EUR", slmq.Name("rate")),
		total.Task("March", slmq.After("invoices", "rate")),
	))
	if err != nil {
		log.Fatal(err)
	}
	graph, err := billing.Wait(ctx, id)
	fmt.Println(graph.Status, err)
	// Output:
	// March 600
	// finished <nil>
}

func addUp(ctx context.Context, month string) error {
	rate, err := slmq.Result[float64](ctx, "rate")
	if err != nil {
		return err
	}
	invoices, err := slmq.Current(ctx).ChildrenOf(ctx, "invoices")
	if err != nil {
		return err
	}
	sum := 0
	for _, invoice := range invoices {
		amount, err := slmq.ResultOf[int](invoice)
		if err != nil && !errors.Is(err, slmq.ErrSkipped) {
			return err
		}
		sum += amount
	}
	fmt.Println(month, rate*float64(sum))
	return nil
}

// The report comes when the second card has been charged too, although the first was declined before.
func ExampleOnEnded() {
	charge, report := slmq.Define[string]("charge"), slmq.Define[string]("report")
	ctx, reported := context.Background(), make(chan struct{})
	billing, stop := startExampleQueue(ctx,
		slmq.Handle(charge, slmq.JobFunc[string](func(_ context.Context, card string) error {
			if card == "expired" {
				return slmq.Bury(errors.New("declined"))
			}
			return nil
		})),
		slmq.Handle(report, slmq.JobFunc[string](func(ctx context.Context, _ string) error {
			defer close(reported)
			tree, err := slmq.Current(ctx).Tree(ctx)
			for _, task := range tree {
				fmt.Println(task.Job, task.Status)
			}
			return err
		})))
	defer stop()

	_, err := billing.PushTask(ctx, slmq.Graph(charge.Task("expired"), charge.Task("valid")).With(slmq.OnEnded(report.Task("March"))))
	if err != nil {
		log.Fatal(err)
	}
	<-reported
	// Output:
	// (graph) failed
	// charge failed
	// charge finished
}
