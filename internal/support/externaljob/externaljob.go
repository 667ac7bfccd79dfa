// Package externaljob makes the jobs that run outside the process, a command or
// an HTTP request, from what a configuration or a command line says.
package externaljob

import (
	"errors"
	"io"

	"github.com/slmq/go-slmq/jobs/command"
	"github.com/slmq/go-slmq/jobs/webhook"
	"github.com/slmq/go-slmq/slmq"
)

// Spec gives a command or a URL.
type Spec struct {
	Command []string
	URL     string

	// Stdout and Stderr take a command's output. Nil is the process's own.
	Stdout, Stderr io.Writer
}

// Given tells whether there is a command or a URL.
func (s Spec) Given() bool { return s.Command != nil || s.URL != "" }

// Job returns the job of a spec that is given.
func (s Spec) Job() (slmq.Job[slmq.RawPayload], error) {
	switch {
	case len(s.Command) > 0 && s.URL != "":
		return nil, errors.New("give a command or an HTTP URL, not both")
	case s.URL != "":
		return webhook.New(s.URL)
	case len(s.Command) == 0:
		return nil, errors.New("the command is empty")
	}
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
