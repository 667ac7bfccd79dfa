package schedules_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies"
)

var Report = slmq.Define[string]("report")

func NewReport() slmq.JobFunc[string] {
	return func(ctx context.Context, subject string) error {
		tick, _ := schedules.Tick(ctx)
		fmt.Println("report on", subject, "for a tick in", tick.Location())
		return nil
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	fx.New(
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Config(queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db")}),
		slmqfx.Job(Report, NewReport),
		slmqfx.Schedule(schedules.Schedule{
			Name:  "sales",
			Cron:  "* * * * * *", // every second; "0 3 * * *" is every night
			Queue: "reports",
			Task:  Report.Task("sales"),
		}),
		slmqfx.Worker("reports"),
		slmqfx.Strategy(strategies.MaxRuns(1)),
		fx.NopLogger,
	).Run()
	// Output: report on sales for a tick in UTC
}
