package main

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Report is a mail that a tenant gets at times of its own choosing.
type Report struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

// SendReport mails a report.
var SendReport = slmq.Define[Report]("send-report")

// scheduleName starts with the tenant, so that a prefix lists that tenant's schedules.
func (r Report) scheduleName() string { return r.Tenant + "/" + r.Name }

// schedule drops a tick while the last report is still to be sent, so that reports do not pile up in an outage.
func (r Report) schedule(cron, zone string) schedules.Schedule {
	return schedules.Schedule{
		Name:    r.scheduleName(),
		Cron:    cron,
		Zone:    zone,
		Overlap: schedules.OverlapSkip,
		Queue:   reportsQueue,
		Task:    SendReport.Task(r),
	}
}

// NewSendReport returns a job that dates the report by its tick, however late it runs.
func NewSendReport(services Services) slmq.JobFunc[Report] {
	return func(ctx context.Context, report Report) error {
		tick, _ := schedules.Tick(ctx)
		return services.Mail(ctx, report.Tenant, fmt.Sprintf("%s as of %s", report.Name, tick.UTC().Format(time.DateTime)))
	}
}
