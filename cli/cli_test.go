package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/cli"
	"github.com/slmq/go-slmq/internal/test/scripttest"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"myapp": myapp, "bare": func() { cli.Main() }})
}

func TestScripts(t *testing.T) { scripttest.Run(t, nil) }

type greeting struct {
	Name string `json:"name"`
}

func (g greeting) Validate() error {
	if g.Name == "" {
		return errors.New("it needs a name")
	}
	return nil
}

type database struct{}

// myapp tells what it does on standard error, and $FAULT makes it misbehave.
func myapp() {
	fault := os.Getenv("FAULT")
	options := []fx.Option{
		slmqfx.Module,
		slmqfx.Adapter(sqlite.Adapter{}),
		slmqfx.Adapter(offline.Adapter{}),
		slmqfx.Job(slmq.Define[greeting]("greet"), newGreet),
		slmqfx.Worker("its-own"),
		fx.StopTimeout(time.Second),
	}
	if fault != "missing" {
		options = append(options, fx.Provide(func(lifecycle fx.Lifecycle) (*database, error) { return newDatabase(lifecycle, fault) }))
	}
	cli.Main(options...)
}

func say(text string) { fmt.Fprintln(os.Stderr, text) }

func newDatabase(lifecycle fx.Lifecycle, fault string) (*database, error) {
	say("constructed")
	switch fault {
	case "broken":
		return nil, errors.New("the database is on fire")
	case "slow-constructor":
		time.Sleep(time.Hour)
	}
	lifecycle.Append(fx.StartStopHook(func() { say("started") }, func() { say("stopped") }))
	if fault == "slow-start" {
		lifecycle.Append(fx.StartHook(func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}))
	}
	return &database{}, nil
}

func newGreet(_ *database, shutdowner fx.Shutdowner) slmq.JobFunc[greeting] {
	return func(ctx context.Context, g greeting) error {
		say("hello " + g.Name)
		switch g.Name {
		case "quit":
			return shutdowner.Shutdown(fx.ExitCode(7))
		case "slow":
			select {
			case <-time.After(1500 * time.Millisecond): // longer than fx's stop timeout
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return slmq.Current(ctx).SetResult(len(g.Name))
	}
}
