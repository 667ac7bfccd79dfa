package cli

import (
	"maps"

	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// handlers returns the application's Go jobs and, if the command line gives a
// command or a URL, a job for every other name.
func (p *program) handlers(app *application) ([]slmq.Handler, error) {
	handlers, err := app.jobs.Build()
	if err != nil || !p.external.Given() {
		return handlers, err
	}
	job, err := p.external.Job()
	if err != nil {
		return nil, usageError{err}
	}
	return append(handlers, slmq.HandleAny(job)), nil
}

// adjustJobs directs the output of the configuration's command jobs, and drops
// their commands and URLs if the command line gives one in their place.
func (p *program) adjustJobs(config *queuemanager.Config, options *queuemanager.Options) {
	options.Stdout, options.Stderr = p.external.Stdout, p.external.Stderr
	if !p.external.Given() {
		return
	}
	config.Jobs = maps.Clone(config.Jobs)
	for name, job := range config.Jobs {
		job.Command, job.HTTP = nil, ""
		config.Jobs[name] = job
	}
}

// hasExternalJobs tells whether the configuration has a command or HTTP job.
func hasExternalJobs(config queuemanager.Config) bool {
	for _, job := range config.Jobs {
		if job.Command != nil || job.HTTP != "" {
			return true
		}
	}
	return false
}
