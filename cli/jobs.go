package cli

import (
	"maps"

	"github.com/spf13/pflag"

	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// externalFlags adds the flags that say how the command line's own job is run.
func (p *program) externalFlags(flags *pflag.FlagSet) {
	spec := &p.external
	// A value is read as it is under the key of that name in slmq.yaml.
	valueFlag := func(key, usage string, keep func(queuemanager.JobConfig)) {
		flags.Func(key, usage, func(text string) error {
			if _, err := filled(text); err != nil {
				return err
			}
			var job queuemanager.JobConfig
			err := setting(map[string]string{key: text}).Decode(&job)
			keep(job)
			return err
		})
	}
	flags.BoolVar(&spec.Warm, "warm", false, "keep the command's processes alive between tasks, and talk to them in JSON lines")
	valueFlag("recycle-runs", "replace a warm process after `N` tasks",
		func(job queuemanager.JobConfig) { spec.RecycleRuns = job.RecycleRuns })
	valueFlag("recycle-memory", "replace a warm process that uses more than `SIZE`, such as 2GiB",
		func(job queuemanager.JobConfig) { spec.RecycleMemory = int64(job.RecycleMemory) })
	flags.Func("http", "POST each task to `URL`", assign(&spec.URL, filled))
	flags.BoolVar(&spec.WholeTask, "whole-task", false, "POST the task as a JSON object, and not its payload alone")
	valueFlag("start-timeout", "give a warm process (default 10m) or the HTTP server (default 1m) `D` to start",
		func(job queuemanager.JobConfig) { spec.StartTimeout = job.StartTimeout })
}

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
// their commands and URLs, with the settings of those, if the command line gives one in their place.
func (p *program) adjustJobs(config *queuemanager.Config, options *queuemanager.Options) {
	options.Stdout, options.Stderr = p.external.Stdout, p.external.Stderr
	if !p.external.Given() {
		return
	}
	config.Jobs = maps.Clone(config.Jobs)
	for name, job := range config.Jobs {
		job.Command, job.Warm, job.RecycleRuns, job.RecycleMemory = nil, false, 0, 0
		job.HTTP, job.WholeTask, job.StartTimeout = "", false, 0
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
