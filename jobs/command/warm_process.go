package command

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/jobs/internal/protocol"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// exitTimeout is how long a process has between the end of its input and TERM.
	exitTimeout = 2 * time.Second

	// slowStart is when the log says what a start is waiting for.
	slowStart = 3 * time.Second

	// smallTask is the length of a line that is too short to kill the process that reads it.
	smallTask = 64 << 10
)

// process is one warm process. One goroutine at a time uses it: its pool's, or that of the task that has it.
type process struct {
	pid    int
	log    *zap.Logger
	socket *os.File
	stderr *tail

	lines     chan line // the last has an error
	terminate func()    // sends TERM, and then KILL
	exited    chan struct{}
	status    error // set before exited is closed

	giveBack func() // returns it to its pool
	runs     int    // tasks that it has answered
	broken   bool
	lost     error // why it ended, if that was before it read its task
	warned   bool  // of progress that was ignored
}

// line is what was read from a process.
type line struct {
	protocol.Reply
	err   error
	ended bool // the error is that there is no more to read
	more  bool // further text came with it
}

// startProcess starts the program, and waits until it is ready.
func startProcess(ctx context.Context, config WarmConfig, program program, log *zap.Logger) (*process, error) {
	proc, err := spawn(config, program)
	if err != nil {
		return nil, err
	}
	proc.log = log.With(zap.Int("pid", proc.pid))
	const awaited = `{"ready": true} on the descriptor that SLMQ_FD names`
	defer time.AfterFunc(slowStart, func() { proc.log.Info("still waiting for a warm process to write " + awaited) }).Stop()

	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, config.StartTimeout)
	defer cancel()
	select {
	case first := <-proc.lines:
		if first.err != nil || first.Kind != protocol.Ready {
			return nil, proc.fail(first, "before it was ready")
		}
		proc.log.Debug("a warm process is ready", zap.Duration("took", time.Since(began)))
		return proc, nil
	case <-ctx.Done():
		proc.kill()
		return nil, proc.stderr.explain(fmt.Errorf("the process did not write %s within %v", awaited, config.StartTimeout))
	}
}

func spawn(config WarmConfig, program program) (*process, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	alive, terminate := context.WithCancel(context.Background())
	proc := &process{
		socket: ours, stderr: &tail{stream: config.Stderr}, terminate: terminate,
		lines: make(chan line), exited: make(chan struct{}),
	}
	cmd := program.command(alive)
	cmd.Stderr = proc.stderr
	passFile(cmd, "SLMQ_FD", theirs)

	flush, err := connectStdout(cmd, config.Stdout)
	if err == nil {
		err = proc.launch(alive, cmd, flush)
	}
	if err != nil {
		terminate()
		ours.Close()
		return nil, err
	}
	go proc.read(alive)
	return proc, nil
}

// launch starts the command, and leaves a goroutine to wait for it.
func (proc *process) launch(alive context.Context, cmd *exec.Cmd, flush func(context.Context)) error {
	started := make(chan int, 1)
	go func() {
		defer close(proc.exited)
		defer close(started)
		proc.status = run(alive, cmd, func() { started <- cmd.Process.Pid })
		if cmd.ProcessState != nil {
			killGroup(cmd) // whatever it has started ends with it
			proc.status = errors.New(cmd.ProcessState.String())
		}
		flush(alive)
		proc.stderr.endLine()
		// A process that has left the group may hold the other end open.
		_ = proc.socket.SetDeadline(time.Now().Add(killTimeout))
	}()
	proc.pid = <-started
	if proc.pid == 0 {
		return proc.status
	}
	return nil
}

// read passes on the process's lines, up to the first bad one.
func (proc *process) read(alive context.Context) {
	limited := &io.LimitedReader{R: proc.socket}
	in := bufio.NewReader(limited)
	for {
		limited.N = int64(protocol.MaxReply + len("\r\n") - in.Buffered())
		text, err := in.ReadBytes('\n')
		var next line
		switch {
		case len(bytes.TrimRight(text, "\r\n")) > protocol.MaxReply:
			next.err = protocol.ErrTooLong
		case err != nil:
			next.err, next.ended = err, true
		case len(bytes.TrimSpace(text)) == 0:
			continue
		default:
			next.Reply, next.err = protocol.ParseReply(text)
			rest, _ := in.Peek(in.Buffered())
			next.more = len(bytes.TrimSpace(rest)) > 0
		}
		select {
		case proc.lines <- next:
		case <-alive.Done():
			return
		}
		if next.err != nil {
			return
		}
	}
}

// exchange sends a task, and returns the reply that ends it. After an error the process has exited.
func (proc *process) exchange(ctx context.Context, task []byte) (protocol.Reply, error) {
	detach := context.AfterFunc(ctx, proc.terminate) // which also ends a write that blocks
	defer func() { proc.broken = !detach() || proc.broken }()

	proc.stderr.forget()
	sent, _ := proc.socket.Write(task) // the reader tells why it failed
	for {
		var next line
		select {
		case next = <-proc.lines:
		case <-ctx.Done():
		}
		if next.err == nil {
			next.err = next.CheckTask(ctx)
		}
		switch {
		case next.err == nil && next.Kind == protocol.Progress:
			proc.setProgress(ctx, next.Progress)
		case next.err == nil && next.EndsTask():
			proc.runs++
			if next.more { // the next task would take that for its answer
				proc.broken = true
				proc.log.Warn("replacing a warm process that went on writing after its answer")
			}
			return next.Reply, nil
		case ctx.Err() != nil:
			proc.kill()
			return protocol.Reply{}, proc.stderr.explain(proc.status)
		case next.ended && isUnread(task, sent, next.err):
			proc.lost = proc.fail(next, "before it read the task")
			return protocol.Reply{}, &events.ReleaseError{Err: proc.lost}
		default:
			return protocol.Reply{}, proc.fail(next, "during the task")
		}
	}
}

// isUnread tells whether a process has ended for a reason of its own, such as a limit on its runs, just as
// a task was sent. Linux resets a socket that is closed with unread data.
func isUnread(task []byte, sent int, readErr error) bool {
	return sent == 0 || len(task) <= smallTask && errors.Is(readErr, syscall.ECONNRESET)
}

func (proc *process) setProgress(ctx context.Context, fraction float64) {
	run := slmq.Current(ctx)
	if run == nil {
		return
	}
	err := fmt.Errorf("%v is not from 0 to 1", fraction)
	if fraction >= 0 && fraction <= 1 {
		err = run.SetProgress(fraction)
	}
	if err != nil && !proc.warned {
		proc.warned = true
		run.Logger().Warn("the process's progress is ignored", zap.Error(err))
	}
}

// fail ends a process after a line that was not wanted, or the end of its lines, and says what happened.
func (proc *process) fail(unwanted line, when string) error {
	if unwanted.ended {
		proc.stop() // its own exit status says more than that of TERM
		return proc.stderr.explain(fmt.Errorf("the process ended %s: %w", when, proc.status))
	}
	proc.kill()
	if unwanted.err != nil {
		return fmt.Errorf("the process wrote a bad line %s: %w", when, unwanted.err)
	}
	return fmt.Errorf("the process wrote %q %s", unwanted.Kind, when)
}

// stop ends the process's input, and kills it if it does not exit.
func (proc *process) stop() {
	proc.socket.Close()
	select {
	case <-proc.exited:
	case <-time.After(exitTimeout):
	}
	proc.kill()
}

// kill returns when the process has exited.
func (proc *process) kill() {
	proc.broken = true
	proc.terminate()
	<-proc.exited
	proc.socket.Close()
}
