// Tenants is a multi-tenant application with no table of its own: billing, webhooks, search indexing and the
// tenants' own schedules all keep their state in slmq. It prints what it would ask of other systems.
//
//	go run ./examples/tenants
//	curl -d month=2027-01 localhost:8080/acme/billing                  # prints the id of the run
//	curl -d customer=ann -d type=paid localhost:8080/acme/events
//	curl -X PUT -d title=Shoes localhost:8080/acme/products/7
//	curl -X PUT -d 'cron=* * * * *' localhost:8080/acme/reports/sales
//	curl -X POST localhost:8080/acme/reports/sales/pause
//	curl -X DELETE localhost:8080/acme/reports/sales
//
// Bob's card is declined, which holds up the total until an operator, in the same directory, skips his invoice:
//
//	go run ./cmd/slmq show billing ID
//	go run ./cmd/slmq skip billing ID
package main

import (
	"cmp"
	"net"
	"net/http"
	"os"
	"time"
	_ "time/tzdata" // a tenant may name any zone

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmqfx"
)

const (
	billingQueue = "billing"
	hooksQueue   = "hooks"
	searchQueue  = "search"
	reportsQueue = "reports"
)

// App is the application without its worker, its server and its [Services], so that tests can start it too.
var App = fx.Options(
	slmqfx.Module,
	slmqfx.Adapter(sqlite.Adapter{}),
	slmqfx.Config(queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		billingQueue: {},
		hooksQueue:   {Fair: new(true)},
		searchQueue:  {},
		reportsQueue: {},
	}}),
	slmqfx.Job(MeasureUsage, NewMeasureUsage),
	slmqfx.Job(AddInvoices, NewAddInvoices),
	slmqfx.Job(ChargeInvoice, NewChargeInvoice),
	slmqfx.Job(SendTotal, NewSendTotal),
	slmqfx.Job(SendFailures, NewSendFailures),
	slmqfx.Job(DeliverEvent, NewDeliverEvent),
	slmqfx.BatchJob(IndexProduct, NewIndexProduct),
	slmqfx.Job(SendReport, NewSendReport),
	fx.Provide(NewAPI),
)

func main() {
	fx.New(
		App,
		fx.Provide(func() Services { return printingServices{} }),
		slmqfx.Worker(billingQueue, hooksQueue, searchQueue, reportsQueue),
		fx.Invoke(serve),
	).Run()
}

func serve(life fx.Lifecycle, api *API) {
	server := &http.Server{Handler: api, ReadHeaderTimeout: 10 * time.Second}
	life.Append(fx.StartStopHook(func() error {
		listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"))
		if err == nil {
			go func() { _ = server.Serve(listener) }() // it returns at the shutdown
		}
		return err
	}, server.Shutdown))
}
