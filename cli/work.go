package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
	"github.com/slmq/go-slmq/strategies/prometheus"
)

// workCommand is a run of "work".
type workCommand struct {
	*program
	queues     []string
	untilEmpty bool

	metricsAddress string
	metrics        *prometheus.Metrics // nil without an address
}

func (p *program) work() *cobra.Command {
	w := &workCommand{program: p}
	cmd := &cobra.Command{
		Use:   "work QUEUE... [flags] [--http URL | -- COMMAND ARG...]",
		Short: "Run the tasks of some queues",
		Long: `Run the tasks of some queues, until a signal or a limit stops the worker.

A command gets the payload on its standard input. It exits with 0 for success, 65
to bury the task, and anything else for a retry. An HTTP job gets the payload as a
POST. Either runs every job; slmq.yaml can give each job its own, under "jobs".

With --warm, the command's processes stay alive between tasks. Each writes the line
{"ready": true} to the descriptor that SLMQ_FD names, reads tasks from it as lines
of JSON, and answers each with {"result": ...} or {"error": "..."}.

SIGTERM and Ctrl-C give running jobs the grace period, and then hand them back; a
second one skips the wait. SIGHUP waits for them however long they take.`,
		Example: `  slmq work images --concurrency 4 -- ./resize --quality 85
  slmq work texts --warm -- python3 worker.py
  slmq work mail hooks --http http://127.0.0.1:8080/jobs
  slmq work files --until-empty -- sha256sum`,
		Args:              w.readArguments,
		ValidArgsFunction: p.completeQueues,
		RunE:              func(cmd *cobra.Command, _ []string) error { return w.run(cmd.Context()) },
	}
	w.addFlags(cmd)
	return cmd
}

func (w *workCommand) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	w.externalFlags(flags)
	w.settingFlag(flags, "concurrency", "run `N` jobs of each queue at once (default 10)")
	w.settingFlag(flags, "prefetch", "hold `N` tasks beyond the free slots (default 0)")
	flags.Func("profile", "take only tasks of the profiles `P,...` (default all)", func(text string) error {
		for profile := range strings.SplitSeq(text, ",") {
			w.overrides.Defaults.Profiles = append(w.overrides.Defaults.Profiles, strings.TrimSpace(profile))
		}
		return nil
	})
	w.settingFlag(flags, "fair", "have the tasks' keys take turns")
	flags.Lookup("fair").NoOptDefVal = "true"
	w.settingFlag(flags, "lease", "if this worker dies, its tasks come back after `D` (default 30s)")
	w.settingFlag(flags, "grace", "after SIGTERM, wait `D` for running jobs (default 25s)")
	w.settingFlag(flags, "attempts", "bury a task that gives no number itself after `N` failed runs (default 10)")
	w.settingFlag(flags, "retry-for", "in place of a number, retry such a task until `D` after its first run")
	w.settingFlag(flags, "timeout", "stop a run after `D`, unless its task gives a time itself")
	w.settingFlag(flags, "backoff", "wait `D` after a task's first failure (default 5s)")
	w.formatFlag(cmd)
	flags.Func("metrics", "serve Prometheus's /metrics, and /healthz, on `ADDR`", assign(&w.metricsAddress, listenAddress))

	flags.BoolVar(&w.untilEmpty, "until-empty", false, "stop when no task is waiting, or running on any worker")
	w.strategyFlag(flags, "max-runs", "stop after `N` runs")
	w.strategyFlag(flags, "max-memory", "stop when the process uses more than `SIZE`, such as 512MiB")
	w.strategyFlag(flags, "max-time", "stop after `D`")
	var globs []string
	flags.Func("watch", "stop when a file that matches `GLOB` changes; may be repeated", func(glob string) error {
		globs = append(globs, glob)
		w.setStrategy("watch", globs)
		return nil
	})
}

func (p *program) formatFlag(cmd *cobra.Command) {
	p.settingFlag(cmd.Flags(), "format", "the `FORMAT` of the queue's messages: slmq, slmqueue or raw (default slmq)")
	offer(cmd, "format", "slmq", "slmqueue", "raw")
}

func (w *workCommand) readArguments(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("until-empty") {
		w.setStrategy("until-empty", w.untilEmpty)
	}
	w.external.Stdout, w.external.Stderr = os.Stdout, w.console
	if w.untilEmpty {
		w.external.Stdout = w.console.share(os.Stdout)
	}
	w.queues = args
	if dash := cmd.ArgsLenAtDash(); dash == len(args) {
		return errors.New(`a command must follow "--"`)
	} else if dash >= 0 {
		w.queues, w.external.Command = args[:dash], args[dash:]
	}
	return cmp.Or(arguments(1, -1)(cmd, w.queues), w.external.Check())
}

// run listens for signals from its first moment to its last, so that none kills
// the process. Once the worker has started, it is the interrupt strategy alone
// that acts on them, so each counts once.
func (w *workCommand) run(ctx context.Context) error {
	signalled, stopListening := untilSignal(ctx)
	app, err := w.openUnless(signalled, w.strategies(signalled))
	if app == nil {
		return err
	}
	defer app.close()
	worker, err := w.newWorker(app)
	if err != nil {
		return err
	}
	if w.metrics != nil {
		stop, err := serveMetrics(app, w.metrics, w.metricsAddress)
		if err != nil {
			return err
		}
		defer stop()
	}

	started := false
	err = app.during(signalled, func() error {
		started = true
		return runWorker(signalled, stopListening, app, worker)
	})
	switch {
	case !started && signalled.Err() != nil:
		return nil
	case err == nil && app.shutdown.Err() != nil:
		if code := (<-app.Wait()).ExitCode; code != 0 {
			return fmt.Errorf("the application shut itself down with the code %d", code)
		}
	}
	return err
}

func runWorker(signalled context.Context, stopListening func(), app *application, worker *slmq.Worker) error {
	ctx := context.WithoutCancel(signalled)
	if err := worker.Start(ctx); err != nil {
		return err
	}
	if leavesSignalsAlone(app.queues.Config()) {
		stopListening()
	} else {
		defer context.AfterFunc(signalled, func() {
			app.log.Info("stopping once the running jobs have ended; a second Ctrl-C or SIGTERM skips the wait")
		})()
	}
	defer context.AfterFunc(app.shutdown, func() { _ = worker.Shutdown(ctx) })() // Wait returns the error
	return worker.Wait()
}

func (w *workCommand) strategies(signalled context.Context) []events.Strategy {
	early := events.NewStrategy("early-signal", func(bus *events.Bus) {
		bus.Bootstrap.On(func(_ context.Context, e *events.Bootstrap) {
			if signalled.Err() != nil { // it came before the interrupt strategy listened
				e.Stop(context.Cause(signalled).Error())
			}
		})
	})
	list := []events.Strategy{strategies.Interrupt(), early, strategies.Report()}
	if w.untilEmpty && w.console.terminal {
		list = append(list, w.console.backlogBar())
	}
	if w.metricsAddress != "" {
		w.metrics = prometheus.New()
		// Under a name of its own, it is fed even if the application has metrics too.
		list = append(list, events.NewStrategy("metrics-flag", w.metrics.Attach))
	}
	return list
}

// openUnless returns neither an application nor an error if the context ends
// first: fx cannot interrupt a slow constructor.
func (w *workCommand) openUnless(ctx context.Context, strategies []events.Strategy) (*application, error) {
	var (
		app    *application
		opened = make(chan error, 1)
	)
	go func() {
		var err error
		app, err = w.open(running, strategies...)
		opened <- err
	}()
	select {
	case err := <-opened:
		return app, err
	case <-ctx.Done():
		return nil, nil
	}
}

func (w *workCommand) newWorker(app *application) (*slmq.Worker, error) {
	handlers, err := w.handlers(app)
	if err != nil {
		return nil, err
	}
	if len(handlers) == 0 && !hasExternalJobs(app.queues.Config()) {
		return nil, misused(`there is no job to run: give a command after "--", an --http URL, or "jobs" in slmq.yaml`)
	}
	return app.queues.Worker(handlers, w.queues...)
}

func leavesSignalsAlone(config queuemanager.Config) bool {
	on := true
	for name, setting := range config.Strategies {
		if parse.Key(name) == "interrupt" {
			_ = setting.Decode(&on) // the manager has checked it
		}
	}
	return !on
}
