package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmqtest"
)

// fakeServices records the calls that succeed. Each test uses one queue, so calls come one at a time.
type fakeServices struct {
	printingServices
	calls  []string
	errors map[string]error // by call
}

func (f *fakeServices) call(text string) error {
	err := f.errors[text]
	if err == nil {
		f.calls = append(f.calls, text)
	}
	return err
}

func (f *fakeServices) Charge(_ context.Context, key string, _ Invoice) error {
	return f.call("charge " + key)
}

func (f *fakeServices) Post(_ context.Context, event Event) error {
	return f.call(event.Tenant + " " + event.Customer + " " + event.Type)
}

func (f *fakeServices) Index(_ context.Context, products []Product) error {
	var titles []string
	for _, product := range products {
		titles = append(titles, product.Title)
	}
	return f.call(strings.Join(titles, "+"))
}

func (f *fakeServices) Mail(_ context.Context, tenant, text string) error {
	return f.call("mail " + tenant + " " + text)
}

type testApp struct {
	*slmqtest.Harness
	t        *testing.T
	api      *API
	manager  *queuemanager.Manager
	services *fakeServices
}

func start(t *testing.T) *testApp {
	a := &testApp{t: t, services: &fakeServices{errors: map[string]error{}}}
	a.Harness = slmqtest.App(t, App, fx.Provide(func() Services { return a.services }), fx.Populate(&a.api, &a.manager))
	return a
}

func (a *testApp) request(method, target string, status int) string {
	a.t.Helper()
	w := httptest.NewRecorder()
	a.api.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	expect.Equal(a.t, "the status of "+target, w.Code, status)
	return strings.TrimSpace(w.Body.String())
}

func (a *testApp) ok(method, target string) string {
	a.t.Helper()
	return a.request(method, target, http.StatusOK)
}

// expectCalls runs the tasks that are due, and checks what they asked of the services.
func (a *testApp) expectCalls(want ...string) []slmqtest.Outcome {
	a.t.Helper()
	outcomes := a.Drain()
	expect.Equal(a.t, "the calls", a.services.calls, want)
	a.services.calls = nil
	return outcomes
}

func TestTotalAddsUpTheInvoices(t *testing.T) {
	a := start(t)
	a.ok("POST", "/acme/billing?month=May")
	a.expectCalls("charge acme/May/ann", "charge acme/May/bob", "charge acme/May/cy", "mail acme May: 2000 cents paid")
}

func TestDeclinedInvoiceHoldsTheTotalUntilItIsSkipped(t *testing.T) {
	a := start(t)
	a.services.errors["charge acme/May/bob"] = ErrDeclined
	id := a.ok("POST", "/acme/billing?month=May")
	a.expectCalls("charge acme/May/ann", "charge acme/May/cy", "mail acme May: held up by bob (the card was declined)")

	queue, err := inspect.New(a.manager).Queue(billingQueue)
	expect.NoError(t, err)
	expect.NoError(t, queue.Change(t.Context(), adapters.Change{Action: adapters.Skip}, id)...)
	a.expectCalls("mail acme May: 1500 cents paid")
}

func TestEventHoldsItsCustomersNextUntilTheDeadline(t *testing.T) {
	for name, failure := range map[string]error{
		"500": errors.New("server error"),
		"429": &TooManyRequestsError{RetryAfter: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t)
			a.services.errors["acme ann ordered"] = failure
			a.ok("POST", "/acme/events?customer=ann&type=ordered")
			a.ok("POST", "/acme/events?customer=ann&type=paid")
			expect.Equal(t, "the first attempt", a.RunNext(hooksQueue).Status, events.JobStatusFailureRecoverable)

			a.Advance(71 * time.Hour)
			expect.Equal(t, "an attempt in time", a.RunNext(hooksQueue).Status, events.JobStatusFailureRecoverable)
			a.Advance(2 * time.Hour)
			expect.Equal(t, "the last attempt", a.RunNext(hooksQueue).Status, events.JobStatusFailure)
			a.Advance(2 * time.Hour)
			a.expectCalls("acme ann paid")
		})
	}
}

func TestTenantsTakeTurns(t *testing.T) {
	a := start(t)
	for _, customer := range []string{"ann", "bob", "cy"} {
		a.ok("POST", "/acme/events?type=paid&customer="+customer)
	}
	a.ok("POST", "/zenith/events?type=paid&customer=ann")
	a.expectCalls("acme ann paid", "zenith ann paid", "acme bob paid", "acme cy paid")
}

func TestTooManyRequestsPausesOnlyThatTenant(t *testing.T) {
	a := start(t)
	a.services.errors["acme ann paid"] = &TooManyRequestsError{RetryAfter: time.Hour}
	a.ok("POST", "/acme/events?type=paid&customer=ann")
	a.expectCalls()

	a.ok("POST", "/acme/events?type=paid&customer=bob")
	a.ok("POST", "/zenith/events?type=paid&customer=ann")
	a.expectCalls("zenith ann paid")

	clear(a.services.errors)
	a.Advance(2 * time.Hour)
	a.expectCalls("acme bob paid", "acme ann paid")
}

func TestLastEditsAreIndexedInOneCall(t *testing.T) {
	a := start(t)
	a.ok("PUT", "/acme/products/1?title=Shoe")
	a.ok("PUT", "/acme/products/1?title=Shoes")
	a.ok("PUT", "/zenith/products/1?title=Hats")
	a.ok("PUT", "/zenith/products/2?title=")
	a.Advance(time.Minute)

	statuses := map[events.JobStatus]int{}
	for _, outcome := range a.expectCalls("Shoes+Hats") {
		statuses[outcome.Status]++
	}
	expect.Equal(t, "the outcomes", statuses, map[events.JobStatus]int{events.JobStatusSuccess: 2, events.JobStatusFailure: 1})
}

func TestTenantSchedulesAReport(t *testing.T) {
	const day = 24 * time.Hour
	a := start(t)
	noon := a.Now().UTC().Truncate(day).Add(day + 12*time.Hour)
	a.Advance(noon.Sub(a.Now()))
	reportOfDay := func(n int) string {
		return "mail acme sales as of " + noon.AddDate(0, 0, n).Format(time.DateOnly) + " 00:00:00"
	}

	a.request("PUT", "/acme/reports/sales?cron=often", http.StatusBadRequest)
	a.ok("PUT", "/acme/reports/sales?cron=@daily")
	a.Advance(3 * day) // no job runs meanwhile, so the second and third ticks are dropped
	a.expectCalls(reportOfDay(1))

	a.ok("POST", "/acme/reports/sales/pause")
	expect.Equal(t, "its list", a.ok("GET", "/acme/reports"), "acme/sales: @daily, paused: true")
	expect.Equal(t, "another tenant's list", a.ok("GET", "/zenith/reports"), "")
	a.Advance(day)
	a.expectCalls()

	a.ok("POST", "/acme/reports/sales/resume")
	a.Advance(day)
	a.expectCalls(reportOfDay(5))

	a.ok("DELETE", "/acme/reports/sales")
	a.Advance(day)
	a.expectCalls()
	a.request("DELETE", "/acme/reports/sales", http.StatusNotFound)
}
