package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/slmq"
)

// Month is one tenant's billing period.
type Month struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

// Invoice is what one customer owes.
type Invoice struct {
	Month    Month  `json:"month"`
	Customer string `json:"customer"`
	Cents    int    `json:"cents"`
}

// The jobs of a billing run.
var (
	MeasureUsage  = slmq.Define[Month]("measure-usage")
	AddInvoices   = slmq.Define[Month]("add-invoices")
	ChargeInvoice = slmq.Define[Invoice]("charge-invoice")
	SendTotal     = slmq.Define[Month]("send-total")
	SendFailures  = slmq.Define[Month]("send-failures")
)

// billingTask is the graph of one run. The total waits for "invoices" and all the children that it adds.
func billingTask(month Month) slmq.Task {
	return slmq.Graph(
		MeasureUsage.Task(month, slmq.Name("usage")),
		AddInvoices.Task(month, slmq.Name("invoices"), slmq.After("usage")),
		SendTotal.Task(month, slmq.Name("total"), slmq.After("invoices")),
	).With(slmq.OnEnded(SendFailures.Task(month)))
}

// NewMeasureUsage returns a job whose result is what each customer owes.
func NewMeasureUsage(services Services) slmq.JobFunc[Month] {
	return func(ctx context.Context, month Month) error {
		usage, err := services.Usage(ctx, month)
		if err != nil {
			return err
		}
		return slmq.Current(ctx).SetResult(usage)
	}
}

// NewAddInvoices returns a job that adds a child for each customer, named after them.
func NewAddInvoices() slmq.JobFunc[Month] {
	return func(ctx context.Context, month Month) error {
		usage, err := slmq.Result[map[string]int](ctx, "usage")
		if err != nil {
			return err
		}
		var invoices []slmq.Task
		for _, customer := range slices.Sorted(maps.Keys(usage)) {
			invoice := Invoice{Month: month, Customer: customer, Cents: usage[customer]}
			invoices = append(invoices, ChargeInvoice.Task(invoice, slmq.Name(customer)))
		}
		return slmq.Current(ctx).AddChildren(ctx, invoices...)
	}
}

// NewChargeInvoice returns a job whose result is the amount paid. It buries a declined invoice, for an operator
// to retry or skip.
func NewChargeInvoice(services Services) slmq.JobFunc[Invoice] {
	return func(ctx context.Context, invoice Invoice) error {
		// Unlike the task's id, this key is the same if the month is billed a second time.
		key := invoice.Month.Tenant + "/" + invoice.Month.Name + "/" + invoice.Customer
		err := services.Charge(ctx, key, invoice)
		if errors.Is(err, ErrDeclined) {
			return slmq.Bury(err)
		} else if err != nil {
			return err
		}
		return slmq.Current(ctx).SetResult(invoice.Cents)
	}
}

// NewSendTotal returns a job that adds up the invoices that were not skipped.
func NewSendTotal(services Services) slmq.JobFunc[Month] {
	return func(ctx context.Context, month Month) error {
		invoices, err := slmq.Current(ctx).ChildrenOf(ctx, "invoices")
		if err != nil {
			return err
		}
		total := 0
		for _, invoice := range invoices {
			cents, err := slmq.ResultOf[int](invoice)
			if err != nil && !errors.Is(err, slmq.ErrSkipped) {
				return err
			}
			total += cents
		}
		return services.Mail(ctx, month.Tenant, fmt.Sprintf("%s: %d cents paid", month.Name, total))
	}
}

// NewSendFailures returns a follow-up that runs once all that can be charged has been, and lists what failed.
func NewSendFailures(services Services) slmq.JobFunc[Month] {
	return func(ctx context.Context, month Month) error {
		tree, err := slmq.Current(ctx).Tree(ctx)
		if err != nil {
			return err
		}
		var failures []string
		for _, task := range tree {
			// The ancestors of a failed task count as failed too.
			if task.Status == slmq.StatusFailed && task.Children == 0 {
				failures = append(failures, fmt.Sprintf("%s (%s)", task.Name, task.Error))
			}
		}
		if len(failures) == 0 {
			return nil
		}
		return services.Mail(ctx, month.Tenant, month.Name+": held up by "+strings.Join(failures, ", "))
	}
}
