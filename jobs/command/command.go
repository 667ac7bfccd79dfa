// Package command runs a job as a program. No shell is involved.
//
// A [Job] starts the program for each task. The payload is its standard input, and
// SLMQ_TASK_* variables describe the task. Exit status 0 is success, and 65 buries
// the task. Any other is retried, with the end of standard error as its error.
//
// A [Warm] job keeps its processes alive between tasks, and talks to them in lines of JSON.
package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/slmq/go-slmq/jobs/internal/protocol"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// exitBury is EX_DATAERR of sysexits.h: the input is wrong.
	exitBury = 65

	// killTimeout is how long a program has between TERM and KILL, and how long its
	// pipes are read after it has exited. It is less than a worker's wait
	// with a cancelled job.
	killTimeout = 2 * time.Second

	factPrefix = "SLMQ_TASK_"
)

// Job runs one program for each task. It is a slmq.Job[slmq.RawPayload].
type Job struct {
	// Stdout and Stderr get the output as it comes, from several tasks at once.
	// [New] sets them to those of this process.
	Stdout, Stderr io.Writer

	program program
}

// New finds the program, so that a missing one fails now and not with each task.
// The program inherits the environment as it is at this call.
func New(program string, args ...string) (*Job, error) {
	found, err := findProgram(append([]string{program}, args...))
	if err != nil {
		return nil, err
	}
	return &Job{Stdout: os.Stdout, Stderr: os.Stderr, program: found}, nil
}

// Execute implements [slmq.Job]. When the context ends, the program's process
// group gets TERM, and KILL two seconds later at most.
func (j *Job) Execute(ctx context.Context, payload slmq.RawPayload) error {
	stderr := &tail{stream: j.Stderr}
	cmd := j.program.command(ctx)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(payload), stderr
	for _, fact := range protocol.Facts(ctx) {
		cmd.Env = append(cmd.Env, factPrefix+strings.ToUpper(fact.Name)+"="+fact.Value)
	}

	removeFile, err := passMetadata(ctx, cmd)
	if err != nil {
		return err
	}
	defer removeFile()

	stop, err := watchProgress(ctx, cmd)
	if err != nil {
		return err
	}
	defer stop()

	collectResult, err := watchResult(ctx, cmd)
	if err != nil {
		return err
	}
	defer collectResult()

	stopGraph, err := passGraph(ctx, cmd)
	if err != nil {
		return err
	}
	defer func() { _ = stopGraph() }() // for a command that never runs

	flush, err := connectStdout(cmd, j.Stdout)
	if err != nil {
		return err
	}
	err = run(ctx, cmd, func() {})
	flush(ctx)
	stderr.endLine()
	if err := stopGraph(); err != nil {
		return err
	}
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a process that holds its pipes
		return protocol.SetResult(ctx, collectResult())
	}
	err = stderr.explain(err)
	if cmd.ProcessState.ExitCode() == exitBury && ctx.Err() == nil {
		return slmq.Bury(err)
	}
	return err
}
