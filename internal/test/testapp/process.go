// Package testapp runs a test binary again as an application, which the test can
// kill and freeze, and carries back a journal of what the application did.
package testapp

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/slmq/go-slmq/internal/test/testserver"
)

// variable names the file that makes the test binary an application.
const variable = "SLMQ_TEST_APP"

// Main is the first call of TestMain. In a process that [Start] made, it calls
// run with the spec and exits.
func Main[Spec any](run func(*Spec) error) {
	path := os.Getenv(variable)
	if path == "" {
		return
	}
	spec := new(Spec)
	text, err := os.ReadFile(path)
	if err = errors.Join(err, json.Unmarshal(text, spec)); err == nil {
		err = run(spec)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Process is a running application.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	gone    chan struct{}
}

// Start runs an application until the test ends. Its spec and its output are kept
// in files whose names begin with path. The input may be nil.
func Start(t testing.TB, path string, spec any, input *os.File) *Process {
	t.Helper()
	return StartCommand(t, exec.Command(os.Args[0]), path, spec, input)
}

// StartCommand is like [Start], for a command that becomes any test binary which calls [Main].
func StartCommand(t testing.TB, cmd *exec.Cmd, path string, spec any, input *os.File) *Process {
	t.Helper()
	text, err := json.Marshal(spec)
	if err = errors.Join(err, os.WriteFile(path+".json", text, 0o600)); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(path + ".log")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()

	p := &Process{t: t, cmd: cmd, logPath: log.Name(), gone: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), variable+"="+path+".json", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if input != nil {
		p.cmd.Stdin = input
	}
	testserver.DieWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the status stays in cmd
		close(p.gone)
	}()
	t.Cleanup(p.Kill)
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, and fails the test if the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("%v; its log ends:\n%s", err, p.Tail())
	}
}

// Kill ends the process at once, as a crash would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended by itself
	<-p.gone
}

// Exited tells whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

// Status waits for the process to end. It returns -1 if a signal ended it.
func (p *Process) Status() int {
	<-p.gone
	return p.cmd.ProcessState.ExitCode()
}

// Log returns all that the process has written.
func (p *Process) Log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		p.t.Fatal(err)
	}
	return string(log)
}

// Tail returns the end of the log, for the report of a failure.
func (p *Process) Tail() string {
	log := p.Log()
	return log[max(0, len(log)-3000):]
}
