package slmqueue_test

import (
	"context"
	"log"
	"time"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

type Email struct {
	To     string    `json:"to"`
	SendAt time.Time `json:"send_at"`
}

var SendEmail = slmq.Define[Email](`App\Job\SendEmail`)

func NewSendEmail() slmq.JobFunc[Email] {
	return func(_ context.Context, e Email) error {
		log.Println("writing to", e.To)
		return nil
	}
}

func ExamplePlugin() {
	fx.New(
		slmqfx.Module,
		slmqfx.Adapter(beanstalk.Adapter{}),
		slmqfx.Format(slmqueue.Plugin()),
		slmqfx.Job(SendEmail, NewSendEmail),
		slmqfx.Worker("mail-go"),
	).Run()
}
