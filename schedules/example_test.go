package schedules_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters"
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

func ExampleScheduler_Put() {
	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	manager, err := queuemanager.New(queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db")},
		queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}}})
	if err != nil {
		log.Fatal(err)
	}
	defer manager.Close()
	scheduler, err := manager.Schedules()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()

	err = scheduler.Put(ctx, schedules.Schedule{
		Name:    "acme/weekly",
		Cron:    "0 9 * * MON",
		Zone:    "America/New_York",
		Overlap: schedules.OverlapSkip,
		Queue:   "reports",
		Task:    Report.Task("acme", slmq.Key("acme")),
	})
	if err != nil {
		log.Fatal(err)
	}

	page, err := scheduler.List(ctx, schedules.Query{Prefix: "acme/"})
	if err != nil {
		log.Fatal(err)
	}
	for _, state := range page.States {
		fmt.Println(state.Name, "ticks next on a", state.Next.Weekday())
	}
	// Output: acme/weekly ticks next on a Monday
}
