// Package externaljob makes the jobs that run outside the process, a command or
// an HTTP request, from what a configuration or a command line says.
package externaljob

import (
	"errors"
	"io"
	"time"

	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/jobs/webhook"
	"github.com/slmq/go-slmq/slmq"
)

// Spec gives a command or a URL.
type Spec struct {
	Command []string
	URL     string

	Warm          bool
	RecycleRuns   int
	RecycleMemory int64
	WholeTask     bool
	StartTimeout  time.Duration

	// Stdout and Stderr take a command's output. Nil is the process's own.
	Stdout, Stderr io.Writer
}

// Given tells whether there is a command or a URL.
func (s Spec) Given() bool { return s.Command != nil || s.URL != "" }

// Check refuses a setting that would have no effect. Flags and keys of the configuration have the same names.
func (s Spec) Check() error {
	switch {
	case s.Warm && s.Command == nil:
		return errors.New(`"warm" needs a command`)
	case !s.Warm && (s.RecycleRuns != 0 || s.RecycleMemory != 0):
		return errors.New(`"recycle-runs" and "recycle-memory" need "warm"`)
	case s.WholeTask && s.URL == "":
		return errors.New(`"whole-task" needs "http"`)
	case s.StartTimeout != 0 && !s.Warm && s.URL == "":
		return errors.New(`"start-timeout" needs "warm" or "http"`)
	}
	return nil
}

// Job returns the job of a spec that is given.
func (s Spec) Job() (slmq.Job[slmq.RawPayload], error) {
	switch {
	case len(s.Command) > 0 && s.URL != "":
		return nil, errors.New("give a command or an HTTP URL, not both")
	case s.URL != "":
		return s.httpJob()
	case len(s.Command) == 0:
		return nil, errors.New("the command is empty")
	case s.Warm:
		return command.NewWarm(command.WarmConfig{
			Command: s.Command, StartTimeout: s.StartTimeout, RecycleRuns: s.RecycleRuns, RecycleMemory: s.RecycleMemory,
			Stdout: s.Stdout, Stderr: s.Stderr,
		})
	}
	return s.commandJob()
}

func (s Spec) httpJob() (*webhook.Job, error) {
	job, err := webhook.New(s.URL)
	if err != nil {
		return nil, err
	}
	job.WholeTask, job.StartTimeout = s.WholeTask, s.StartTimeout
	return job, nil
}

func (s Spec) commandJob() (*command.Job, error) {
	job, err := command.New(s.Command[0], s.Command[1:]...)
	if err != nil {
		return nil, err
	}
	if s.Stdout != nil {
		job.Stdout = s.Stdout
	}
	if s.Stderr != nil {
		job.Stderr = s.Stderr
	}
	return job, nil
}
