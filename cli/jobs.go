package cli

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/jobs/webhook"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// handlers returns the application's Go jobs, and those that run outside the
// process: one for every other name if the flags give it, else the configured ones.
func (p *program) handlers(app *application, flags queuemanager.JobConfig, stdout io.Writer) ([]slmq.Handler, error) {
	handlers, err := app.jobs.Build()
	if err != nil {
		return nil, err
	}
	if job, err := p.outsideJob(flags, stdout); err != nil {
		return nil, usageError{err}
	} else if job != nil {
		return append(handlers, slmq.HandleAny(job)), nil
	}

	configured := app.queues.Config().Jobs
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if job, err := p.outsideJob(configured[name], stdout); err != nil {
			return nil, misused("job %q: %w", name, err)
		} else if job != nil {
			handlers = append(handlers, slmq.Handle(slmq.Define[slmq.RawPayload](name), job))
		}
	}
	return handlers, nil
}

// outsideJob returns nil for settings that name neither a command nor a URL.
func (p *program) outsideJob(config queuemanager.JobConfig, stdout io.Writer) (slmq.Job[slmq.RawPayload], error) {
	switch {
	case len(config.Command) > 0 && config.HTTP != "":
		return nil, errors.New("give a command or an HTTP URL, not both")
	case config.HTTP != "":
		return webhook.New(config.HTTP)
	case len(config.Command) == 0:
		return nil, nil
	}
	job, err := command.New(config.Command[0], config.Command[1:]...)
	if err != nil {
		return nil, err
	}
	job.Stdout, job.Stderr = stdout, p.console
	return job, nil
}
