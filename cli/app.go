package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/listen"
	"github.com/slmq/go-slmq/internal/support/logs"
	"github.com/slmq/go-slmq/internal/support/wiring"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// purpose says how much of the application a command needs.
type purpose int

const (
	inspecting purpose = iota // queues that exist already
	pushing                   // queues, which are created
	running                   // the jobs too
)

// application is the user's fx application, wired for one command.
type application struct {
	*fx.App
	queues *queuemanager.Manager
	jobs   *jobmanager.Manager // empty unless the purpose is running
	log    *zap.Logger

	// shutdown ends when the application calls its fx.Shutdowner.
	shutdown context.Context
}

// open wires the application, and starts nothing. The strategies are added to the
// application's own, unless it has one of the same name.
func (p *program) open(purpose purpose, strategies ...events.Strategy) (*application, error) {
	shutdown, requestShutdown := context.WithCancel(context.Background())
	app := &application{shutdown: shutdown}
	host := wiring.Host{File: cmp.Or(p.file, os.Getenv("SLMQ_CONFIG")), Adjust: func(config *queuemanager.Config, options *queuemanager.Options) error {
		variables, err := queuemanager.Environment()
		if err != nil {
			return err
		}
		if *config = config.Override(variables); purpose != inspecting {
			*config = withoutForeignSpools(*config, p.overrides.URL)
		}
		*config = config.Override(p.overrides)
		p.adjustJobs(config, options)
		for _, strategy := range strategies {
			if !listen.Has(options.Strategies, strategy.Name()) {
				options.Strategies = append(options.Strategies, strategy)
			}
		}
		app.log, err = p.logger(options.Logger)
		options.Logger, options.Inspecting = app.log, purpose == inspecting
		return err
	}}

	// fx never calls the constructor of what is replaced, nor those that only it needs.
	replaced := []any{(*slmq.Worker)(nil)}
	if purpose != running {
		replaced = append(replaced, jobmanager.New())
	}
	app.App = fx.New(p.app, fx.NopLogger, fx.Supply(host), fx.Replace(replaced...),
		fx.Decorate(func(inner fx.Shutdowner) fx.Shutdowner { return shutdowner{inner, requestShutdown} }),
		fx.Populate(&app.queues, &app.jobs))
	if err := app.Err(); err != nil {
		return nil, wiringError(err)
	}
	return app, nil
}

// shutdowner tells an application's own wish to stop from a signal, which fx
// reports in the same way.
type shutdowner struct {
	fx.Shutdowner
	requested func()
}

func (s shutdowner) Shutdown(options ...fx.ShutdownOption) error {
	defer s.requested()
	return s.Shutdowner.Shutdown(options...)
}

// wiringError drops the path of constructors with which fx prefixes an error.
func wiringError(err error) error {
	cause := dig.RootCause(err)
	if _, miswired := errors.AsType[dig.Error](cause); !miswired {
		return cause
	}
	if strings.Contains(cause.Error(), "*queuemanager.Manager") {
		return misused("the application lacks slmqfx.Module; add it to the options of cli.Main")
	}
	if _, needer, found := strings.Cut(err.Error(), "missing dependencies for function "); found && !strings.Contains(needer, "makeFuncStub") {
		return misused("the application cannot be wired: %s", needer)
	}
	return misused("the application cannot be wired: %w", cause)
}

// logger returns the application's own logger, unless it has none or the user
// asks for a level or for JSON.
func (p *program) logger(own *zap.Logger) (*zap.Logger, error) {
	if own != nil && p.logLevel == "" && !p.out.json {
		return own, nil
	}
	level, err := zapcore.ParseLevel(cmp.Or(p.logLevel, "info"))
	if err != nil {
		return nil, misused("unknown log level %.40q; the choices are debug, info, warn, error", p.logLevel)
	}
	return p.newLogger(level), nil
}

func (p *program) newLogger(level zapcore.Level) *zap.Logger {
	encoder := logs.Console()
	if p.out.json {
		config := zap.NewProductionEncoderConfig()
		config.EncodeTime = zapcore.RFC3339NanoTimeEncoder
		encoder = zapcore.NewJSONEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(p.console), level))
}

// startTimeout is how long a start may go on after a signal. fx skips the stop
// hooks of a start that is cut short, so one that ends soon is left to end.
const startTimeout = 2 * time.Second

// during runs the application's start hooks, then do, and then the stop hooks.
// fx's time limits bound the hooks alone, so they never shorten the grace period.
func (a *application) during(ctx context.Context, do func() error) error {
	starting, cancel := context.WithTimeout(context.Background(), a.StartTimeout())
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(startTimeout, cancel) })()
	err := cmp.Or(a.Start(starting), context.Cause(ctx))
	if err == nil {
		err = do()
	} else {
		err = fmt.Errorf("starting the application: %w", err)
	}

	stopping, release := context.WithTimeout(context.Background(), a.StopTimeout())
	defer release()
	if stopErr := a.Stop(stopping); stopErr != nil {
		err = errors.Join(err, fmt.Errorf("stopping the application: %w", stopErr))
	}
	return err
}

// close ends the connections. The command's work is done by then, so a failure
// does not change its outcome.
func (a *application) close() {
	if err := a.queues.Close(); err != nil {
		a.log.Warn("closing the queues failed", zap.Error(err))
	}
}
