// Package command runs a job as a program.
//
// The payload is the program's standard input, and SLMQ_TASK_* variables describe
// the task. Exit status 0 is success, and 65 buries the task. Any other is
// retried, with the end of standard error as its error. No shell is involved.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/jobs/internal/facts"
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

	path string
	args []string
	env  []string
}

// New finds the program, so that a missing one fails now and not with each task.
// The program inherits the environment as it is at this call.
func New(program string, args ...string) (*Job, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		err = fmt.Errorf("cannot run %q: %w", program, errors.Unwrap(err))
		if strings.Contains(program, " ") {
			err = fmt.Errorf("%w; no shell is involved, so give each argument apart, or run sh -c", err)
		}
		return nil, err
	}
	// A worker that is itself a command job must not pass on the facts of its own task.
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, factPrefix) })
	return &Job{Stdout: os.Stdout, Stderr: os.Stderr, path: path, args: append([]string{program}, args...), env: env}, nil
}

// Execute implements [slmq.Job]. When the context ends, the program's process
// group gets TERM, and KILL two seconds later at most.
func (j *Job) Execute(ctx context.Context, payload slmq.RawPayload) error {
	stderr := &tail{stream: j.Stderr}
	cmd := exec.CommandContext(ctx, j.path)
	cmd.Args, cmd.Env, cmd.WaitDelay = j.args, j.environment(ctx), killTimeout
	cmd.Stdin, cmd.Stderr = bytes.NewReader(payload), stderr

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

	flush, err := connectStdout(cmd, j.Stdout)
	if err != nil {
		return err
	}
	err = run(ctx, cmd)
	flush(ctx)
	stderr.endLine()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a process that holds its pipes
		return nil
	}
	if text := stderr.String(); text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	if cmd.ProcessState.ExitCode() == exitBury && ctx.Err() == nil {
		return slmq.Bury(err)
	}
	return err
}

func (j *Job) environment(ctx context.Context) []string {
	env := slices.Clip(j.env)
	for _, fact := range facts.Of(ctx) {
		env = append(env, factPrefix+strings.ToUpper(fact.Name)+"="+fact.Value)
	}
	return env
}

func run(ctx context.Context, cmd *exec.Cmd) error {
	// Linux takes the end of the thread that started a process for the death of
	// its parent, so no other goroutine may get this thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	isolate(cmd)
	untie, err := startTied(cmd)
	if err != nil {
		return err
	}
	defer untie()
	err = cmd.Wait()
	if ctx.Err() != nil {
		killGroup(cmd)
	}
	go reapGroup(cmd)
	return err
}
