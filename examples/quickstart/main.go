// Quickstart pushes three emails, works them on SQLite, and exits.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

// Email is the job's payload.
type Email struct {
	To string `json:"to"`
}

// SendEmail is all that a producer needs to know of the job.
var SendEmail = slmq.Define[Email]("send-email", slmq.Attempts(5))

// NewSendEmail is the job's factory. fx injects its dependencies.
func NewSendEmail(mail *Mailer) slmq.JobFunc[Email] {
	return func(ctx context.Context, e Email) error { return mail.Send(ctx, e.To) }
}

// Mailer stands in for a real mail transport.
type Mailer struct{ from string }

// Send buries a task that no retry could mend.
func (m *Mailer) Send(_ context.Context, to string) error {
	if !strings.Contains(to, "@") {
		return slmq.Bury(errors.New("not an address"))
	}
	fmt.Printf("mail from %s to %s\n", m.from, to)
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "slmq")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var push *slmq.Pusher
	app := fx.New(
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Config(queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db")}),
		slmqfx.Job(SendEmail, NewSendEmail),
		slmqfx.Worker("mail"),
		fx.Supply(&Mailer{from: "shop@example.com"}),
		fx.Populate(&push),
		fx.NopLogger,
	)
	if err := app.Start(ctx); err != nil {
		return err
	}
	return errors.Join(welcome(ctx, push, "ann@example.com", "bob@example.com", "nobody"), app.Stop(ctx))
}

func welcome(ctx context.Context, push *slmq.Pusher, addresses ...string) error {
	for _, to := range addresses {
		id, err := push.Queue("mail").PushTask(ctx, SendEmail.Task(Email{To: to}))
		if err != nil {
			return err
		}
		task, err := push.Queue("mail").Wait(ctx, id)
		if err != nil && !errors.Is(err, slmq.ErrTaskFailed) {
			return err
		}
		fmt.Println(strings.TrimSpace(fmt.Sprintf("task for %s: %s %s", to, task.Status, task.Error)))
	}
	return nil
}
