package command_test

import (
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/jobs/webhook"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

func Example() {
	jobs := fx.Options(
		slmqfx.Job(slmq.Define[slmq.RawPayload]("resize"), func() (*command.Job, error) {
			return command.New("./resize", "--quality", "85")
		}),
		slmqfx.Job(slmq.Define[slmq.RawPayload]("notify"), func() (*webhook.Job, error) {
			return webhook.New("http://127.0.0.1:8080/jobs/notify")
		}),
	)
	fx.New(slmqfx.Module, jobs)
}

func ExampleNewWarm() {
	job := slmqfx.Job(slmq.Define[slmq.RawPayload]("count"), func() (*command.Warm, error) {
		return command.NewWarm(command.WarmConfig{Command: []string{"python3", "worker.py"}, RecycleRuns: 1000})
	})
	fx.New(slmqfx.Module, job, slmqfx.Worker("texts"))
}
