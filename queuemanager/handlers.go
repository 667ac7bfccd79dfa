package queuemanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

// withConfiguredJobs adds the configuration's command and HTTP jobs to the
// application's. One that cannot be made is in the error, and in the result as a
// job that fails with it.
func (m *Manager) withConfiguredJobs(own []slmq.Handler) (all []slmq.Handler, err error) {
	all, taken := slices.Clone(own), namesOf(own)
	for _, name := range slices.Sorted(maps.Keys(m.config.Jobs)) {
		spec := m.config.Jobs[name].external()
		spec.Stdout, spec.Stderr = m.options.Stdout, m.options.Stderr
		if !spec.Given() {
			continue
		}
		job, jobErr := spec.Job()
		if slices.Contains(taken, name) {
			jobErr = errors.New(`it is a Go job of this application, so it cannot have a "command" or "http" too`)
		}
		if jobErr != nil {
			job = slmq.JobFunc[slmq.RawPayload](func(context.Context, slmq.RawPayload) error { return jobErr })
			err = errors.Join(err, misconfigured("job %q: %w", name, jobErr))
		}
		all = append(all, slmq.Handle(slmq.Define[slmq.RawPayload](name), job))
	}
	return all, err
}

// warnOfMistypedJobs points out settings that were probably meant for one of the
// worker's jobs. It is no error, since one file may serve several applications.
func (m *Manager) warnOfMistypedJobs(handlers []slmq.Handler) {
	known := slices.Concat(namesOf(handlers), namesOf(m.options.Jobs))
	for _, name := range slices.Sorted(maps.Keys(m.config.Jobs)) {
		meant, near := parse.NearMiss(name, known)
		if near {
			m.options.Logger.Warn(fmt.Sprintf(
				"this application has no job %q, so its settings are not used here; did you mean %q?", name, meant))
		}
	}
}

// namesOf returns the names and aliases of jobs.
func namesOf[D slmq.Declaration](jobs []D) (names []string) {
	for _, job := range jobs {
		names = append(append(names, job.Name()), job.Aliases()...)
	}
	return names
}
